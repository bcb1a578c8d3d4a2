#include "chat/calls.h"

#include <limits.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"
#include "chat/parameters.h"

/* As marker_take, except that a marker which the format lacks matches the empty text. */
static marker_verdict take(const char *marker, pl_string text, size_t *at) {
    return marker ? marker_take(marker, text, at, false) : MARKER_MATCHES;
}

/* ---- The head of a call: what leads to the name, the name, and what follows it ---- */

typedef struct {
    marker_verdict verdict;
    size_t end;
    const char *name;
} head;

/* One name may be the start of another, so the longest counts, and only once no longer one can come. */
static head take_head(const reply_shape *shape, const char *lead, pl_string text, size_t at) {
    head best = {.verdict = take(lead, text, &at)};
    if (best.verdict != MARKER_MATCHES) return best;
    best.verdict = MARKER_DIFFERS;
    json_t *tools = shape->tools.callable;
    for (void *tool = json_object_iter(tools); tool; tool = json_object_iter_next(tools, tool)) {
        size_t end = at;
        const char *name = json_object_iter_key(tool); /* it has no control character, and so is a marker */
        marker_verdict verdict = take(name, text, &end);
        if (verdict == MARKER_MATCHES) verdict = take(shape->format->calls.named, text, &end);
        if (verdict == MARKER_MAY_MATCH) return (head){.verdict = verdict};
        if (verdict == MARKER_MATCHES && end > best.end) best = (head){verdict, end, name};
    }
    return best;
}

static head take_first_head(const reply_shape *shape, pl_string text, size_t at, bool starts_answer) {
    const call_markers *calls = &shape->format->calls;
    size_t opened = at;
    head found = {.verdict = marker_take(calls->open, text, &opened, false)};
    if (found.verdict == MARKER_MATCHES) found = take_head(shape, calls->lead, text, opened);
    bool may_be_bare = calls->bare && (calls->bare_anywhere || starts_answer);
    return found.verdict == MARKER_DIFFERS && may_be_bare ? take_head(shape, calls->bare, text, at) : found;
}

marker_verdict calls_find(const reply_shape *shape, pl_string text, size_t *at) {
    for (; *at < text.length; ++*at) {
        marker_verdict verdict = take_first_head(shape, text, *at, false).verdict;
        if (verdict != MARKER_DIFFERS) return verdict;
    }
    return MARKER_DIFFERS;
}

marker_verdict calls_start(const reply_shape *shape, pl_string answer, bool *is_bare) {
    size_t at = strspn(answer.data, MARKER_WHITESPACE);
    marker_verdict verdict = take_first_head(shape, answer, at, true).verdict;
    *is_bare = marker_take(shape->format->calls.open, answer, &at, true) != MARKER_MATCHES;
    return verdict;
}

/* ---- Deltas ---- */

/* Until the end of a feed, a delta's length holds where its text starts in `arguments`. */
static void add_delta(call_parser *p, const char *name) {
    if (mem_reserve(&p->deltas, &p->delta_capacity, p->delta_count + 1, sizeof *p->deltas))
        p->deltas[p->delta_count++] = (pl_call_delta){p->call_count - 1, name, {NULL, p->arguments.length}};
    else
        p->failed = true;
}

static void settle_deltas(call_parser *p) {
    p->failed |= p->held.failed || p->arguments.failed;
    if (p->failed) p->delta_count = 0;
    size_t end = p->arguments.length;
    for (size_t i = p->delta_count; i--;) {
        size_t start = p->deltas[i].arguments.length;
        p->deltas[i].arguments = (pl_string){buf_text(&p->arguments) + start, end - start};
        end = start;
    }
    if (p->delta_count && !p->deltas[0].name && !p->deltas[0].arguments.length)
        memmove(p->deltas, p->deltas + 1, --p->delta_count * sizeof *p->deltas);
}

static const parameter_markers *parameters_of(const call_parser *p) {
    return &p->shape.format->parameters;
}

static void open_call(call_parser *p, head found) {
    buf_drop_front(&p->held, found.end);
    p->call_count++;
    add_delta(p, found.name);
    p->parameters = json_object_get(json_object_get(p->shape.tools.callable, found.name), "parameters");
    p->parameter_count = 0;
    p->spoke = false;
    p->state = parameters_of(p)->named ? CALLS_PARAMETER : CALLS_LITERAL;
    if (p->state == CALLS_PARAMETER) buf_putc(&p->arguments, '{');
}

/* Each of the read_ functions returns whether it reached another state. This one steps over a marker that must be
 * there. If the reply ends inside the marker, that part of it is dropped. */
