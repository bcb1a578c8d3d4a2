/* The ARCHITECTURE.* keys of a GGUF file: what their reader and their writer share. Private to src/loader. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "loader/spec.h"

typedef struct {
    char text[96];
} gguf_key;

static inline gguf_key key_of(const model_spec *spec, const char *name) {
    gguf_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", spec->arch->name, name);
    return key;
}

#define DRAFT_LAYERS_KEY "nextn_predict_layers"
#define PATTERN_KEY "attention.sliding_window_pattern"
#define RECURRENT_KEY "attention.recurrent_layers"
#define KV_HEADS_KEY "attention.head_count_kv"
#define AT(member) offsetof(model_config, member)

/* A size belongs to the architectures that have all the roles in `with` and none in `without`. */
typedef struct {
    const char *name;
    size_t offset;
    uint32_t max;
    bool required;
    role_set with, without;
} size_key;

static const size_key sizes[] = {
    {"block_count", AT(layers), CONFIG_MAX_LAYERS, .required = true},
    {"context_length", AT(trained_context), SPEC_MAX_CONTEXT, .required = true},
    {"embedding_length", AT(width), SPEC_MAX_WIDTH, .required = true},
    {"feed_forward_length", AT(ffn_width), SPEC_MAX_WIDTH, true, .without = ROLE(ROUTER)},
    {"attention.head_count", AT(heads), SPEC_MAX_HEADS, .required = true},
    {KV_HEADS_KEY, AT(kv_heads), SPEC_MAX_HEADS, .required = false},
    {"attention.key_length", AT(head_dim), SPEC_MAX_WIDTH, .required = false},
    {"expert_count", AT(experts.count), SPEC_MAX_EXPERTS, true, .with = ROLE(ROUTER)},
    {"expert_used_count", AT(experts.used), SPEC_MAX_EXPERTS, true, .with = ROLE(ROUTER)},
    {"expert_feed_forward_length", AT(experts.width), SPEC_MAX_WIDTH, true, .with = ROLE(ROUTER)},
    {"expert_shared_feed_forward_length", AT(ffn_width), SPEC_MAX_WIDTH, true, .with = ROLE(SHARED_ROUTER)},
    {"ssm.group_count", AT(delta.key_heads), SPEC_MAX_HEADS, true, .with = ROLES_DELTA},
    {"ssm.time_step_rank", AT(delta.value_heads), SPEC_MAX_HEADS, true, .with = ROLES_DELTA},
    {"ssm.state_size", AT(delta.head_dim), CONFIG_MAX_HEAD_DIM, true, .with = ROLES_DELTA},
    {"ssm.conv_kernel", AT(delta.taps), CONFIG_MAX_TAPS, true, .with = ROLES_DELTA},
};
#undef AT

static inline bool has_size(const model_spec *spec, const size_key *size) {
    return (spec->arch->roles & (size->with | size->without)) == size->with;
}

/* llama.cpp reads no key for Gemma's scale: it knows the one model that differs by its depth. */
static inline float implied_attention_scale(const model_config *config) {
    uint32_t scalar = config->layers == 62 ? config->width / config->heads : config->head_dim;
    return scale_for_queries(scalar);
}

static const char *const rope_kinds[] = {[ROPE_PLAIN] = "none", [ROPE_LINEAR] = "linear", [ROPE_YARN] = "yarn"};

static inline const char *epsilon_key(const model_spec *spec) {
    return spec->config.norm == NORM_RMS ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
}
