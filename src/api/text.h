/* The parts of a model's text functions that an engine also uses, to make a request's prompt. */
#pragma once

#include "api/model.h"

/* Renders a chat, given as JSON, with the model's template. After a success, call chat_prompt_free. */
pl_status model_render_chat(const pl_model *model, pl_string chat, chat_prompt *out, pl_error *error);

/* How to tokenize a rendered chat, so that a message cannot spell out a control token unless the model trusts it to. */
encode_options model_chat_encoding(const pl_model *model, const chat_prompt *rendered);

/* Refuses an id outside the vocabulary. The message calls the list `name`. */
pl_status model_check_ids(const pl_model *model, const char *name, const pl_token *tokens, size_t count,
                          pl_error *error);
