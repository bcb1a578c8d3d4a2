/* Finds a model's family, and has it describe the model. */
#pragma once

#include "config/reader.h"

/* The members are config_reader's. */
typedef struct {
    gguf_writer *writer;
    bool keeps_head;
} conversion;

/* `to` is NULL unless the model is being converted. Whatever the result, the description's config needs
 * model_config_free. `config` is config.json, and the caller adds its name to an error. */
pl_status describe_from_json(const json_t *config, const conversion *to, model_description *out, pl_error *error);
pl_status describe_from_gguf(const gguf_file *gguf, const conversion *to, model_description *out, pl_error *error);

/* Reads the settings in a file that holds only the multi-token prediction head of a model with that many tokens. */
pl_status describe_from_mtp_file(const gguf_file *gguf, uint32_t vocab_size, model_description *out, pl_error *error);
