#include "chat/calls.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"
#include "chat/parameters.h"

#define WHITESPACE " \t\n\v\f\r"

typedef enum { DIFFERS, MAY_MATCH, MATCHES } verdict;

/* Steps `*at` past `word` if that is there. */
static verdict take(const buf *held, size_t *at, const char *word) {
    size_t length = strlen(word), seen = MIN(length, held->length - *at);
    if (memcmp(buf_text(held) + *at, word, seen) != 0) return DIFFERS;
    if (seen < length) return MAY_MATCH;
    *at += length;
    return MATCHES;
}

/* ---- Deltas ---- */

static void add_delta(call_parser *p, const char *name) {
    if (mem_reserve(&p->deltas, &p->delta_capacity, p->delta_count + 1, sizeof *p->deltas))
        p->deltas[p->delta_count++] = (pl_call_delta){.index = p->call_count - 1, .name = name};
    else
        p->failed = true;
}

static void add_arguments(call_parser *p, const char *text, size_t length) {
    if (length && !p->delta_count) add_delta(p, NULL);
    if (!length || p->failed) return;
    buf_append(&p->arguments, text, length);
    p->deltas[p->delta_count - 1].arguments.length += length;
}

static void add_word(call_parser *p, const char *word) {
    add_arguments(p, word, strlen(word));
}

/* As the inside of a JSON string. */
static void add_escaped(call_parser *p, const char *text, size_t length) {
    buf quoted = {0};
    json_write_string(&quoted, text, length);
    p->failed |= quoted.failed;
    if (!quoted.failed) add_arguments(p, quoted.data + 1, quoted.length - 2);
    buf_free(&quoted);
}

/* ---- Text, up to a call ---- */

/* Whether an opening, a tool's name and what follows that stand at `*at`. If so, steps past them. */
static verdict take_head(const call_parser *p, size_t *at, const char **name) {
    const call_spelling *spelling = call_spelling_of(p->form);
    verdict best = DIFFERS;
    for (const char *const *opening = spelling->openings; *opening; opening++) {
        size_t name_at = *at;
        verdict opened = take(&p->held, &name_at, *opening);
        if (opened == MAY_MATCH) best = MAY_MATCH;
        if (opened != MATCHES) continue;
        for (void *tool = json_object_iter(p->callable); tool; tool = json_object_iter_next(p->callable, tool)) {
            size_t end = name_at;
            *name = json_object_iter_key(tool);
            verdict named = take(&p->held, &end, *name);
            if (named == MATCHES) named = take(&p->held, &end, spelling->after_name);
            if (named == MAY_MATCH) best = MAY_MATCH;
            if (named != MATCHES) continue;
            *at = end;
            return MATCHES;
        }
    }
    return best;
}

static void open_call(call_parser *p, const char *name) {
    p->call_count++;
    add_delta(p, name);
    p->parameters = json_object_get(json_object_get(p->callable, name), "parameters");
    p->depth = p->parameter_count = 0;
    p->spoke = false;
    p->state = p->form == CALL_FORM_XML ? CALLS_PARAMETERS : CALLS_JSON;
    if (p->form == CALL_FORM_XML) add_word(p, "{");
}

/* A template puts its own whitespace before a call, so the model's is dropped. The generic form adds none. */
static size_t text_before_call(const call_parser *p, size_t at) {
    size_t end = at;
    while (end && p->held.data[end - 1] && strchr(WHITESPACE, p->held.data[end - 1])) end--;
    return p->form == CALL_FORM_GENERIC && (end || p->spoke) ? at : end;
}

/* Nothing else may follow the tag or an earlier call. If it is cut before its name is whole, it is left out. */
static bool is_surely_a_call(const call_parser *p, size_t at) {
    return p->call_count || take(&p->held, &at, CALL_OPEN) == MATCHES;
}

/* Each of the read_ functions returns whether it reached another state. */
static bool read_text(call_parser *p, bool last, buf *text) {
    bool anywhere = call_spelling_of(p->form)->tagged;
    size_t first_word = strspn(buf_text(&p->held), WHITESPACE), at = first_word, end = at;
    const char *name = NULL;
    verdict found = DIFFERS;
    for (; at < p->held.length; at++) {
        end = at;
        found = anywhere || (at == first_word && !p->spoke) ? take_head(p, &end, &name) : DIFFERS;
        if (found == MATCHES || (found == MAY_MATCH && (!last || is_surely_a_call(p, at)))) break;
    }
    size_t certain = text_before_call(p, at);
    bool trails_calls = p->call_count && !p->spoke && !certain;
    if (at == p->held.length && last && !trails_calls) certain = at;
    if (certain) buf_append(text, p->held.data, certain);
    p->spoke |= certain > 0;
    buf_drop_front(&p->held, found == MATCHES ? end : certain);
    if (found == MATCHES) open_call(p, name);
    return found == MATCHES;
}

/* ---- Arguments as JSON ---- */

