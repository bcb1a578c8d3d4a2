#include "bench/json_build.h"

#include <stdlib.h>
#include <string.h>

json_t *json_build_item(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *json_build_members(json_t *object, json_t *members) {
    if (json_object_update_new(object, members) == 0) return object;
    json_decref(object);
    return NULL;
}

json_t *json_build_string(const char *text) {
    buf clean = {0};
    buf_append_utf8_lossy(&clean, text, strlen(text));
    json_t *string = clean.failed ? NULL : json_string(buf_text(&clean));
    buf_free(&clean);
    return string;
}

json_t *json_build_words(const words *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) array = json_build_item(array, json_build_string(list->items[i]));
    return array;
}

void json_build_finish(json_t *root, buf *out) {
    char *text = json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    out->failed |= !text;
    if (text) buf_printf(out, "%s\n", text);
    free(text);
    json_decref(root);
}
