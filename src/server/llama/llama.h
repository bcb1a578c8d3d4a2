/* llama-server's own API: /completion, the tokenizer and the template, and the routes that describe the server. It
 * borrows OpenAI's error, usage and logprob objects, as llama-server does. */
#pragma once

#include "server/common/dialect.h"

extern const dialect llama_dialect;
