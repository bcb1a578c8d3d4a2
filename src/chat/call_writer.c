/* Writes past calls as their model would have, for a template that cannot. */
#include "base/text.h"
#include "chat/mender.h"

static void add_json(mender *m, json_t *message, const json_t *value) {
    buf text = {0};
    json_write_spaced(&text, value);
    m->failed |= text.failed;
    content_add_text(m, message, buf_string(&text));
    buf_free(&text);
}

static void add_raw_literal(mender *m, json_t *message, json_t *value) {
    const char *separator = "";
    pl_string key;
    json_t *item;
    size_t i;
    if (json_is_string(value)) {
        content_add_own(m, message, m->format->literals.raw_quote);
        content_add_text(m, message, json_read_string(value));
        content_add_own(m, message, m->format->literals.raw_quote);
    } else if (json_is_object(value)) {
        content_add_own(m, message, "{");
        json_object_keylen_foreach(value, key.data, key.length, item) {
            content_add_own(m, message, separator);
            content_add_text(m, message, key);
            content_add_own(m, message, ":");
            add_raw_literal(m, message, item);
            separator = ",";
        }
        content_add_own(m, message, "}");
    } else if (json_is_array(value)) {
        content_add_own(m, message, "[");
        json_array_foreach(value, i, item) {
            content_add_own(m, message, i ? "," : "");
            add_raw_literal(m, message, item);
        }
        content_add_own(m, message, "]");
    } else {
        add_json(m, message, value);
    }
}

static void add_parameter(mender *m, json_t *message, pl_string key, const json_t *value) {
    const parameter_markers *markers = &m->format->parameters;
    bool is_raw = markers->close && json_is_string(value);
    bool is_python_word = !markers->close && (json_is_boolean(value) || json_is_null(value));
    content_add_marker(m, message, markers->open, 0);
    content_add_text(m, message, key);
    content_add_marker(m, message, is_raw && markers->named_text ? markers->named_text : markers->named, 0);
    if (is_raw)
        content_add_text(m, message, json_read_string(value));
    else if (is_python_word)
        content_add_own(m, message, json_is_null(value) ? "None" : json_is_true(value) ? "True" : "False");
    else
        add_json(m, message, value);
    content_add_marker(m, message, markers->close, 0);
    content_add_marker(m, message, markers->after, 0);
}

static void add_arguments(mender *m, json_t *message, json_t *arguments) {
    if (m->format->literals.raw_quote) {
        add_raw_literal(m, message, arguments);
    } else if (m->format->parameters.named) {
        const char *between = NULL;
        pl_string key;
        json_t *value;
        json_object_keylen_foreach(arguments, key.data, key.length, value) {
            content_add_marker(m, message, between, 0);
            add_parameter(m, message, key, value);
            between = m->format->parameters.between;
        }
    } else {
        add_json(m, message, arguments);
    }
}

void content_add_calls(mender *m, json_t *message, const json_t *calls) {
    const call_markers *markers = &m->format->calls;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        if (i && markers->next) {
            content_add_marker(m, message, markers->next, i);
        } else {
            if (i) content_add_own(m, message, "\n");
            if (!markers->bare_is_usual) content_add_marker(m, message, markers->open, i);
            content_add_marker(m, message, markers->bare_is_usual ? markers->bare : markers->lead, i);
        }
        content_add_text(m, message, json_read_string(json_object_get(function, "name")));
        content_add_marker(m, message, markers->named, i);
        add_arguments(m, message, json_object_get(function, "arguments"));
        content_add_marker(m, message, markers->tail, i);
    }
    content_add_marker(m, message, markers->close, 0);
}
