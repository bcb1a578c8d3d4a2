#include "loader/spec.h"

#include <inttypes.h>
#include <math.h>

void spec_start(model_spec *spec, const architecture *arch) {
    *spec = (model_spec){
        .arch = arch,
        .config = {.architecture = arch->name,
                   .norm = arch->norm,
                   .ffn = arch->ffn,
                   .rope_gain = 1,
                   .gates_attention = arch->gates_attention},
        .rope = ROPE_SETTINGS_INIT,
        .window_rope_base = ROPE_SETTINGS_INIT.base,
        .biases = arch->biases,
    };
    if (arch->defaults.rope_base != 0) spec->rope.base = arch->defaults.rope_base;
}

pl_status spec_settle_heads(model_config *config, pl_error *error) {
    if (!config->kv_heads) config->kv_heads = config->heads;
    if (!config->head_dim) config->head_dim = config->width / config->heads;
    if (config->heads % config->kv_heads)
        return error_set(error, PL_ERR_FORMAT, "%" PRIu32 " heads cannot share %" PRIu32 " key-value heads evenly",
                         config->heads, config->kv_heads);
    if (!config->head_dim || config->head_dim % 2 || config->head_dim > CONFIG_MAX_HEAD_DIM)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a head size of %" PRIu32 " is not supported; it must be even and at most %d",
                         config->head_dim, CONFIG_MAX_HEAD_DIM);
    return PL_OK;
}

pl_status spec_set_rope_dim(model_config *config, uint32_t dim, pl_error *error) {
    config->rope_dim = dim;
    if (dim && dim % 2 == 0 && dim <= config->head_dim) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "%" PRIu32 " of a head's %" PRIu32 " values cannot rotate in pairs", dim,
                     config->head_dim);
}

static pl_status check_experts(const model_config *config, pl_error *error) {
    const expert_config *experts = &config->experts;
    if (experts->used > experts->count)
        return error_set(error, PL_ERR_FORMAT, "a token cannot use %" PRIu32 " of %" PRIu32 " experts", experts->used,
                         experts->count);
    if (config->width % CONFIG_WIDTH_UNIT == 0 && experts->width % CONFIG_WIDTH_UNIT == 0 &&
        config->ffn_width % CONFIG_WIDTH_UNIT == 0)
        return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED,
                     "a mixture of experts whose widths are not multiples of %d is not supported", CONFIG_WIDTH_UNIT);
}

static pl_status check_delta(const model_config *config, pl_error *error) {
    const delta_config *delta = &config->delta;
    if (delta->value_heads % delta->key_heads)
        return error_set(error, PL_ERR_FORMAT, "%" PRIu32 " value heads cannot share %" PRIu32 " key heads evenly",
                         delta->value_heads, delta->key_heads);
    if (delta->head_dim % CONFIG_WIDTH_UNIT)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a linear attention head of %" PRIu32 " is not supported; it must be a multiple of %d",
                         delta->head_dim, CONFIG_WIDTH_UNIT);
    uint32_t recurrent = 0;
    for (uint32_t layer = 0; layer < config->layers; layer++) recurrent += config->recurrent[layer];
    if (recurrent && recurrent < config->layers) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "a hybrid model must have layers of both full and linear attention");
}

/* Backends scale scores by the head's size. Any other scale rides on the rotation, which multiplies queries and keys.
 */
static float rope_gain_for_scale(const model_spec *spec) {
    if (!spec->arch->scales_queries) return 1;
    return sqrtf(spec->attention_scale / scale_for_queries(spec->config.head_dim));
}

static pl_status apply_ropes(model_spec *spec, pl_error *error) {
    model_config *config = &spec->config;
    rope_settings rope = spec->rope;
    rope.gain *= rope_gain_for_scale(spec);
    TRY(rope_apply(&rope, config, config->rope_frequency, &config->rope_gain, error));
    config->windows_rotate_apart = spec->arch->window == WINDOW_PERIODIC;
    if (!config->windows_rotate_apart) return PL_OK;
    rope = ROPE_SETTINGS_INIT;
    rope.base = spec->window_rope_base;
    rope.gain = rope_gain_for_scale(spec);
    return rope_apply(&rope, config, config->window_rope_frequency, &config->window_rope_gain, error);
}

pl_status spec_finish(model_spec *spec, pl_error *error) {
    model_config *config = &spec->config;
    if (!(config->norm_epsilon > 0 && config->norm_epsilon < 1))
        return error_set(error, PL_ERR_FORMAT, "the norm's epsilon is missing or out of range");
    if (spec_has(spec, ROLE_ROUTER)) TRY(check_experts(config, error));
    if (spec_has(spec, ROLE_DELTA_QKV)) TRY(check_delta(config, error));
    if (spec->arch->scales_embedding) config->embedding_gain = sqrtf((float)config->width);
    if (!architecture_rotates(spec->arch)) return PL_OK;
    if (spec->rope.kind == ROPE_YARN) { /* turning YaRN on often leaves the old length in the config */
        double stretched = fmin((double)spec->rope.original_context * spec->rope.factor, SPEC_MAX_CONTEXT);
        if (stretched > config->trained_context) config->trained_context = (uint32_t)stretched;
    }
    return apply_ropes(spec, error);
}
