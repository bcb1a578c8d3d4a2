/* Checks a chat request and turns it into the variables that transformers would give a template. */
#pragma once

#include "chat/tools.h"

/* What a template understands. */
typedef struct {
    pl_string bos, eos;   /* NULL data when there is none */
    bool knows_developer; /* otherwise that role becomes "system" */
    bool shows_system, shows_late_developer;
    call_style calls;
} chat_dialect;

/* They share nodes with the request, which stays as it is. */
typedef struct {
    json_t *values;
    json_t *trusted; /* the strings in `values` that are not the user's: known roles, BOS and EOS */
} chat_variables;

/* The first nodes of `trusted`, in this order. */
typedef enum { ROLE_SYSTEM, ROLE_DEVELOPER, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL, ROLE_UNKNOWN } chat_role;

chat_role chat_role_of(const json_t *message);

/* The tools must have passed tool_offer_read. Errors name the field. Call chat_variables_free either way. */
pl_status chat_variables_make(const json_t *request, const chat_dialect *dialect, chat_variables *out, pl_error *error);
void chat_variables_free(chat_variables *variables);
