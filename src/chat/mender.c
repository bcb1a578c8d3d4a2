#include "chat/mender.h"

#include "base/text.h"

void mender_run(mender *m, mend_visitor *visit) {
    json_t *messages = json_object_get(m->variables->values, "messages");
    m->output = json_array();
    m->failed |= !m->output;
    for (size_t i = 0; i < json_array_size(messages) && !m->failed; i++) visit(m, messages, &i);
    mender_set(m, m->variables->values, "messages", m->output);
    m->output = NULL;
}

void mender_keep(mender *m, json_t *message) {
    m->failed |= json_array_append(m->output, message) != 0;
}

json_t *mender_add(mender *m, chat_role role) {
    json_t *message = json_object();
    if (json_array_append_new(m->output, message) != 0) message = NULL;
    mender_set_role(m, message, role);
    return message;
}

json_t *mender_last(const mender *m) {
    return json_array_get(m->output, json_array_size(m->output) - 1);
}

void mender_set(mender *m, json_t *object, const char *key, json_t *value) {
    m->failed |= json_object_set_new(object, key, value) != 0;
}

void mender_set_role(mender *m, json_t *message, chat_role role) {
    mender_set(m, message, "role", json_incref(json_array_get(m->variables->trusted, role)));
}

/* A joined text gets no empty piece. */
bool message_has_text(const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    return json_string_length(content) || json_array_size(content) > 1;
}

/* Takes over `piece`. */
static void add_piece(mender *m, json_t *message, json_t *piece) {
    json_t *content = json_object_get(message, "content");
    if (!json_is_array(content))
        mender_set(m, message, "content",
                   json_pack("[OO*]", m->variables->join_mark, json_string_length(content) ? content : NULL));
    m->failed |= json_array_append_new(json_object_get(message, "content"), piece) != 0;
}

void content_add_own(mender *m, json_t *message, const char *text) {
    if (*text) add_piece(m, message, json_pack("[s]", text));
}

void content_add_marker(mender *m, json_t *message, const char *marker, size_t number) {
    buf text = {0};
    marker_write(&text, marker, number);
    m->failed |= text.failed;
    content_add_own(m, message, buf_text(&text));
    buf_free(&text);
}

void content_add_text(mender *m, json_t *message, pl_string text) {
    if (text.length) add_piece(m, message, json_stringn_nocheck(text.data, text.length));
}

void content_add_content(mender *m, json_t *message, const json_t *other) {
    json_t *content = json_object_get(other, "content");
    if (json_string_length(content)) add_piece(m, message, json_incref(content));
    for (size_t i = 1; i < json_array_size(content); i++)
        add_piece(m, message, json_incref(json_array_get(content, i)));
}