static bool read_marker(call_parser *p, const char *marker, calls_state next) {
    size_t at = 0;
    marker_verdict verdict = take(marker, buf_string(&p->held), &at);
    if (verdict == MARKER_MAY_MATCH) return false;
    buf_drop_front(&p->held, at);
    p->malformed |= verdict == MARKER_DIFFERS;
    p->state = verdict == MARKER_MATCHES ? next : CALLS_TEXT;
    return true;
}

/* ---- Text, up to a call ---- */

static size_t text_before_call(const call_parser *p, size_t at) {
    size_t end = marker_space_before(buf_string(&p->held), at);
    return p->shape.keeps_space && (end || p->spoke) ? at : end;
}

/* Nothing but a call may follow the opening marker. If that is cut before its arguments, it is left out. */
static bool is_surely_a_call(const call_parser *p, size_t at) {
    return marker_take(p->shape.format->calls.open, buf_string(&p->held), &at, true) == MARKER_MATCHES;
}

static bool read_text(call_parser *p, bool last, buf *text) {
    size_t first_word = strspn(buf_text(&p->held), MARKER_WHITESPACE), at = first_word;
    head found = {0};
    for (; at < p->held.length; at++) {
        bool starts_answer = at == first_word && !p->spoke && !p->call_count;
        found = take_first_head(&p->shape, buf_string(&p->held), at, starts_answer);
        if (found.verdict == MARKER_MATCHES) break;
        if (found.verdict == MARKER_MAY_MATCH && (!last || is_surely_a_call(p, at))) break;
    }
    size_t certain = text_before_call(p, at);
    bool trails_calls = p->call_count && !p->spoke && !certain;
    if (at == p->held.length && last && !trails_calls) certain = at;
    if (certain) buf_append(text, p->held.data, certain);
    p->spoke |= certain > 0;
    if (found.verdict == MARKER_MATCHES)
        open_call(p, found);
    else
        buf_drop_front(&p->held, certain);
    return found.verdict == MARKER_MATCHES;
}

/* Whatever may still become another call or the closing when the reply ends is left out. */
static bool read_between(call_parser *p) {
    const call_markers *calls = &p->shape.format->calls;
    head found = calls->next ? take_head(&p->shape, calls->next, buf_string(&p->held), 0) : (head){0};
    if (found.verdict == MARKER_MATCHES) open_call(p, found);
    if (found.verdict != MARKER_DIFFERS) return found.verdict == MARKER_MATCHES;
    return read_marker(p, calls->close, CALLS_TEXT);
}

/* ---- Arguments ---- */

static bool read_literal(call_parser *p, bool last) {
    buf_drop_front(&p->held, literal_read(&p->literal, buf_string(&p->held), last, &p->arguments));
    if (p->literal.state != LITERAL_WHOLE) return false;
    literal_reset(&p->literal);
    p->state = parameters_of(p)->named ? CALLS_AFTER_VALUE : CALLS_TAIL;
    return true;
}

/* Finds the marker that ends a key. Steps `*at` past it, and sets the key's length. */
static bool take_key(call_parser *p, size_t *at, pl_string *key) {
    const parameter_markers *markers = parameters_of(p);
    *key = (pl_string){buf_text(&p->held) + *at, 0};
    for (; *at < p->held.length; ++*at, key->length++) {
        marker_verdict verdict = marker_take(markers->named_text, buf_string(&p->held), at, false);
        p->value_claims_text = verdict == MARKER_MATCHES;
        if (verdict == MARKER_DIFFERS) verdict = marker_take(markers->named, buf_string(&p->held), at, false);
        if (verdict != MARKER_DIFFERS) return verdict == MARKER_MATCHES;
    }
    return false;
}

static bool read_parameter(call_parser *p) {
    const parameter_markers *markers = parameters_of(p);
    const char *tail = p->shape.format->calls.tail;
    pl_string held = buf_string(&p->held), key;
    size_t at = 0;
    marker_verdict verdict = take(tail, held, &at);
    if (verdict == MARKER_MATCHES) buf_putc(&p->arguments, '}');
    if (verdict != MARKER_DIFFERS) return read_marker(p, tail, CALLS_BETWEEN);
    verdict = p->parameter_count ? take(markers->between, held, &at) : MARKER_MATCHES;
    if (verdict == MARKER_MATCHES) verdict = take(markers->open, held, &at);
    if (verdict == MARKER_DIFFERS) return read_marker(p, tail, CALLS_BETWEEN);
    if (verdict == MARKER_MAY_MATCH || !take_key(p, &at, &key)) return false;

    p->value_schema = parameter_schema(p->parameters, key);
    p->value_is_text = markers->close && parameter_kinds(p->value_schema, p->parameters) == VALUE_TEXT;
    if (p->parameter_count++) buf_puts(&p->arguments, ", ");
    json_write_string(&p->arguments, key.data, key.length);
    buf_puts(&p->arguments, p->value_is_text ? ": \"" : ": ");
    buf_drop_front(&p->held, at);
    p->state = markers->close ? CALLS_RAW_VALUE : CALLS_LITERAL;
    return true;
}

