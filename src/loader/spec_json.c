/* Reads config.json as transformers does. */
#include <string.h>

#include "base/mem.h"
#include "base/os.h"
#include "base/text.h"
#include "loader/members.h"
#include "loader/unread_settings.h"

static pl_status required_count(const json_t *json, const char *key, uint32_t max, uint32_t *out, pl_error *error) {
    TRY(member_count(json, key, max, out, error));
    return *out ? PL_OK : error_set(error, PL_ERR_FORMAT, "%s is missing", key);
}

static pl_status read_sizes(const json_t *json, model_spec *spec, pl_error *error) {
    const architecture *arch = spec->arch;
    const folder_names *names = arch->folder;
    model_config *config = &spec->config;
    config->trained_context = arch->defaults.context;
    config->vocab_size = arch->defaults.vocab_size;
    config->heads = arch->defaults.heads;
    config->head_dim = arch->defaults.head_dim;
    config->norm_epsilon = arch->defaults.norm_epsilon;
    if (!json_object_get(json, "num_key_value_heads")) config->kv_heads = arch->defaults.kv_heads;
    TRY(required_count(json, names->keys.layers, CONFIG_MAX_LAYERS, &config->layers, error));
    TRY(required_count(json, names->keys.width, SPEC_MAX_WIDTH, &config->width, error));
    if (arch->ffn == FFN_GELU) config->ffn_width = 4 * config->width;
    const char *ffn_key = spec_has(spec, ROLE_ROUTER) ? "shared_expert_intermediate_size" : names->keys.ffn_width;
    if (spec_has(spec, ROLE_UP)) TRY(required_count(json, ffn_key, SPEC_MAX_WIDTH, &config->ffn_width, error));
    TRY(required_count(json, names->keys.heads, SPEC_MAX_HEADS, &config->heads, error));
    TRY(required_count(json, "vocab_size", SPEC_MAX_VOCAB, &config->vocab_size, error));
    TRY(member_count(json, names->keys.context, SPEC_MAX_CONTEXT, &config->trained_context, error));
    TRY(member_count(json, "num_key_value_heads", SPEC_MAX_HEADS, &config->kv_heads, error));
    TRY(member_count(json, "head_dim", SPEC_MAX_WIDTH, &config->head_dim, error));
    TRY(member_positive(json, names->keys.norm_epsilon, &config->norm_epsilon, error));
    return spec_settle_heads(config, error);
}

static pl_status read_experts(const json_t *json, model_spec *spec, pl_error *error) {
    expert_config *experts = &spec->config.experts;
    uint32_t sparse_step = 1;
    TRY(member_count(json, "num_local_experts", SPEC_MAX_EXPERTS, &experts->count, error));
    TRY(required_count(json, "num_experts", SPEC_MAX_EXPERTS, &experts->count, error));
    TRY(required_count(json, "num_experts_per_tok", SPEC_MAX_EXPERTS, &experts->used, error));
    TRY(required_count(json, "moe_intermediate_size", SPEC_MAX_WIDTH, &experts->width, error));
    experts->normalises = spec->arch->defaults.normalises_experts;
    if (!experts->normalises) TRY(member_bool(json, "norm_topk_prob", &experts->normalises, error));
    TRY(member_count(json, "decoder_sparse_step", INT32_MAX, &sparse_step, error));
    if (sparse_step == 1 && !json_array_size(json_object_get(json, "mlp_only_layers"))) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED,
                     "dense layers among those with experts (decoder_sparse_step, mlp_only_layers) are not supported");
}

static pl_status read_optional_tensors(const json_t *json, model_spec *spec, pl_error *error) {
    bool attention_bias = false, mlp_bias = false;
    TRY(member_bool(json, "attention_bias", &attention_bias, error));
    TRY(member_bool(json, "mlp_bias", &mlp_bias, error));
    spec->biases |= ((attention_bias ? ROLES_ATTENTION : 0) | (mlp_bias ? ROLES_FFN : 0)) & spec->arch->optional_biases;
    spec->tied = spec->arch->defaults.tied;
    return member_bool(json, "tie_word_embeddings", &spec->tied, error);
}

static pl_status check_activation(const json_t *json, const architecture *arch, pl_error *error) {
    static const struct {
        const char *name;
        ffn_kind ffn;
    } known[] = {
        {"silu", FFN_SILU_GATED}, {"swish", FFN_SILU_GATED},       {"gelu_new", FFN_GELU},
        {"gelu_fast", FFN_GELU},  {"gelu_pytorch_tanh", FFN_GELU},
    };
    const char *name = NULL;
    bool is_gemma = arch->ffn == FFN_GELU_GATED;
    TRY(member_text(json, is_gemma ? "hidden_activation" : arch->folder->keys.activation, &name, error));
    if (!name) return PL_OK;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].ffn == (is_gemma ? FFN_GELU : arch->ffn) && strcmp(known[i].name, name) == 0) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the activation %s is not supported for %s", name, arch->model_type);
}

