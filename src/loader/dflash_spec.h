/* What a DFlash head's metadata says. Private to src/loader. */
#pragma once

#include "loader/head.h"
#include "loader/spec.h"

typedef struct {
    architecture arch; /* spec.arch points here */
    model_spec spec;
    head_config head;
} head_spec;

/* Each refuses a head that does not fit `target`. The caller adds the name of config.json to an error. */
pl_status dflash_spec_from_json(const json_t *json, const model_config *target, head_spec *out, pl_error *error);
pl_status dflash_spec_from_gguf(const gguf_file *gguf, const model_config *target, head_spec *out, pl_error *error);
