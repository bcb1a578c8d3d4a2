#include "config/rope.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "config/members.h"
#include "config/rope_scaling.h"
#include "config/unread_settings.h"

static const char *const gguf_kinds[] = {[ROPE_PLAIN] = "none", [ROPE_LINEAR] = "linear", [ROPE_YARN] = "yarn"};

static void set_dim(config_reader *r, uint32_t dim, uint32_t head_dim, rope_settings *rope) {
    rope->dim = dim;
    if (!dim || dim % 2 || dim > head_dim)
        config_fail(r, PL_ERR_FORMAT, "%" PRIu32 " of a head's %" PRIu32 " values cannot rotate in pairs", dim,
                    head_dim);
}

/* ---- config.json ---- */

static pl_status read_json_llama3(const json_t *scaling, rope_settings *rope, pl_error *error) {
    float low = 1, high = 4;
    TRY(member_positive(scaling, "low_freq_factor", &low, error));
    TRY(member_positive(scaling, "high_freq_factor", &high, error));
    rope_scale_as_llama3(rope, low, high);
    return PL_OK;
}

static pl_status read_json_yarn(const json_t *scaling, rope_settings *rope, model_description *model, pl_error *error) {
    float gain = 0, mscale = 0, mscale_all = 0;
    bool truncate = true;
    TRY(member_positive(scaling, "attention_factor", &gain, error));
    TRY(member_float(scaling, "mscale", &mscale, error));
    TRY(member_float(scaling, "mscale_all_dim", &mscale_all, error));
    TRY(member_positive(scaling, "beta_fast", &rope->beta_fast, error));
    TRY(member_positive(scaling, "beta_slow", &rope->beta_slow, error));
    TRY(member_bool(scaling, "truncate", &truncate, error));
    if (gain == 0 && mscale != 0 && mscale_all != 0)
        gain = (float)(rope_yarn_gain(rope->factor, mscale) / rope_yarn_gain(rope->factor, mscale_all));
    if (gain != 0) rope->gain = (float)(gain / rope_yarn_gain(rope->factor, 1));
    if (gain == 0) { /* YaRN's authors' name for a gain on top of its own, which transformers passes over */
        TRY(member_positive(scaling, "attn_factor", &rope->gain, error));
        model->has_newly_read_setting |= rope->gain != 1;
    }
    rope->kind = ROPE_YARN;
    if (!truncate || rope->beta_fast != ROPE_SETTINGS_INIT.beta_fast || rope->beta_slow != ROPE_SETTINGS_INIT.beta_slow)
        rope_restate_yarn(rope, truncate);
    return PL_OK;
}

static pl_status read_json_type(const json_t *scaling, const char **type, pl_error *error) {
    *type = NULL;
    TRY(member_text(scaling, "type", type, error));
    TRY(member_text(scaling, "rope_type", type, error));
    if (*type) return PL_OK;
    *type = "default";
    const json_t *factor = json_read_member(scaling, "factor");
    if (!factor || json_number_value(factor) == 1) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "rope scaling has a factor but no rope_type: linear, llama3 or yarn");
}

static pl_status read_json_scaling(const json_t *scaling, rope_settings *rope, model_description *model,
                                   pl_error *error) {
    const char *type;
    TRY(read_json_type(scaling, &type, error));
    if (strcmp(type, "default") == 0) return PL_OK;
    bool linear = strcmp(type, "linear") == 0, yarn = strcmp(type, "yarn") == 0;
    if (!linear && !yarn && strcmp(type, "llama3") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "the rope type %s is not supported; these are: linear, llama3, yarn", type);
    if (!yarn && !json_read_member(scaling, "factor"))
        return error_set(error, PL_ERR_FORMAT, "%s rope scaling needs a factor", type);
    rope->original_context = model->config.trained_context;
    TRY(member_count(scaling, "original_max_position_embeddings", MAX_CONTEXT, &rope->original_context, error));
    rope->factor = (float)model->config.trained_context / (float)rope->original_context;
    TRY(member_positive(scaling, "factor", &rope->factor, error));
    if (!linear) return yarn ? read_json_yarn(scaling, rope, model, error) : read_json_llama3(scaling, rope, error);
    rope->kind = ROPE_LINEAR;
    return PL_OK;
}

