/* All that a model's metadata says about its computation. Private to src/loader. */
#pragma once

#include <math.h>

#include "base/json.h"
#include "format/gguf.h"
#include "loader/architecture.h"
#include "loader/rope.h"

#define GGUF_ROPE_DIVISORS "rope_freqs.weight"
#define SPEC_IS_A_HEAD "this is a DFlash head, not a model; give it with --dflash, beside the model it was made for"

enum {
    SPEC_MAX_WIDTH = 1 << 20,
    SPEC_MAX_HEADS = 1 << 12,
    SPEC_MAX_EXPERTS = 1 << 10,
    SPEC_MAX_VOCAB = 1 << 24,
    SPEC_MAX_CONTEXT = 1 << 25,
};

typedef struct {
    const architecture *arch;
    model_config config;
    rope_settings rope;
    float window_rope_base; /* with WINDOW_PERIODIC */
    float attention_scale;  /* of the scores, with scales_queries */
    uint32_t draft_layers;  /* that follow the model's own in a GGUF file */
    role_set biases, optional_biases;
    bool tied;                   /* the head may be the token embedding */
    bool has_newly_read_setting; /* see source_has_newly_read_setting */
} model_spec;

/* `config` is config.json. The caller adds the file's name to an error. */
pl_status spec_from_json(const json_t *config, model_spec *out, pl_error *error);

pl_status spec_from_gguf(const gguf_file *gguf, model_spec *out, pl_error *error);

/* As spec_from_gguf, for a spec that spec_start has given its architecture. */
pl_status spec_read_gguf_layers(const gguf_file *gguf, model_spec *out, pl_error *error);

/* Puts the keys that spec_from_gguf reads. The divisors are a tensor, which is left to the caller. */
void spec_to_gguf(const model_spec *spec, gguf_writer *writer);

/* Amends the keys copied from a file with draft layers, for one without. */
void spec_drop_draft_layers(const model_spec *spec, gguf_writer *writer);

/* Declares a tensor, or a fused one for its first part. */
void spec_declare_tensor(const model_spec *spec, tensor_id id, const quant_traits *traits, gguf_writer *writer);

/* What keeps a GGUF file from holding this model, or NULL. */
const char *spec_gguf_lacks(const model_spec *spec);

/* What llama.cpp would ignore in that file, or NULL. */
const char *spec_llama_cpp_ignores(const model_spec *spec);

/* ---- For the two readers ---- */

void spec_start(model_spec *spec, const architecture *arch);

/* Derives kv_heads and head_dim where they are 0, and checks them. */
pl_status spec_settle_heads(model_config *config, pl_error *error);

pl_status spec_set_rope_dim(model_config *config, uint32_t dim, pl_error *error);

static inline bool spec_has(const model_spec *spec, tensor_role role) {
    return role_in(spec->arch->roles, role);
}

/* Layers with full attention end their period. */
static inline bool ends_period(uint32_t layer, uint32_t period) {
    return (layer + 1) % period == 0;
}

static inline float scale_for_queries(double scalar) {
    return (float)(1 / sqrt(scalar));
}

pl_status spec_finish(model_spec *spec, pl_error *error);
