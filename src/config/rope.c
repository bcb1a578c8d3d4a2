#include "config/rope.h"

#include <float.h>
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

static bool has_usual_betas(const rope_settings *rope) {
    return rope->beta_fast == ROPE_SETTINGS_INIT.beta_fast && rope->beta_slow == ROPE_SETTINGS_INIT.beta_slow;
}

static pl_status read_json_yarn(const json_t *scaling, const rope_defaults *defaults, rope_settings *rope,
                                model_description *model, pl_error *error) {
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
    if (rope->log_multiplier != 0)
        rope->gain = gain != 0 ? gain : (float)(rope->gain * rope_yarn_gain(rope->factor, 1));
    rope->kind = ROPE_YARN;
    rope->untruncated = !truncate;
    bool keys_hold_betas = defaults->gguf_has_yarn_keys || defaults->yarn_scales_scores;
    if (!(truncate || defaults->untruncated_yarn) || !(has_usual_betas(rope) || keys_hold_betas))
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

static pl_status read_json_scaling(const json_t *scaling, const rope_defaults *defaults, rope_settings *rope,
                                   model_description *model, pl_error *error) {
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
    float mscale_all = 0;
    if (defaults->yarn_scales_scores) TRY(member_float(scaling, "mscale_all_dim", &mscale_all, error));
    rope->log_multiplier = (float)(0.1 * mscale_all);
    if (!linear)
        return yarn ? read_json_yarn(scaling, defaults, rope, model, error) : read_json_llama3(scaling, rope, error);
    rope->kind = ROPE_LINEAR;
    return PL_OK;
}

static void read_json_divisors(config_reader *r, const json_t *scaling, const char *name, uint32_t count, float *out) {
    const json_t *list = json_object_get(scaling, name);
    bool is_valid = json_array_size(list) == count;
    for (uint32_t i = 0; is_valid && i < count; i++) {
        double value = json_number_value(json_array_get(list, i));
        is_valid = value > 0 && value <= FLT_MAX;
        if (is_valid) out[i] = (float)value;
    }
    if (!is_valid) config_fail(r, PL_ERR_FORMAT, "%s must be a list of %" PRIu32 " numbers above 0", name, count);
}

/* The first Phi-3 models call it su or yarn. */
static bool is_longrope(config_reader *r, const json_t *scaling) {
    const char *type = "default";
    CONFIG_TRY(r, read_json_type(scaling, &type, r->error));
    return r->status == PL_OK &&
           (strcmp(type, "longrope") == 0 || strcmp(type, "su") == 0 || strcmp(type, "yarn") == 0);
}

static void read_json_longrope(config_reader *r, const json_t *scaling, uint32_t usual_context, rope_settings *rope) {
    const char *const original = "original_max_position_embeddings";
    CONFIG_TRY(r, member_count(scaling, original, MAX_CONTEXT, &usual_context, r->error));
    rope->original_context = config_count(r, SETTING(original, NULL), MAX_CONTEXT, usual_context);
    float factor = (float)r->model->config.trained_context / (float)rope->original_context;
    CONFIG_TRY(r, member_positive(scaling, "factor", &factor, r->error));
    rope->gain = (float)rope_long_gain(factor, rope->original_context);
    CONFIG_TRY(r, member_positive(scaling, "attention_factor", &rope->gain, r->error));
    read_json_divisors(r, scaling, "long_factor", rope->dim / 2, rope->divisors);
    read_json_divisors(r, scaling, "short_factor", rope->dim / 2, rope->short_divisors);
    rope->has_divisors = rope->has_short_divisors = true;
}

static void set_share(config_reader *r, float share, uint32_t head_dim, const rope_defaults *defaults,
                      rope_settings *rope) {
    if (share > 1 || (share < 1 && defaults->rotated_share == 0))
        config_fail(r, PL_ERR_UNSUPPORTED, "a partial_rotary_factor of %g is not supported for %s", share,
                    r->model->family->model_type);
    if (r->status == PL_OK) set_dim(r, (uint32_t)((float)head_dim * share), head_dim, rope);
}

static const json_t *scaling_or(const config_reader *r, const json_t *parameters) {
    const json_t *scaling = json_read_member(r->json, "rope_scaling");
    return !scaling || (json_is_object(scaling) && !json_object_size(scaling)) ? parameters : scaling;
}

const json_t *rope_scaling_in_json(const config_reader *r) {
    return scaling_or(r, json_read_member(r->json, "rope_parameters"));
}

/* Older configs keep the base at the top and the rest in rope_scaling. Newer ones keep both in rope_parameters. */
static void read_json(config_reader *r, uint32_t head_dim, const rope_defaults *defaults, rope_settings *rope) {
    const json_t *parameters = json_read_member(r->json, "rope_parameters");
    if (defaults->by_layer_type) parameters = json_read_member(parameters, "full_attention");
    const json_t *scaling = scaling_or(r, parameters);
    if (scaling && !json_is_object(scaling))
        config_fail(r, PL_ERR_FORMAT, "rope_scaling or rope_parameters is not an object");
    if (json_object_get(scaling, "full_attention") || json_object_get(scaling, "sliding_attention"))
        config_fail(r, PL_ERR_UNSUPPORTED, "rope_parameters that differ by layer type are not supported");
    bool has_longrope = defaults->longrope_context && is_longrope(r, scaling);
    if (has_longrope) config_accept(r, "long_factor short_factor");

    float share = defaults->rotated_share != 0 ? defaults->rotated_share : 1;
    const json_t *const places[] = {r->json, parameters, scaling};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        CONFIG_TRY(r, member_positive(places[i], "rope_theta", &rope->base, r->error));
        CONFIG_TRY(r, member_positive(places[i], "partial_rotary_factor", &share, r->error));
    }
    set_share(r, share, head_dim, defaults, rope);
    if (!has_longrope)
        CONFIG_TRY(r, read_json_scaling(scaling, defaults, rope, r->model, r->error));
    else if (r->status == PL_OK)
        read_json_longrope(r, scaling, defaults->longrope_context, rope);
    refuse_unread_rope_members(r, parameters);
    refuse_unread_rope_members(r, scaling);
}

