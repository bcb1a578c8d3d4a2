/* Checks a chat request and turns it into the variables that transformers would give a template. */
#pragma once

#include "chat/dialect.h"
#include "chat/tools.h"

/* They share nodes with the request, which stays as it is. */
typedef struct {
    json_t *values;
    json_t *trusted;   /* the strings in `values` that are not the user's: known roles, BOS and EOS */
    json_t *join_mark; /* see jinja_input */
    size_t pictures_left_out;
} chat_variables;

/* The first nodes of `trusted`, in this order. */
typedef enum { ROLE_SYSTEM, ROLE_DEVELOPER, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL, ROLE_UNKNOWN } chat_role;

chat_role chat_role_of(const json_t *message);

/* The tools must have passed tool_offer_read. Errors name the field. Call chat_variables_free either way. */
pl_status chat_variables_make(const json_t *request, const chat_dialect *dialect, chat_variables *out, pl_error *error);

/* The copy has its own `values`, list of messages and messages, and shares all that is inside those. Call
 * chat_variables_free either way. */
pl_status chat_variables_copy(const chat_variables *variables, chat_variables *out, pl_error *error);

void chat_variables_free(chat_variables *variables);

pl_status chat_variables_render(const chat_variables *variables, const chat_dialect *dialect, time_t now,
                                jinja_output *out, pl_error *error);