/* Drafters and classifiers keep the model_type of the model that they were made from. */
static pl_status refuse_other_tasks(const json_t *json, pl_error *error) {
    static const char *const tasks[] = {"Eagle3", "CausalLMEagle", "Classification", "QuestionAnswering",
                                        "RewardModel"};
    const char *name = json_string_value(json_array_get(json_object_get(json, "architectures"), 0));
    for (size_t i = 0; name && i < COUNT_OF(tasks); i++)
        if (os_strcasestr(name, tasks[i]))
            return error_set(error, PL_ERR_UNSUPPORTED,
                             "architectures: %.96s is not supported, since it does not generate text by itself", name);
    return PL_OK;
}

static pl_status refuse_variants(const json_t *json, const architecture *arch, pl_error *error) {
    static const struct {
        const char *key;
        bool usual;
    } switches[] = {{"scale_attn_weights", true},
                    {"scale_attn_by_inverse_layer_idx", false},
                    {"is_causal", true},
                    {"use_bidirectional_attention", false},
                    {"attn_output_gate", true}};
    static const char *const unset[] = {"final_logit_softcapping", "attn_logit_softcapping"};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        bool value = switches[i].usual;
        TRY(member_bool(json, switches[i].key, &value, error));
        if (value != switches[i].usual)
            return error_set(error, PL_ERR_UNSUPPORTED, "%s: %s is not supported", switches[i].key,
                             value ? "true" : "false");
    }
    for (size_t i = 0; i < COUNT_OF(unset); i++)
        if (json_read_member(json, unset[i]))
            return error_set(error, PL_ERR_UNSUPPORTED, "%s is not supported", unset[i]);
    TRY(refuse_other_tasks(json, error));
    const json_t *quantization = json_read_member(json, "quantization_config");
    if (!quantization) return refuse_unread_members(json, arch, error);
    const char *method = json_string_value(json_object_get(quantization, "quant_method"));
    return error_set(error, PL_ERR_UNSUPPORTED,
                     "weights that are already quantized (%s) are not supported; use the original model, which is "
                     "quantized as it loads, or a GGUF file of it",
                     method ? method : "quantization_config");
}

/* Whether layer_types gives a layer the `other` type than full attention. Leaves *is_other as it is without that list.
 */
static pl_status read_layer_type(const json_t *json, uint32_t layer, const char *other, bool *is_other,
                                 pl_error *error) {
    const json_t *types = json_read_member(json, "layer_types");
    if (!types) return PL_OK;
    const char *type = json_string_value(json_array_get(types, layer));
    if (!type) return error_set(error, PL_ERR_FORMAT, "layer_types must name a type for every layer");
    *is_other = strcmp(type, other) == 0;
    if (*is_other || strcmp(type, "full_attention") == 0) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the layer type %s is not supported", type);
}

static pl_status read_windows(const json_t *json, model_spec *spec, pl_error *error) {
    window_rule rule = spec->arch->window;
    if (rule == WINDOW_NEVER) return PL_OK;
    bool used = rule == WINDOW_EVERY_LAYER || rule == WINDOW_PERIODIC;
    if (!used) TRY(member_bool(json, "use_sliding_window", &used, error));
    uint32_t window = used && !json_object_get(json, "sliding_window") ? spec->arch->defaults.window : 0;
    if (used) TRY(member_count(json, "sliding_window", INT32_MAX, &window, error));
    uint32_t period = spec->arch->defaults.period;
    if (rule == WINDOW_PERIODIC) TRY(member_count(json, "sliding_window_pattern", INT32_MAX, &period, error));
    float first = 28;
    TRY(member_float(json, "max_window_layers", &first, error));
    for (uint32_t layer = 0; layer < spec->config.layers; layer++) {
        bool slides = rule == WINDOW_BY_LAYER ? (float)layer >= first : !period || !ends_period(layer, period);
        TRY(read_layer_type(json, layer, "sliding_attention", &slides, error));
        spec->config.window[layer] = slides ? window : 0;
    }
    return PL_OK;
}

