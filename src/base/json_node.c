#include "base/json_node.h"

#include <math.h>
#include <stdlib.h>

#include "base/utf8.h"

/* Copies a buffer into a string node without checking it, and frees the buffer. */
static json_t *take_unchecked(buf *text) {
    json_t *node = text->failed ? NULL : json_stringn_nocheck(buf_text(text), text->length);
    buf_free(text);
    return node;
}

json_t *node_text(pl_string text) {
    if (!text.length) return json_string_nocheck("");
    if (utf8_is_valid(text.data, text.length)) return json_stringn_nocheck(text.data, text.length);
    buf mended = {0};
    buf_append_utf8_lossy(&mended, text.data, text.length);
    return take_unchecked(&mended);
}

json_t *node_string(const char *text) {
    return node_text(text_from(text));
}

json_t *node_take_text(buf *text) {
    json_t *node = text->failed ? NULL : node_text(buf_string(text));
    buf_free(text);
    return node;
}

/* Printed JSON is stored the way a long number is (base/json_long.h): json_write_value copies what follows the mark. */
static buf start_verbatim(const char *opening) {
    buf marked = {0};
    buf_puts(&marked, JSON_LONG_MARK);
    buf_puts(&marked, opening);
    return marked;
}

json_t *node_float(float value) {
    buf marked = start_verbatim("");
    json_write_float(&marked, value);
    return take_unchecked(&marked);
}

json_t *node_fixed(double value, int decimals) {
    if (!isfinite(value)) return json_null();
    buf marked = start_verbatim("");
    buf_printf(&marked, "%.*f", decimals, value);
    return take_unchecked(&marked);
}

json_t *node_verbatim(pl_string json) {
    buf marked = start_verbatim("");
    buf_append(&marked, json.data, json.length);
    return take_unchecked(&marked);
}

static json_t *take_between(const char *opening, buf *json, const char *closing) {
    buf marked = start_verbatim(opening);
    buf_append(&marked, json->data, json->length);
    buf_puts(&marked, closing);
    marked.failed |= json->failed;
    buf_free(json);
    return take_unchecked(&marked);
}

json_t *node_take_verbatim(buf *json) {
    return take_between("", json, "");
}

json_t *node_take_list(buf *list) {
    return take_between("[", list, "]");
}

static json_t *unless_failed(json_t *node, int jansson_result) {
    if (jansson_result == 0) return node;
    json_decref(node);
    return NULL;
}

/* A key that is not UTF-8 is mended when it is written. */
json_t *node_set(json_t *object, const char *key, json_t *value) {
    return unless_failed(object, json_object_set_new_nocheck(object, key, value));
}

json_t *node_object(const node_member *members) {
    json_t *object = json_object();
    for (; members->key; members++) object = node_set(object, members->key, members->value);
    return object;
}

json_t *node_merge(json_t *object, json_t *members) {
    return unless_failed(object, json_object_update_new(object, members));
}

json_t *node_append(json_t *array, json_t *item) {
    return unless_failed(array, json_array_append_new(array, item));
}

void node_write(buf *out, json_t *node) {
    if (node)
        json_write_value(out, node);
    else
        out->failed = true;
    json_decref(node);
}

void node_write_indented(buf *out, json_t *node) {
    char *text = json_dumps(node, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    out->failed |= !text;
    if (text) buf_printf(out, "%s\n", text);
    free(text);
    json_decref(node);
}