/* Older configs keep the base at the top and the rest in rope_scaling. Newer ones keep both in rope_parameters. */
static void read_json(config_reader *r, uint32_t head_dim, const rope_defaults *defaults, rope_settings *rope) {
    const json_t *parameters = json_read_member(r->json, "rope_parameters");
    const json_t *scaling = json_read_member(r->json, "rope_scaling");
    if (defaults->by_layer_type) parameters = json_read_member(parameters, "full_attention");
    if (!scaling || (json_is_object(scaling) && !json_object_size(scaling))) scaling = parameters;
    if (scaling && !json_is_object(scaling))
        config_fail(r, PL_ERR_FORMAT, "rope_scaling or rope_parameters is not an object");
    if (json_object_get(scaling, "full_attention") || json_object_get(scaling, "sliding_attention"))
        config_fail(r, PL_ERR_UNSUPPORTED, "rope_parameters that differ by layer type are not supported");
    refuse_unread_rope_members(r, parameters);
    refuse_unread_rope_members(r, scaling);

    bool may_be_partial = defaults->rotated_share != 0;
    float share = may_be_partial ? defaults->rotated_share : 1;
    const json_t *const places[] = {r->json, parameters, scaling};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        CONFIG_TRY(r, member_positive(places[i], "rope_theta", &rope->base, r->error));
        CONFIG_TRY(r, member_positive(places[i], "partial_rotary_factor", &share, r->error));
    }
    if (share > 1 || (share < 1 && !may_be_partial))
        config_fail(r, PL_ERR_UNSUPPORTED, "a partial_rotary_factor of %g is not supported for %s", share,
                    r->model->family->model_type);
    if (r->status == PL_OK) set_dim(r, (uint32_t)((float)head_dim * share), head_dim, rope);
    CONFIG_TRY(r, read_json_scaling(scaling, rope, r->model, r->error));
}

static float read_json_window_base(config_reader *r, float base) {
    const json_t *own = json_object_get(json_object_get(r->json, "rope_parameters"), "sliding_attention");
    const char *type = "default";
    base = config_positive(r, SETTING("rope_local_base_freq", NULL), base);
    CONFIG_TRY(r, member_positive(own, "rope_theta", &base, r->error));
    CONFIG_TRY(r, read_json_type(own, &type, r->error));
    refuse_unread_rope_members(r, own);
    if (r->status == PL_OK && strcmp(type, "default") != 0)
        config_fail(r, PL_ERR_UNSUPPORTED, "the rope type %s is not supported for sliding attention", type);
    return base;
}

/* ---- GGUF ---- */

static float read_key(config_reader *r, const char *name, float fallback) {
    return config_float(r, SETTING(NULL, name), fallback);
}

/* Ollama and llama.cpp each read only their own key, so a file whose two keys differ has no one meaning. */
static float read_gguf_base(config_reader *r, const char *ollama_name, const char *name, float fallback) {
    float in_ollama = read_key(r, ollama_name, fallback), base = read_key(r, name, in_ollama);
    if (base != in_ollama && config_has(r, SETTING(NULL, ollama_name)))
        config_fail(r, PL_ERR_FORMAT, "%s is %g, but %s is %g", config_gguf_key(r, ollama_name).text, in_ollama,
                    config_gguf_key(r, name).text, base);
    return base;
}

static float read_gguf_window_base(config_reader *r, float fallback) {
    return read_gguf_base(r, "rope.local.freq_base", "rope.freq_base_swa", fallback);
}

static rope_kind read_gguf_kind(config_reader *r) {
    pl_string name = text_from("linear");
    CONFIG_TRY(r, gguf_get_string(r->gguf, config_gguf_key(r, "rope.scaling.type").text, &name, r->error));
    for (size_t kind = 0; kind < COUNT_OF(gguf_kinds); kind++)
        if (text_is(name, gguf_kinds[kind])) return (rope_kind)kind;
    config_fail(r, PL_ERR_UNSUPPORTED, "the rope type %.*s is not supported", (int)MIN(name.length, 64), name.data);
    return ROPE_PLAIN;
}

static void read_gguf_yarn(config_reader *r, rope_settings *rope) {
    rope->original_context = config_count(r, SETTING(NULL, "rope.scaling.original_context_length"), MAX_CONTEXT,
                                          r->model->config.trained_context);
    rope->beta_fast = read_key(r, "rope.scaling.yarn_beta_fast", rope->beta_fast);
    rope->beta_slow = read_key(r, "rope.scaling.yarn_beta_slow", rope->beta_slow);
    float whole_gain = read_key(r, "rope.scaling.yarn_attn_factor", 0);
    if (whole_gain > 0) rope->gain = (float)(whole_gain / rope_yarn_gain(rope->factor, 1));
    config_expect(r, "rope.scaling.yarn_ext_factor", 1);
    config_expect(r, "rope.scaling.yarn_log_multiplier", 0);
}

static void read_gguf_divisors(config_reader *r, rope_settings *rope) {
    const stored_tensor *tensor = tensor_table_find(gguf_tensors(r->gguf), GGUF_ROPE_DIVISORS);
    if (!tensor) return;
    if (tensor->traits != quant_traits_of(QUANT_F32) || tensor->bytes != rope->dim / 2 * sizeof(float))
        config_fail(r, PL_ERR_FORMAT, GGUF_ROPE_DIVISORS " has the wrong type or size");
    rope->has_divisors = true;
    CONFIG_TRY(r, file_read_at(tensor->file, tensor->offset, rope->divisors, tensor->bytes, r->error));
}

