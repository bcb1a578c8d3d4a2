/* Finds a model's family, and has it describe the model. */
#pragma once

#include "config/reader.h"

/* `writer` is as in config_reader. Whatever the result, the description's config needs model_config_free.
 * `config` is config.json, and the caller adds its name to an error. */
pl_status describe_from_json(const json_t *config, gguf_writer *writer, model_description *out, pl_error *error);
pl_status describe_from_gguf(const gguf_file *gguf, gguf_writer *writer, model_description *out, pl_error *error);
