/* Handles a reply that the caller has begun. With "continue_final_message", the prompt ends inside the last message. */
#pragma once

#include "chat/shape.h"
#include "chat/variables.h"

/* Start from {0}. */
typedef struct {
    enum { PREFILL_NONE, PREFILL_REASONING, PREFILL_ANSWER } kind;
    buf text; /* the reasoning so far, or the answer so far */
} prefill;

/* Before rendering: checks the request, and changes the variables so that prefill_finish can find its place. */
pl_status prefill_prepare(const json_t *request, const chat_dialect *dialect, chat_variables *variables, prefill *out,
                          pl_error *error);

/* After rendering: ends the prompt where the reply goes on, and says so in the shape. */
pl_status prefill_finish(const prefill *p, jinja_output *prompt, reply_shape *shape, pl_error *error);

/* Appends to a rendered prompt. False when out of memory. */
bool prompt_append(jinja_output *prompt, pl_string text, bool is_users);
