#include "markup/reasoning.h"

#include <string.h>

static size_t leading_space(const buf *b) {
    return strspn(buf_text(b), MARKER_WHITESPACE);
}

static void hand_over(buf *held, size_t length, buf *out) {
    if (length) buf_append(out, held->data, length);
    buf_drop_front(held, length);
}

/* Decides what the next part of the reply is. */
static void look_for_opening(reasoning_splitter *s, bool last) {
    bool is_first = s->state == REASONING_UNDECIDED;
    if (!is_first) buf_drop_front(&s->held, leading_space(&s->held));
    size_t at = leading_space(&s->held);
    if (at == s->held.length && !last) return;
    const char *open = is_first || s->markers.answer_open ? s->markers.open : NULL;
    const char *answer_open = is_first && s->markers.only_after_reasoning ? NULL : s->markers.answer_open;
    /* Where every part has a marker, a reply that is cut inside one leaves it out. */
    last &= !answer_open || at == s->held.length;
    marker_verdict verdict = marker_take(open, buf_string(&s->held), &at, last);
    reasoning_state next = REASONING_OPENED;
    if (verdict == MARKER_DIFFERS) {
        verdict = marker_take(answer_open, buf_string(&s->held), &at, last);
        next = REASONING_ANSWER;
    }
    if (verdict == MARKER_MATCHES) buf_drop_front(&s->held, at);
    if (verdict != MARKER_MAY_MATCH) s->state = verdict == MARKER_MATCHES ? next : REASONING_CONTENT;
}

static void look_for_closing(reasoning_splitter *s, const char *close, bool last, buf *out) {
    size_t start, end;
    bool closed = marker_find(close, buf_string(&s->held), last, &start, &end) == MARKER_MATCHES;
    if (s->state == REASONING_INSIDE && (closed || !last)) start = marker_space_before(buf_string(&s->held), start);
    hand_over(&s->held, start, out);
    if (!closed) return;
    buf_drop_front(&s->held, end - start);
    s->has_reasoned |= s->state == REASONING_INSIDE;
    s->state = REASONING_CLOSED;
}

static void advance(reasoning_splitter *s, bool last, buf *reasoning, buf *content) {
    switch (s->state) {
    case REASONING_UNDECIDED:
    case REASONING_CLOSED:
        look_for_opening(s, last);
        break;
    case REASONING_OPENED:
        buf_drop_front(&s->held, leading_space(&s->held));
        if (s->held.length) s->state = REASONING_INSIDE;
        break;
    case REASONING_INSIDE:
        look_for_closing(s, s->markers.close, last, reasoning);
        break;
    case REASONING_ANSWER:
        look_for_closing(s, s->markers.answer_close, last, content);
        break;
    case REASONING_CONTENT:
        hand_over(&s->held, s->held.length, content);
    }
}

reasoning_splitter reasoning_start(reasoning_markers markers, thinking_state thinking) {
    reasoning_state state = !markers.open               ? REASONING_CONTENT
                            : thinking == THINKING_OPEN ? REASONING_OPENED
                            : thinking == THINKING_OVER ? REASONING_ANSWER
                                                        : REASONING_UNDECIDED;
    return (reasoning_splitter){.markers = markers, .state = state};
}

void reasoning_feed(reasoning_splitter *splitter, pl_string text, bool last, buf *reasoning, buf *content) {
    buf_append(&splitter->held, text.data, text.length);
    if (splitter->held.failed) reasoning->failed = content->failed = true;
    reasoning_state before;
    do {
        before = splitter->state;
        advance(splitter, last, reasoning, content);
    } while (splitter->state != before);
}

void reasoning_free(reasoning_splitter *splitter) {
    buf_free(&splitter->held);
}
