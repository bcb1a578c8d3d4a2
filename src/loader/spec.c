#include "loader/spec.h"

#include <inttypes.h>
#include <math.h>

void spec_start(model_spec *spec, const architecture *arch) {
    *spec = (model_spec){
        .arch = arch,
        .config = {.architecture = arch->name, .norm = arch->norm, .ffn = arch->ffn, .rope_gain = 1},
        .rope = ROPE_SETTINGS_INIT,
        .biases = arch->biases,
    };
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

pl_status spec_finish(model_spec *spec, pl_error *error) {
    model_config *config = &spec->config;
    if (!(config->norm_epsilon > 0 && config->norm_epsilon < 1))
        return error_set(error, PL_ERR_FORMAT, "the norm's epsilon is missing or out of range");
    if (!architecture_rotates(spec->arch)) return PL_OK;
    if (spec->rope.kind == ROPE_YARN) { /* turning YaRN on often leaves the old length in the config */
        double stretched = fmin((double)spec->rope.original_context * spec->rope.factor, SPEC_MAX_CONTEXT);
        if (stretched > config->trained_context) config->trained_context = (uint32_t)stretched;
    }
    return rope_apply(&spec->rope, config, error);
}