static pl_status read_delta(const json_t *json, model_spec *spec, pl_error *error) {
    model_config *config = &spec->config;
    delta_config *delta = &config->delta;
    uint32_t value_dim = 0, period = spec->arch->defaults.period;
    TRY(required_count(json, "linear_num_key_heads", SPEC_MAX_HEADS, &delta->key_heads, error));
    TRY(required_count(json, "linear_num_value_heads", SPEC_MAX_HEADS, &delta->value_heads, error));
    TRY(required_count(json, "linear_key_head_dim", CONFIG_MAX_HEAD_DIM, &delta->head_dim, error));
    TRY(required_count(json, "linear_value_head_dim", CONFIG_MAX_HEAD_DIM, &value_dim, error));
    TRY(required_count(json, "linear_conv_kernel_dim", CONFIG_MAX_TAPS, &delta->taps, error));
    if (value_dim != delta->head_dim)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a linear_value_head_dim other than linear_key_head_dim is not supported");
    TRY(member_count(json, "full_attention_interval", INT32_MAX, &period, error));
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        config->recurrent[layer] = !ends_period(layer, period);
        TRY(read_layer_type(json, layer, "linear_attention", &config->recurrent[layer], error));
    }
    return PL_OK;
}

static pl_status read_query_scale(const json_t *json, model_spec *spec, pl_error *error) {
    float scalar = (float)spec->arch->defaults.head_dim;
    TRY(member_positive(json, "query_pre_attn_scalar", &scalar, error));
    spec->attention_scale = scale_for_queries(scalar);
    return PL_OK;
}

static pl_status read_llama3(const json_t *scaling, model_spec *spec, pl_error *error) {
    float low = 1, high = 4;
    TRY(member_positive(scaling, "low_freq_factor", &low, error));
    TRY(member_positive(scaling, "high_freq_factor", &high, error));
    rope_scale_as_llama3(&spec->rope, spec->config.rope_dim, low, high);
    return PL_OK;
}

static pl_status read_yarn(const json_t *scaling, model_spec *spec, pl_error *error) {
    rope_settings *rope = &spec->rope;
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
        spec->has_newly_read_setting |= rope->gain != 1;
    }
    rope->kind = ROPE_YARN;
    if (!truncate || rope->beta_fast != ROPE_SETTINGS_INIT.beta_fast || rope->beta_slow != ROPE_SETTINGS_INIT.beta_slow)
        rope_restate_yarn(rope, spec->config.rope_dim, truncate);
    return PL_OK;
}

static pl_status read_scaling(const json_t *scaling, const char *type, model_spec *spec, pl_error *error) {
    rope_settings *rope = &spec->rope;
    bool linear = strcmp(type, "linear") == 0, yarn = strcmp(type, "yarn") == 0;
    if (!linear && !yarn && strcmp(type, "llama3") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "the rope type %s is not supported; these are: linear, llama3, yarn", type);
    if (!yarn && !json_read_member(scaling, "factor"))
        return error_set(error, PL_ERR_FORMAT, "%s rope scaling needs a factor", type);
    rope->original_context = spec->config.trained_context;
    TRY(member_count(scaling, "original_max_position_embeddings", SPEC_MAX_CONTEXT, &rope->original_context, error));
    rope->factor = (float)spec->config.trained_context / (float)rope->original_context;
    TRY(member_positive(scaling, "factor", &rope->factor, error));
    if (!linear) return yarn ? read_yarn(scaling, spec, error) : read_llama3(scaling, spec, error);
    rope->kind = ROPE_LINEAR;
    return PL_OK;
}

static pl_status read_rope_type(const json_t *scaling, const char **type, pl_error *error) {
    *type = NULL;
    TRY(member_text(scaling, "type", type, error));
    TRY(member_text(scaling, "rope_type", type, error));
    if (*type) return PL_OK;
    *type = "default";
    const json_t *factor = json_read_member(scaling, "factor");
    if (!factor || json_number_value(factor) == 1) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "rope scaling has a factor but no rope_type: linear, llama3 or yarn");
}

static pl_status read_window_rope(const json_t *json, model_spec *spec, pl_error *error) {
    const json_t *own = json_object_get(json_object_get(json, "rope_parameters"), "sliding_attention");
    const char *type;
    TRY(member_positive(json, "rope_local_base_freq", &spec->window_rope_base, error));
    TRY(member_positive(own, "rope_theta", &spec->window_rope_base, error));
    TRY(read_rope_type(own, &type, error));
    TRY(refuse_unread_rope_members(own, error));
    if (strcmp(type, "default") == 0) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the rope type %s is not supported for sliding attention", type);
}