/* Whether the JSON text is a value that the parameter takes, and a string if and only if `as_text`. */
static bool fits(call_parser *p, const buf *json, bool as_text) {
    json_t *parsed = NULL;
    pl_status status = json_read_exact(buf_text(json), json->length, UINT_MAX, &parsed, NULL);
    p->failed |= json->failed || status == PL_ERR_MEMORY;
    bool suits =
        parsed && json_is_string(parsed) == as_text && parameter_may_be(p->value_schema, p->parameters, parsed);
    json_decref(parsed);
    return suits;
}

/* It is a string unless it reads as another kind of value that the parameter takes. */
static void add_value(call_parser *p, pl_string value) {
    buf text = {0}, other = {0};
    json_write_string(&text, value.data, value.length);
    bool is_literal = literal_read(&p->literal, value, true, &other) == value.length;
    literal_reset(&p->literal);
    bool is_text = (p->value_claims_text && fits(p, &text, true)) || !is_literal || !fits(p, &other, false) ||
                   !grammar_passes_check(p->grammar, p->value_schema, value);
    const buf *chosen = is_text ? &text : &other;
    buf_append(&p->arguments, chosen->data, chosen->length);
    p->failed |= text.failed || other.failed;
    buf_free(&text);
    buf_free(&other);
}

/* A string inside an array or an object may contain the closing marker. So the marker ends a value only if the rest of
 * the call follows it. */
static marker_verdict find_value_end(const call_parser *p, size_t *start, size_t *end) {
    const parameter_markers *markers = parameters_of(p);
    pl_string held = buf_string(&p->held);
    for (*start = 0; *start < held.length; ++*start) {
        *end = *start;
        marker_verdict verdict = take(markers->close, held, end);
        size_t at = *end;
        if (verdict == MARKER_MATCHES) verdict = take(markers->after, held, &at);
        if (verdict == MARKER_MATCHES && (verdict = take(p->shape.format->calls.tail, held, &at)) == MARKER_DIFFERS)
            verdict = take(markers->open, held, &at);
        if (verdict != MARKER_DIFFERS) return verdict;
    }
    return MARKER_DIFFERS;
}

/* A value that can only be a string is passed on as it arrives, because it may be a whole file. */
static bool read_raw_value(call_parser *p, bool last) {
    const char *close = parameters_of(p)->close;
    size_t length, end = 0;
    bool closed;
    if (p->value_is_text) {
        end = literal_read_raw(buf_string(&p->held), close, &p->arguments, &closed);
        if (closed) buf_putc(&p->arguments, '"');
    } else {
        closed = find_value_end(p, &length, &end) == MARKER_MATCHES;
        if (!closed && !last) return false;
        add_value(p, (pl_string){buf_text(&p->held), length});
    }
    buf_drop_front(&p->held, end);
    if (closed) p->state = CALLS_AFTER_VALUE;
    return closed;
}

/* ---- The parser ---- */

call_parser call_parser_start(const reply_shape *shape, const grammar *g) {
    return (call_parser){
        .shape = *shape, .grammar = g, .spoke = reply_has_spoken(shape), .literal.syntax = shape->format->literals};
}

static bool read_some(call_parser *p, bool last, buf *text) {
    switch (p->state) {
    case CALLS_TEXT:
        return read_text(p, last, text);
    case CALLS_LITERAL:
        return read_literal(p, last);
    case CALLS_PARAMETER:
        return read_parameter(p);
    case CALLS_RAW_VALUE:
        return read_raw_value(p, last);
    case CALLS_AFTER_VALUE:
        return read_marker(p, parameters_of(p)->after, CALLS_PARAMETER);
    case CALLS_TAIL:
        return read_marker(p, p->shape.format->calls.tail, CALLS_BETWEEN);
    default:
        return read_between(p);
    }
}

void call_parser_feed(call_parser *p, pl_string content, bool last, buf *text) {
    p->delta_count = 0;
    buf_truncate(&p->arguments, 0);
    if (p->state != CALLS_TEXT) add_delta(p, NULL);
    /* A reply that is cut inside a character ends with U+FFFD, which must not turn a marker's start into text. */
    if (last && text_is(content, UTF8_REPLACEMENT) &&
        (p->state != CALLS_TEXT || is_surely_a_call(p, strspn(buf_text(&p->held), MARKER_WHITESPACE))))
        content.length = 0;
    buf_append(&p->held, content.data, content.length);
    while (read_some(p, last, text)) continue;
    settle_deltas(p);
}

void call_parser_free(call_parser *p) {
    literal_reset(&p->literal);
    buf_free(&p->held);
    buf_free(&p->arguments);
    mem_free(p->deltas);
}