static bool read_json(call_parser *p) {
    size_t at = 0;
    while (at < p->held.length && p->state == CALLS_JSON) {
        char c = p->held.data[at++];
        if (p->escaped)
            p->escaped = false;
        else if (c == '"')
            p->in_string = !p->in_string;
        else if (p->in_string)
            p->escaped = c == '\\';
        else if (c == '{')
            p->depth++;
        else if (c == '}' && p->depth && !--p->depth)
            p->state = CALLS_CLOSING;
    }
    add_arguments(p, p->held.data, at);
    buf_drop_front(&p->held, at);
    return p->state != CALLS_JSON;
}

static bool read_closing(call_parser *p) {
    size_t at = 0;
    if (take(&p->held, &at, call_spelling_of(p->form)->closing) == MAY_MATCH) return false;
    buf_drop_front(&p->held, at);
    p->state = CALLS_TEXT;
    return true;
}

/* ---- Arguments as XML ---- */

static bool read_parameter(call_parser *p) {
    size_t at = strspn(buf_text(&p->held), "\n");
    verdict opened = take(&p->held, &at, PARAMETER_OPEN);
    if (opened == DIFFERS) {
        buf_drop_front(&p->held, at);
        add_word(p, "}");
        p->state = CALLS_CLOSING;
        return true;
    }
    const char *start = buf_text(&p->held) + at;
    const char *end = memmem(start, p->held.length - at, PARAMETER_NAMED, strlen(PARAMETER_NAMED));
    if (opened == MAY_MATCH || !end) return false;
    pl_string name = {start, (size_t)(end - start)};
    p->value_schema = parameter_schema(p->parameters, name);
    p->value_is_text = parameter_kinds(p->value_schema, p->parameters) == KIND_TEXT;
    add_word(p, p->parameter_count++ ? ", \"" : "\"");
    add_escaped(p, name.data, name.length);
    add_word(p, p->value_is_text ? "\": \"" : "\": ");
    buf_drop_front(&p->held, at + name.length + strlen(PARAMETER_NAMED));
    p->state = CALLS_VALUE;
    return true;
}

/* It is a string unless it reads as another kind of value that the parameter takes. */
static void add_value(call_parser *p, pl_string value) {
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    pl_string json = value;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_is(value, words[i][0])) json = (pl_string){words[i][1], strlen(words[i][1])};
    json_t *parsed = NULL;
    pl_status status = json_read_text(json.data, json.length, JSON_DEFAULT_MAX_DEPTH, &parsed, NULL);
    p->failed |= status == PL_ERR_MEMORY;
    if (status == PL_OK && !json_is_string(parsed) && parameter_may_be(p->value_schema, p->parameters, parsed)) {
        add_arguments(p, json.data, json.length);
    } else {
        add_word(p, "\"");
        add_escaped(p, value.data, value.length);
        add_word(p, "\"");
    }
    json_decref(parsed);
}

/* What can only be a string is passed on as it comes, since it may be a whole file. */
static bool read_value(call_parser *p, bool last) {
    size_t length = 0, end = 0;
    verdict closed;
    while ((closed = take(&p->held, &end, PARAMETER_CLOSE)) == DIFFERS) end = ++length;
    if (p->value_is_text) {
        if (closed != MATCHES) end = length = utf8_valid_prefix(buf_text(&p->held), length);
        add_escaped(p, buf_text(&p->held), length);
        if (closed == MATCHES) add_word(p, "\"");
        buf_drop_front(&p->held, end);
    } else if (closed == MATCHES || last) {
        add_value(p, (pl_string){buf_text(&p->held), length});
        buf_drop_front(&p->held, end);
    }
    if (closed == MATCHES) p->state = CALLS_PARAMETERS;
    return closed == MATCHES;
}

/* ---- The parser ---- */

call_parser call_parser_start(call_form form, json_t *callable) {
    return (call_parser){.form = form, .callable = callable};
}

static bool read_some(call_parser *p, bool last, buf *text) {
    switch (p->state) {
    case CALLS_TEXT:
        return read_text(p, last, text);
    case CALLS_JSON:
        return read_json(p);
    case CALLS_CLOSING:
        return read_closing(p);
    case CALLS_PARAMETERS:
        return read_parameter(p);
    default:
        return read_value(p, last);
    }
}

void call_parser_feed(call_parser *p, pl_string content, bool last, buf *text) {
    buf_append(p->callable ? &p->held : text, content.data, content.length);
    for (bool more = p->callable; more;) more = read_some(p, last, text);
    p->failed |= p->held.failed || p->arguments.failed;
    if (p->failed) p->delta_count = 0;
    const char *arguments = buf_text(&p->arguments);
    for (size_t i = 0; i < p->delta_count; arguments += p->deltas[i++].arguments.length)
        p->deltas[i].arguments.data = arguments;
}

void call_parser_clear(call_parser *p) {
    p->delta_count = 0;
    buf_truncate(&p->arguments, 0);
}

void call_parser_free(call_parser *p) {
    buf_free(&p->held);
    buf_free(&p->arguments);
    mem_free(p->deltas);
}
