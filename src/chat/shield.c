#include "chat/shield.h"

#include <string.h>

/* U+FDD0, a noncharacter: Unicode sets those aside for a program's own use. */
#define SHIELD "\xEF\xB7\x90"
enum { SHIELD_LENGTH = sizeof SHIELD - 1 };

static bool starts_at(const char *marker, pl_string text, size_t at) {
    return marker_take(marker, text, &at, true) == MARKER_MATCHES;
}

/* Every marker starts with an ASCII character. */
static bool shield_member(json_t *message, const char *key, const reasoning_markers *markers, bool *any) {
    pl_string text = json_read_string(json_object_get(message, key));
    buf shielded = {0};
    size_t copied = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (!starts_at(markers->open, text, at) && !starts_at(markers->close, text, at) &&
            !starts_at(markers->answer_open, text, at))
            continue;
        buf_append(&shielded, text.data + copied, at + 1 - copied);
        buf_puts(&shielded, SHIELD);
        copied = at + 1;
    }
    if (!copied) return true;
    *any = true;
    buf_append(&shielded, text.data + copied, text.length - copied);
    bool done =
        !shielded.failed && !json_object_set_new(message, key, json_stringn_nocheck(shielded.data, shielded.length));
    buf_free(&shielded);
    return done;
}

pl_status shield_markers(chat_variables *variables, const reasoning_markers *markers, bool *any, pl_error *error) {
    json_t *message;
    size_t i;
    json_array_foreach(json_object_get(variables->values, "messages"), i, message) {
        if (chat_role_of(message) != ROLE_ASSISTANT || !markers->open) continue;
        pl_string content = json_read_string(json_object_get(message, "content"));
        bool opens_with_reasoning = starts_at(markers->open, content, strspn(content.data, MARKER_WHITESPACE));
        if ((!opens_with_reasoning && !shield_member(message, "content", markers, any)) ||
            !shield_member(message, "reasoning_content", markers, any) ||
            !shield_member(message, "thinking", markers, any))
            return error_no_memory(error);
    }
    return PL_OK;
}

/* A shield is always inside the user's text, so the text between two ranges only moves. */
void shield_remove(jinja_output *prompt) {
    char *text = prompt->text;
    size_t from = 0, to = 0;
    for (text_range *range = prompt->user_ranges; range < prompt->user_ranges + prompt->user_range_count; range++) {
        while (from < range->start) text[to++] = text[from++];
        range->start = to;
        while (from < range->end) {
            if (strncmp(text + from, SHIELD, SHIELD_LENGTH) == 0)
                from += SHIELD_LENGTH;
            else
                text[to++] = text[from++];
        }
        range->end = to;
    }
    memmove(text + to, text + from, prompt->length - from + 1);
    prompt->length -= from - to;
}
