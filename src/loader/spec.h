/* All that a model's metadata says about its computation. Private to src/loader. */
#pragma once

#include "base/json.h"
#include "format/gguf.h"
#include "loader/architecture.h"
#include "loader/rope.h"

#define GGUF_ROPE_DIVISORS "rope_freqs.weight"

enum {
    SPEC_MAX_WIDTH = 1 << 20,
    SPEC_MAX_HEADS = 1 << 12,
    SPEC_MAX_VOCAB = 1 << 24,
    SPEC_MAX_CONTEXT = 1 << 25,
};

typedef struct {
    const architecture *arch;
    model_config config;
    rope_settings rope;
    role_set biases, optional_biases;
    bool tied; /* the head may be the token embedding */
} model_spec;

/* `config` is config.json. The caller adds the file's name to an error. */
pl_status spec_from_json(const json_t *config, model_spec *out, pl_error *error);

pl_status spec_from_gguf(const gguf_file *gguf, model_spec *out, pl_error *error);

/* Puts the keys that spec_from_gguf reads. The divisors are a tensor, which is left to the caller. */
void spec_to_gguf(const model_spec *spec, gguf_writer *writer);

/* ---- For the two readers ---- */

void spec_start(model_spec *spec, const architecture *arch);

/* Derives kv_heads and head_dim where they are 0, and checks them. */
pl_status spec_settle_heads(model_config *config, pl_error *error);

pl_status spec_finish(model_spec *spec, pl_error *error);
