#include "chat/reader.h"

/* Each costs a pass over the rest of the reasoning. */
enum { MAX_CHECKED_STARTS = 16 };

chat_reader chat_reader_start(const reply_shape *shape, const grammar *g) {
    return (chat_reader){.calls = call_parser_start(shape, g),
                         .trial = call_parser_start(shape, NULL),
                         .answer = !shape->content_is_fixed  ? ANSWER_CALLS
                                   : reply_has_spoken(shape) ? ANSWER_CONTENT
                                                             : ANSWER_UNDECIDED};
}

static bool are_valid_calls(const chat_reader *r, pl_string text) {
    return grammar_passes_check(r->calls.grammar, r->calls.shape.tools.callable, text);
}

/* ---- Calls in the reasoning, which the grammar does not constrain ---- */

static void release(chat_reader *r, size_t length) {
    buf_append(&r->reasoning, r->held.data, length);
    buf_drop_front(&r->held, length);
}

/* Whether the held text from `r->tried` on still reads as nothing but calls. */
static bool go_on_trying(chat_reader *r) {
    buf words = {0};
    call_parser_feed(&r->trial, (pl_string){r->held.data + r->tried, r->held.length - r->tried}, false, &words);
    r->tried = r->held.length;
    r->reasoning.failed |= r->trial.failed || words.failed;
    bool only_calls = !words.length && !r->trial.malformed;
    buf_free(&words);
    return only_calls;
}

/* Passes on the reasoning that cannot be the start of calls which run to the end. */
static void sift(chat_reader *r) {
    for (;;) {
        size_t start = 0;
        marker_verdict verdict = calls_find(&r->calls.shape, buf_string(&r->held), &start);
        size_t words = marker_space_before(buf_string(&r->held), start);
        release(r, words);
        if (verdict != MARKER_MATCHES || go_on_trying(r)) return;
        release(r, start - words + 1);
        call_parser_free(&r->trial);
        r->trial = call_parser_start(&r->calls.shape, NULL);
        r->tried = 0;
    }
}

/* Whether the held reasoning ends with calls. If so, only they stay held. */
static bool keep_calls(chat_reader *r) {
    for (size_t start = 0, i = 0; i < MAX_CHECKED_STARTS; start++, i++) {
        if (calls_find(&r->calls.shape, buf_string(&r->held), &start) != MARKER_MATCHES) return false;
        if (!are_valid_calls(r, (pl_string){r->held.data + start, r->held.length - start})) continue;
        release(r, marker_space_before(buf_string(&r->held), start));
        return true;
    }
    return false;
}

/* ---- The answer ---- */

/* A call without an opening marker may have passed the grammar as JSON content, so it is known only at the end. */
static void decide(chat_reader *r, bool last) {
    bool is_bare;
    marker_verdict verdict = calls_start(&r->calls.shape, buf_string(&r->undecided), &is_bare);
    if (verdict == MARKER_DIFFERS)
        r->answer = ANSWER_CONTENT;
    else if (!is_bare)
        r->answer = ANSWER_CALLS;
    else if (last)
        r->answer = are_valid_calls(r, buf_string(&r->undecided)) ? ANSWER_CALLS : ANSWER_CONTENT;
}

static void read_answer(chat_reader *r, pl_string text, bool last) {
    if (r->answer == ANSWER_UNDECIDED) {
        buf_append(&r->undecided, text.data, text.length);
        decide(r, last);
        text = buf_string(&r->undecided);
    }
    if (r->answer == ANSWER_CONTENT) buf_append(&r->text, text.data, text.length);
    if (r->answer == ANSWER_CALLS) call_parser_feed(&r->calls, text, last, &r->text);
}

bool chat_reader_read(chat_reader *r, pl_event *event, bool ends_in_reasoning) {
    bool last = event->kind == PL_EVENT_DONE;
    bool ended_itself = last && event->stats->finish == PL_FINISH_STOP && event->stop_index < 0;
    buf_truncate(&r->reasoning, 0);
    buf_truncate(&r->text, 0);
    buf_append(&r->held, event->reasoning.data, event->reasoning.length);
    r->has_content |= event->text.length > 0;
    if (!r->has_content) sift(r);
    bool called_in_reasoning = ends_in_reasoning && ended_itself && !r->has_content && keep_calls(r);
    if (!called_in_reasoning && (r->has_content || last)) release(r, r->held.length);
    read_answer(r, called_in_reasoning ? buf_string(&r->held) : event->text, last);
    event->reasoning = buf_string(&r->reasoning);
    event->text = buf_string(&r->text);
    event->calls = r->calls.deltas;
    event->call_count = r->calls.delta_count;
    return !r->held.failed && !r->undecided.failed && !r->reasoning.failed && !r->text.failed && !r->calls.failed;
}

void chat_reader_free(chat_reader *reader) {
    call_parser_free(&reader->calls);
    call_parser_free(&reader->trial);
    buf_free(&reader->held);
    buf_free(&reader->undecided);
    buf_free(&reader->reasoning);
    buf_free(&reader->text);
}
