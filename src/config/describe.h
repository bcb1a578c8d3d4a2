/* The steps before and after a family reads a model's settings. */
#pragma once

#include "config/reader.h"

/* Each starts a description, and refuses the files that no family can run. `writer` is as in config_reader.
 * `config` is all of config.json, and the caller adds its name to an error. */
config_reader describe_begin_json(const model_family *family, const json_t *config, gguf_writer *writer,
                                  model_description *out, pl_error *error);
config_reader describe_begin_gguf(const model_family *family, const gguf_file *gguf, gguf_writer *writer,
                                  model_description *out, pl_error *error);

/* Refuses the settings that were left unread, and gives the first failure. `config` is as above, or NULL for a GGUF
 * file. The description's config needs model_config_free whatever the result. */
pl_status describe_end(config_reader *r, const json_t *config);
