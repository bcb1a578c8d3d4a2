/* Turns a request's chat, text or ids into a prompt that fits the context. These functions run on the submitting
 * thread. */
#pragma once

#include "api/handle.h"

/* How to read the reply to a prompt. */
typedef struct {
    bool is_chat;
    reply_shape shape;
    size_t pictures_left_out;
} reply_form;

typedef struct {
    const pl_token *tokens;
    size_t count;
    pl_token *owned; /* `tokens`, for mem_free, unless they are the caller's */
    reply_form form;
    buf begun; /* the start of the answer, if the caller wrote it */
} prompt;

/* Call prompt_free after a failure too. */
pl_status prompt_from_chat(const pl_engine *engine, pl_string chat, prompt *out, pl_error *error);
pl_status prompt_from_text(const pl_engine *engine, pl_string text, prompt *out, pl_error *error);
void prompt_free(prompt *p);

/* Whether the model can take the prompt and, if `generates`, add a token to it. */
pl_status prompt_check(const pl_engine *engine, const prompt *p, bool generates, pl_error *error);