static pl_status read_rope(const json_t *json, model_spec *spec, pl_error *error) {
    const architecture *arch = spec->arch;
    const json_t *parameters = json_read_member(json, "rope_parameters"),
                 *scaling = json_read_member(json, "rope_scaling");
    if (arch->window == WINDOW_PERIODIC) {
        TRY(read_window_rope(json, spec, error));
        parameters = json_read_member(parameters, "full_attention");
    }
    if (!scaling || (json_is_object(scaling) && !json_object_size(scaling))) scaling = parameters;
    if (scaling && !json_is_object(scaling))
        return error_set(error, PL_ERR_FORMAT, "rope_scaling or rope_parameters is not an object");
    if (json_object_get(scaling, "full_attention") || json_object_get(scaling, "sliding_attention"))
        return error_set(error, PL_ERR_UNSUPPORTED, "rope_parameters that differ by layer type are not supported");
    bool may_be_partial = arch->defaults.rotated_share != 0;
    float rotated_share = may_be_partial ? arch->defaults.rotated_share : 1;
    TRY(refuse_unread_rope_members(parameters, error));
    TRY(refuse_unread_rope_members(scaling, error));
    const json_t *const places[] = {json, parameters, scaling};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        TRY(member_positive(places[i], "rope_theta", &spec->rope.base, error));
        TRY(member_positive(places[i], "partial_rotary_factor", &rotated_share, error));
    }
    if (rotated_share > 1 || (rotated_share < 1 && !may_be_partial))
        return error_set(error, PL_ERR_UNSUPPORTED, "a partial_rotary_factor of %g is not supported for %s",
                         rotated_share, arch->model_type);
    TRY(spec_set_rope_dim(&spec->config, (uint32_t)((float)spec->config.head_dim * rotated_share), error));
    const char *type;
    TRY(read_rope_type(scaling, &type, error));
    return strcmp(type, "default") == 0 ? PL_OK : read_scaling(scaling, type, spec, error);
}

/* Dual chunk attention is plain attention within one chunk and the original context, so the context ends there. */
static pl_status read_dual_chunks(const json_t *json, model_config *config, pl_error *error) {
    const json_t *chunks = json_read_member(json, "dual_chunk_attention_config");
    if (!chunks || (json_is_object(chunks) && !json_object_size(chunks))) return PL_OK;
    uint32_t size = 0, original = INT32_MAX;
    pl_status status = required_count(chunks, "chunk_size", INT32_MAX, &size, error);
    if (status == PL_OK) status = member_count(chunks, "original_max_position_embeddings", INT32_MAX, &original, error);
    if (status != PL_OK) error_prefix(error, "dual_chunk_attention_config");
    TRY(status);
    size = MIN(size, original);
    config->trained_context = MIN(config->trained_context, size);
    return PL_OK;
}

static pl_status read_text_model(const json_t *json, model_spec *spec, pl_error *error) {
    TRY(refuse_variants(json, spec->arch, error));
    TRY(check_activation(json, spec->arch, error));
    TRY(read_sizes(json, spec, error));
    TRY(read_optional_tensors(json, spec, error));
    TRY(read_windows(json, spec, error));
    if (spec_has(spec, ROLE_ROUTER)) TRY(read_experts(json, spec, error));
    if (spec_has(spec, ROLE_DELTA_QKV)) TRY(read_delta(json, spec, error));
    if (spec->arch->scales_queries) TRY(read_query_scale(json, spec, error));
    if (architecture_rotates(spec->arch)) TRY(read_rope(json, spec, error));
    TRY(spec_finish(spec, error));
    return read_dual_chunks(json, &spec->config, error);
}

pl_status spec_from_json(const json_t *config, model_spec *out, pl_error *error) {
    const char *model_type = NULL;
    const architecture *arch;
    if (json_object_get(config, "dflash_config")) return error_set(error, PL_ERR_INVALID, SPEC_IS_A_HEAD);
    TRY(member_text(config, "model_type", &model_type, error));
    if (!model_type) return error_set(error, PL_ERR_FORMAT, "model_type is missing");
    TRY(architecture_by_model_type(text_from(model_type), &arch, error));
    spec_start(out, arch);
    if (strcmp(model_type, arch->model_type) == 0) return read_text_model(config, out, error);

    const json_t *text = json_object_get(config, "text_config");
    if (!json_is_object(text)) return error_set(error, PL_ERR_FORMAT, "text_config is missing");
    TRY(refuse_variants(config, arch, error));
    TRY(read_text_model(text, out, error));
    return member_bool(config, "tie_word_embeddings", &out->tied, error);
}
