/* OpenAI's API: chat completions, text completions, responses and the list of models. */
#pragma once

#include "server/common/dialect.h"

extern const dialect openai_dialect;
