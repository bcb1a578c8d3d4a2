/* Describes a DFlash or DFlash2 head, from its own files. */
#pragma once

#include "config/reader.h"
#include "models/head_config.h"

/* Each refuses a head that does not fit `target`. The caller adds the name of config.json to an error. */
pl_status dflash_describe_json(const json_t *config, const model_config *target, head_description *out,
                               pl_error *error);
pl_status dflash_describe_gguf(const gguf_file *gguf, const model_config *target, head_description *out,
                               pl_error *error);
