/* Checks a chat request and turns it into the variables that transformers would give a template. */
#pragma once

#include "base/json.h"

typedef struct {
    pl_string bos, eos;   /* NULL data when there is none */
    bool knows_developer; /* otherwise that role becomes "system" */
} chat_dialect;

/* They share nodes with the request, which stays as it is. */
typedef struct {
    json_t *values;
    json_t *trusted; /* the strings in `values` that are not the user's: known roles, BOS and EOS */
} chat_variables;

/* Errors name the field. Call chat_variables_free either way. */
pl_status chat_variables_make(const json_t *request, const chat_dialect *dialect, chat_variables *out, pl_error *error);
void chat_variables_free(chat_variables *variables);
