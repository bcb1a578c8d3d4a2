/* What the passes that mend a conversation share: a copy of it that they may change, and functions that build its
 * texts.
 *
 * A text that a pass builds is an array of pieces, which the template sees as one string (see jinja_input). This keeps
 * the markers that Paceline writes apart from the user's words, so that only the markers can become control tokens. */
#pragma once

#include "chat/variables.h"

typedef struct {
    const reply_format *format;
    mend_set mends;
    chat_variables *variables;
    json_t *output; /* the messages that the pass in progress has finished */
    bool failed;    /* out of memory; these functions are then harmless, even with NULL arguments */
} mender;

/* Hands each message to `visit`, which adds to m->output whatever takes its place. `visit` may step `*index` past
 * further messages that it has dealt with. */
typedef void mend_visitor(mender *m, json_t *messages, size_t *index);
void mender_run(mender *m, mend_visitor *visit);

void mender_keep(mender *m, json_t *message);

/* Adds a message with no content to the output, and returns it. */
json_t *mender_add(mender *m, chat_role role);

/* The output's last message, or NULL. */
json_t *mender_last(const mender *m);

/* Takes over `value`. */
void mender_set(mender *m, json_t *object, const char *key, json_t *value);
void mender_set_role(mender *m, json_t *message, chat_role role);

bool message_has_text(const json_t *message);

/* These append to a message's content: Paceline's own words, a marker, the user's text, another message's content. */
void content_add_own(mender *m, json_t *message, const char *text);
void content_add_marker(mender *m, json_t *message, const char *marker, size_t number);
void content_add_text(mender *m, json_t *message, pl_string text);
void content_add_content(mender *m, json_t *message, const json_t *other);

/* ---- The passes, in the order in which mend.c runs them ---- */

/* mend_calls.c */
void mend_call_ids(mender *m);
void mend_calls(mender *m);

/* mend_tools.c */
void mend_tools(mender *m);

/* Appends a result as it is worded in a user's message. */
void content_add_result(mender *m, json_t *message, const json_t *result);

/* call_writer.c. Appends calls in the reply format. */
void content_add_calls(mender *m, json_t *message, const json_t *calls);