static void read_gguf(config_reader *r, uint32_t head_dim, const rope_defaults *defaults, rope_settings *rope) {
    uint32_t dim = head_dim;
    if (defaults->rotated_share != 0) dim = config_count(r, SETTING(NULL, "rope.dimension_count"), MAX_WIDTH, dim);
    config_expect(r, "rope.dimension_count", dim);
    set_dim(r, dim, head_dim, rope);

    rope->base = read_gguf_base(r, "rope.global.freq_base", "rope.freq_base", rope->base);
    r->model->has_newly_read_setting |=
        !config_has(r, SETTING(NULL, "rope.freq_base")) && rope->base != ROPE_SETTINGS_INIT.base;
    if (!defaults->by_layer_type && read_gguf_window_base(r, rope->base) != rope->base)
        config_fail(
            r, PL_ERR_UNSUPPORTED,
            "a rope base for sliding windows (rope.freq_base_swa, rope.local.freq_base) is not supported for %s",
            r->model->family->gguf_name);

    rope->kind = read_gguf_kind(r);
    rope->factor = read_key(r, "rope.scaling.factor", read_key(r, "rope.scale_linear", defaults->gguf_factor));
    if (rope->factor == 0) rope->factor = 1;
    rope->gain = read_key(r, "rope.scaling.attn_factor", rope->gain);
    if (rope->kind == ROPE_YARN)
        read_gguf_yarn(r, rope);
    else /* converters leave these in a file that has no use for them */
        config_accept(r, "rope.scaling.original_context_length rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow "
                         "rope.scaling.yarn_attn_factor rope.scaling.yarn_ext_factor rope.scaling.yarn_log_multiplier");
    read_gguf_divisors(r, rope);
}

static void write_gguf(config_reader *r, const rope_settings *rope) {
    config_put_count(r, "rope.dimension_count", rope->dim);
    config_put_float(r, "rope.freq_base", rope->base);
    if (rope->gain != 1) config_put_float(r, "rope.scaling.attn_factor", rope->gain);
    if (rope->has_divisors) {
        r->model->rope_divisor_count = rope->dim / 2;
        memcpy(r->model->rope_divisors, rope->divisors, sizeof rope->divisors);
        if (!r->model->family->gguf_has_divisors) r->model->gguf_lacks = "rope scaling";
    }
    if (rope->kind == ROPE_PLAIN) return;
    config_put_text(r, "rope.scaling.type", gguf_kinds[rope->kind]);
    config_put_float(r, "rope.scaling.factor", rope->factor);
    if (rope->kind == ROPE_YARN) config_put_count(r, "rope.scaling.original_context_length", rope->original_context);
}

/* ---- Tables ---- */

static const rope_table *add_table(config_reader *r, rope_settings *rope, float gain) {
    model_config *config = &r->model->config;
    if (config->rope_count == MAX_ROPES) config_fail(r, PL_ERR_UNSUPPORTED, "the model has too many kinds of rope");
    if (r->status != PL_OK) return NULL;
    if (gain != 0) rope->gain *= gain;
    rope_table *table = &config->ropes[config->rope_count++];
    if (rope_make_table(rope, config->trained_context, table)) return table;
    config_fail(r, PL_ERR_FORMAT, "the rope base or scaling is out of range");
    return NULL;
}

const rope_table *read_rope(config_reader *r, uint32_t head_dim, rope_defaults defaults) {
    rope_settings rope = ROPE_SETTINGS_INIT;
    if (defaults.base != 0) rope.base = defaults.base;
    (r->json ? read_json : read_gguf)(r, head_dim, &defaults, &rope);
    if (r->status != PL_OK) return NULL;
    write_gguf(r, &rope);
    if (rope.kind == ROPE_YARN) { /* turning YaRN on often leaves the old length in the config */
        model_config *config = &r->model->config;
        double stretched = fmin((double)rope.original_context * rope.factor, MAX_CONTEXT);
        if (stretched > config->trained_context) config->trained_context = (uint32_t)stretched;
    }
    return add_table(r, &rope, defaults.gain);
}

const rope_table *read_window_rope(config_reader *r, uint32_t head_dim, float gain) {
    rope_settings rope = ROPE_SETTINGS_INIT;
    rope.dim = head_dim;
    rope.base = (r->json ? read_json_window_base : read_gguf_window_base)(r, rope.base);
    config_put_float(r, "rope.freq_base_swa", rope.base);
    return add_table(r, &rope, gain);
}
