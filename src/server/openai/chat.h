/* OpenAI's /v1/chat/completions. */
#pragma once

#include "server/common/reply.h"

extern const endpoint openai_chat;

/* Reads only the part of a request that makes its prompt. */
void openai_chat_read_prompt(query *q, const fields *f, const service *s);
