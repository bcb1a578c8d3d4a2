/* llama-server's /completion, which continues a text. */
#pragma once

#include "server/common/reply.h"

extern const endpoint llama_completion;

/* llama-server's object of sampling settings, with the model's defaults filled in. */
json_t *llama_settings(const pl_request_options *o, int64_t seed, const pl_engine_info *info);
