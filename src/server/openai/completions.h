/* OpenAI's /v1/completions, which continues a text. */
#pragma once

#include "server/common/reply.h"

extern const endpoint openai_completions;
