/* OpenAI's /v1/responses. Each block of the reply is one item of the response's output. */
#pragma once

#include "server/common/reply.h"

extern const endpoint openai_responses;
