/* Describes a draft head that has a config of its own, which is every kind but MTP. */
#pragma once

#include "models/head_config.h"

/* Each refuses a head that does not fit `target`. The caller adds the name of config.json to an error. */
pl_status head_describe_json(const json_t *config, const tensor_table *tensors, const model_config *target,
                             head_description *out, pl_error *error);
pl_status head_describe_gguf(const gguf_file *gguf, const model_config *target, head_description *out, pl_error *error);