static void read_json_window(config_reader *r, uint32_t head_dim, const rope_defaults *defaults, rope_settings *rope) {
    const json_t *own = json_object_get(json_object_get(r->json, "rope_parameters"), "sliding_attention");
    const char *type = "default";
    CONFIG_TRY(r, read_json_type(own, &type, r->error));
    refuse_unread_rope_members(r, own);
    if (r->status == PL_OK && strcmp(type, "default") != 0)
        config_fail(r, PL_ERR_UNSUPPORTED, "the rope type %s is not supported for sliding attention", type);

    /* The share at the top of the config applies to both ropes, but the base there is that of full attention. */
    rope->base = config_positive(r, SETTING("rope_local_base_freq", NULL), rope->base);
    float share = defaults->rotated_share == 0
                      ? 1
                      : config_positive(r, SETTING("partial_rotary_factor", NULL), defaults->rotated_share);
    CONFIG_TRY(r, member_positive(own, "rope_theta", &rope->base, r->error));
    CONFIG_TRY(r, member_positive(own, "partial_rotary_factor", &share, r->error));
    set_share(r, share, head_dim, defaults, rope);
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

/* Ollama copies the type from config.json, or writes an empty one. LongRoPE shows in its tensors. */
static rope_kind read_gguf_kind(config_reader *r, const char *key, const rope_defaults *defaults) {
    pl_string name = text_from("");
    CONFIG_TRY(r, gguf_get_string(r->gguf, config_gguf_key(r, key).text, &name, r->error));
    if (!name.length) return defaults->untruncated_yarn ? ROPE_YARN : ROPE_LINEAR;
    if (text_is(name, "default") || (defaults->longrope_context && text_is(name, "longrope"))) return ROPE_PLAIN;
    for (size_t kind = 0; kind < COUNT_OF(gguf_kinds); kind++)
        if (text_is(name, gguf_kinds[kind])) return (rope_kind)kind;
    config_fail(r, PL_ERR_UNSUPPORTED, "the rope type %.*s is not supported", (int)MIN(name.length, 64), name.data);
    return ROPE_PLAIN;
}

static uint32_t read_gguf_original_context(config_reader *r) {
    return config_count(r, SETTING(NULL, "rope.scaling.original_context_length"), MAX_CONTEXT,
                        r->model->config.trained_context);
}

/* Ollama has its own names for some keys, and writes 0 for a number that config.json leaves out. */
static float read_yarn_key(config_reader *r, const char *name, const char *ollama_name, float fallback) {
    float value = read_key(r, name, read_key(r, ollama_name, 0));
    return value != 0 ? value : fallback;
}

static void read_gguf_yarn(config_reader *r, const rope_defaults *defaults, rope_settings *rope) {
    rope->original_context = read_gguf_original_context(r);
    if (defaults->untruncated_yarn)
        rope->untruncated = !config_bool(r, SETTING(NULL, "rope.scaling.yarn_truncate"), false);
    rope->beta_fast = read_yarn_key(r, "rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast", rope->beta_fast);
    rope->beta_slow = read_yarn_key(r, "rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow", rope->beta_slow);
    config_expect(r, "rope.scaling.yarn_ext_factor", 1);
    config_expect(r, "rope.scaling.extrapolation_factor", 1);

    double whole_gain = read_key(r, "rope.scaling.yarn_attn_factor", 0);
    if (whole_gain == 0 && defaults->gguf_gain_is_whole) whole_gain = read_key(r, "rope.scaling.attn_factor", 0);
    if (rope->log_multiplier != 0) {
        if (whole_gain > 0) rope->gain = (float)whole_gain;
        return;
    }
    if (!defaults->gguf_has_yarn_keys) config_expect(r, "rope.scaling.yarn_log_multiplier", 0);
    float mscale = read_key(r, "rope.scaling.mscale", 1);
    float mscale_all = read_yarn_key(r, "rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim", 0);
    if (whole_gain == 0 && mscale != 0 && mscale_all != 0)
        whole_gain = rope->gain * rope_yarn_gain(rope->factor, mscale) / rope_yarn_gain(rope->factor, mscale_all);
    if (whole_gain > 0) rope->gain = (float)(whole_gain / rope_yarn_gain(rope->factor, 1));
}

/* False if the file does not have the tensor. */
static bool read_gguf_divisors(config_reader *r, divisor_kind kind, uint32_t count, float *out) {
    const stored_tensor *tensor = tensor_table_find(gguf_tensors(r->gguf), divisors_name(kind));
    if (!tensor) return false;
    if (tensor->traits != quant_traits_of(QUANT_F32) || tensor->bytes != count * sizeof(float))
        config_fail(r, PL_ERR_FORMAT, "%s has the wrong type or size", tensor->name);
    CONFIG_TRY(r, file_read_at(tensor->file, tensor->offset, out, tensor->bytes, r->error));
    return true;
}

static void read_gguf_longrope(config_reader *r, rope_settings *rope) {
    rope->original_context = read_gguf_original_context(r);
    rope->has_divisors = read_gguf_divisors(r, DIVISORS_LONG, rope->dim / 2, rope->divisors);
    rope->has_short_divisors = read_gguf_divisors(r, DIVISORS_SHORT, rope->dim / 2, rope->short_divisors);
    if (rope->has_divisors != rope->has_short_divisors)
        config_fail(r, PL_ERR_FORMAT, "tensor %s is missing",
                    divisors_name(rope->has_divisors ? DIVISORS_SHORT : DIVISORS_LONG));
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

    rope->kind = read_gguf_kind(r, "rope.scaling.type", defaults);
    rope->factor = read_key(r, "rope.scaling.factor", read_key(r, "rope.scale_linear", defaults->gguf_factor));
    if (rope->factor == 0) rope->factor = 1;
    rope->gain = read_key(r, "rope.scaling.attn_factor", rope->gain);
    if (defaults->yarn_scales_scores && rope->kind != ROPE_PLAIN)
        rope->log_multiplier = read_key(r, "rope.scaling.yarn_log_multiplier", 0);
    if (rope->kind == ROPE_YARN)
        read_gguf_yarn(r, defaults, rope);
    else /* converters leave these in a file that has no use for them */
        config_accept(r, "rope.scaling.original_context_length rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow "
                         "rope.scaling.yarn_attn_factor rope.scaling.yarn_ext_factor rope.scaling.yarn_log_multiplier "
                         "rope.scaling.beta_fast rope.scaling.beta_slow");
    if (defaults->longrope_context)
        read_gguf_longrope(r, rope);
    else
        rope->has_divisors = read_gguf_divisors(r, DIVISORS_USUAL, rope->dim / 2, rope->divisors);
}

/* The keys under rope.swa are Ollama's. */
static void read_gguf_window(config_reader *r, uint32_t head_dim, const rope_defaults *defaults, rope_settings *rope) {
    uint32_t dim = head_dim;
    if (defaults->rotated_share != 0) {
        dim = config_count(r, SETTING(NULL, "rope.swa.dimension_count"), MAX_WIDTH, dim);
        dim = config_count(r, SETTING(NULL, "rope.dimension_count_swa"), MAX_WIDTH, dim);
    }
    config_expect(r, "rope.dimension_count_swa", dim);
    config_expect(r, "rope.swa.dimension_count", dim);
    set_dim(r, dim, head_dim, rope);
    rope->base = read_gguf_window_base(r, read_key(r, "rope.swa.freq_base", rope->base));
    if (read_gguf_kind(r, "rope.swa.scaling.type", defaults) == ROPE_YARN)
        config_fail(r, PL_ERR_UNSUPPORTED, "the rope type yarn is not supported for sliding attention");
    config_expect(r, "rope.swa.scaling.factor", 1);
}

static void write_divisors(config_reader *r, divisor_kind kind, const float *divisors, uint32_t count) {
    r->model->rope_divisors[kind].count = count;
    memcpy(r->model->rope_divisors[kind].values, divisors, count * sizeof *divisors);
}

static void write_gguf(config_reader *r, const rope_settings *rope) {
    config_put_count(r, "rope.dimension_count", rope->dim);
    config_put_float(r, "rope.freq_base", rope->base);
    if (rope->gain != 1) config_put_float(r, "rope.scaling.attn_factor", rope->gain);
    if (rope->has_short_divisors) {
        config_put_count(r, "rope.scaling.original_context_length", rope->original_context);
        write_divisors(r, DIVISORS_LONG, rope->divisors, rope->dim / 2);
        write_divisors(r, DIVISORS_SHORT, rope->short_divisors, rope->dim / 2);
    } else if (rope->has_divisors) {
        write_divisors(r, DIVISORS_USUAL, rope->divisors, rope->dim / 2);
        if (!r->model->family->gguf_has_divisors) r->model->gguf_lacks = "rope scaling";
    }
    if (rope->kind == ROPE_PLAIN) return;
    config_put_text(r, "rope.scaling.type", gguf_kinds[rope->kind]);
    config_put_float(r, "rope.scaling.factor", rope->factor);
    if (rope->log_multiplier != 0) config_put_float(r, "rope.scaling.yarn_log_multiplier", rope->log_multiplier);
    if (rope->kind != ROPE_YARN) return;
    config_put_count(r, "rope.scaling.original_context_length", rope->original_context);
    if (has_usual_betas(rope)) return;
    config_put_float(r, "rope.scaling.yarn_beta_fast", rope->beta_fast);
    config_put_float(r, "rope.scaling.yarn_beta_slow", rope->beta_slow);
}

void write_rope_sections(config_reader *r, const rope_table *rope) {
    if (!rope) return;
    int32_t pairs = (int32_t)rope->dim / 2, sections[] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    config_put_array(r, "rope.dimension_sections", GGUF_I32, sections, COUNT_OF(sections));
}

/* llama.cpp takes the usual betas, and an mscale that equals mscale_all_dim. */
static void note_limits_of_deepseek_form(config_reader *r, const rope_settings *rope) {
    if (rope->kind != ROPE_YARN) return;
    if (!has_usual_betas(rope)) r->model->llama_cpp_ignores = "beta_fast and beta_slow";
    if (rope->log_multiplier == 0 || rope->gain != 1) r->model->llama_cpp_ignores = "mscale";
}

/* ---- Proportional rope: the whole head's frequencies, of which only the fastest share rotate ---- */

/* False if config.json asks for another type. GGUF holds this one as divisors, and needs no reader of its own. */
static bool read_json_proportional(config_reader *r, uint32_t head_dim, float usual_share, rope_settings *rope) {
    const json_t *by_type = json_read_member(r->json, "rope_parameters");
    const json_t *own = json_read_member(by_type, "full_attention");
    const char *type = "proportional";
    if (by_type) CONFIG_TRY(r, read_json_type(own, &type, r->error));
    if (r->status != PL_OK || strcmp(type, "proportional") != 0) return false;
    if (json_read_member(r->json, "rope_scaling"))
        config_fail(r, PL_ERR_UNSUPPORTED, "rope_scaling is not supported beside a proportional rope");
    refuse_unread_rope_members(r, own);
    float share = by_type ? 1 : usual_share;
    CONFIG_TRY(r, member_positive(own, "rope_theta", &rope->base, r->error));
    CONFIG_TRY(r, member_positive(own, "partial_rotary_factor", &share, r->error));
    CONFIG_TRY(r, member_positive(own, "factor", &rope->factor, r->error));
    if (share > 1) config_fail(r, PL_ERR_FORMAT, "partial_rotary_factor must be at most 1");
    set_dim(r, head_dim, head_dim, rope);
    if (r->status == PL_OK) rope_scale_as_proportional(rope, share);
    return true;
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
    if (!r->json || defaults.proportional_share == 0 ||
        !read_json_proportional(r, head_dim, defaults.proportional_share, &rope))
        (r->json ? read_json : read_gguf)(r, head_dim, &defaults, &rope);
    if (r->status != PL_OK) return NULL;
    write_gguf(r, &rope);
    if (rope.kind == ROPE_YARN && defaults.untruncated_yarn) {
        config_put_bool(r, "rope.scaling.yarn_truncate", !rope.untruncated);
        if (rope.untruncated) r->model->llama_cpp_ignores = "truncate in its rope scaling";
    }
    if (defaults.yarn_scales_scores) note_limits_of_deepseek_form(r, &rope);
    if (rope.kind == ROPE_YARN) { /* turning YaRN on often leaves the old length in the config */
        model_config *config = &r->model->config;
        double stretched = fmin((double)rope.original_context * rope.factor, MAX_CONTEXT);
        if (stretched > config->trained_context) config->trained_context = (uint32_t)stretched;
    }
    return add_table(r, &rope, defaults.gain);
}

const rope_table *read_window_rope(config_reader *r, uint32_t head_dim, rope_defaults defaults) {
    rope_settings rope = ROPE_SETTINGS_INIT;
    if (defaults.base != 0) rope.base = defaults.base;
    (r->json ? read_json_window : read_gguf_window)(r, head_dim, &defaults, &rope);
    config_put_float(r, "rope.freq_base_swa", rope.base);
    if (defaults.rotated_share != 0) config_put_count(r, "rope.dimension_count_swa", rope.dim);
    return add_table(r, &rope, defaults.gain);
}
