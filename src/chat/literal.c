#include "chat/literal.h"

#include <string.h>

#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"

void literal_escape(pl_string text, buf *json) {
    buf quoted = {0};
    json_write_string(&quoted, text.data, text.length);
    json->failed |= quoted.failed;
    if (!quoted.failed) buf_append(json, quoted.data + 1, quoted.length - 2);
    buf_free(&quoted);
}

size_t literal_read_raw(pl_string text, const char *close, buf *json, bool *closed) {
    size_t start, end;
    *closed = marker_find(close, text, false, &start, &end) == MARKER_MATCHES;
    if (!*closed) end = start = utf8_valid_prefix(text.data, start);
    literal_escape((pl_string){text.data, start}, json);
    return end;
}

static bool is_one_of(char c, const char *members) {
    return c && strchr(members, c);
}

static void end_value(literal_reader *r) {
    r->state = r->brackets.length ? LITERAL_BETWEEN : LITERAL_WHOLE;
}

/* Each of the read_ functions returns how much it took, and 0 if it needs more. */
static size_t read_quoted(literal_reader *r, pl_string text, bool last, buf *json) {
    char c = text.data[0];
    if (c == '\\' && text.length > 1) {
        bool is_quote = text.data[1] == '\'';
        buf_append(json, text.data + is_quote, 2 - is_quote);
        return 2;
    }
    if (c == '\\' && !last) return 0;
    if (r->quote == '\'' && (c == '\n' || c == '\t')) {
        literal_escape((pl_string){&c, 1}, json);
        return 1;
    }
    if (c == r->quote) end_value(r);
    if (c == '"' && c != r->quote) buf_putc(json, '\\');
    buf_putc(json, c == r->quote ? '"' : c);
    return 1;
}

static size_t read_raw(literal_reader *r, pl_string text, buf *json) {
    bool closed;
    size_t taken = literal_read_raw(text, r->syntax.raw_quote, json, &closed);
    if (closed) buf_putc(json, '"');
    if (closed) end_value(r);
    return taken;
}

/* A number, a word such as true, or a key without quotes. */
static size_t read_word(literal_reader *r, pl_string text, bool last, buf *json) {
    static const char *const python[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    bool is_key = r->wants_key && r->syntax.raw_quote;
    pl_string word = {text.data, 1};
    while (word.length < text.length && !is_one_of(text.data[word.length], is_key ? ":" : ",:]})" MARKER_WHITESPACE))
        word.length++;
    size_t taken = word.length;
    if (taken == text.length && !last) return 0;
    if (is_key) {
        json_write_string(json, word.data, marker_space_before(word, word.length));
        return taken;
    }
    for (size_t i = 0; i < COUNT_OF(python) && (r->syntax.python || r->syntax.raw_quote); i++)
        if (text_is(word, python[i][0])) word = text_from(python[i][1]);
    buf_append(json, word.data, word.length);
    end_value(r);
    return taken;
}

static void note_punctuation(literal_reader *r, char c) {
    if (c == '{' || c == '[') buf_putc(&r->brackets, c);
    if (c == '}' || c == ']') {
        buf_truncate(&r->brackets, r->brackets.length - (r->brackets.length > 0));
        end_value(r);
    }
    r->wants_key = (c == '{' || c == ',') && r->brackets.length && r->brackets.data[r->brackets.length - 1] == '{';
}

static size_t read_between(literal_reader *r, pl_string text, bool last, buf *json) {
    char c = text.data[0];
    size_t taken = 0;
    marker_verdict raw = marker_take(r->syntax.raw_quote, text, &taken, false);
    if (raw == MARKER_MAY_MATCH) return 0;
    if (raw == MARKER_MATCHES || c == '"' || (c == '\'' && r->syntax.python)) {
        r->state = raw == MARKER_MATCHES ? LITERAL_RAW : LITERAL_QUOTED;
        r->quote = c;
        buf_putc(json, '"');
        return MAX(taken, 1);
    }
    if (is_one_of(c, "{}[],:"))
        note_punctuation(r, c);
    else if (!is_one_of(c, MARKER_WHITESPACE))
        return read_word(r, text, last, json);
    buf_putc(json, c);
    return 1;
}

size_t literal_read(literal_reader *r, pl_string text, bool last, buf *json) {
    size_t at = 0;
    for (size_t taken = 1; taken && at < text.length && r->state != LITERAL_WHOLE; at += taken) {
        pl_string rest = {text.data + at, text.length - at};
        taken = r->state == LITERAL_QUOTED ? read_quoted(r, rest, last, json)
                : r->state == LITERAL_RAW  ? read_raw(r, rest, json)
                                           : read_between(r, rest, last, json);
    }
    json->failed |= r->brackets.failed;
    return at;
}

void literal_reset(literal_reader *r) {
    buf_free(&r->brackets);
    *r = (literal_reader){.syntax = r->syntax};
}
