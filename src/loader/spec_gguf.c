/* Reads a spec from a GGUF file. */
#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "loader/gguf_keys.h"
#include "loader/ollama.h"
#include "loader/unread_settings.h"

typedef struct {
    const gguf_file *gguf;
    model_spec *spec;
    pl_error *error;
} reader;

/* For errors that do not name the file yet. */
static pl_status in_file(const reader *r, pl_status status) {
    if (status != PL_OK) error_prefix(r->error, "%s", gguf_path(r->gguf));
    return status;
}

/* Leaves *out as it is when the key is absent or 0. */
static pl_status read_count(const reader *r, const char *name, uint32_t max, uint32_t *out) {
    gguf_key key = key_of(r->spec, name);
    int64_t value = 0;
    TRY(gguf_get_int(r->gguf, key.text, &value, r->error));
    if (value < 0 || value > max)
        return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s must be from 1 to %" PRIu32, key.text, max));
    if (value) *out = (uint32_t)value;
    return PL_OK;
}

static pl_status read_float(const reader *r, const char *name, float *out) {
    return gguf_get_float(r->gguf, key_of(r->spec, name).text, out, r->error);
}

/* Refuses a key that would change the result, unless it has the value that changes nothing. */
static pl_status refuse_unless(const reader *r, const char *name, double usual) {
    gguf_key key = key_of(r->spec, name);
    const gguf_value *value = gguf_find(r->gguf, key.text);
    if (!value || (!value->is_array && value->type != GGUF_STRING && gguf_float_at(value, 0) == usual)) return PL_OK;
    return in_file(r, error_set(r->error, PL_ERR_UNSUPPORTED, "%s other than %g is not supported", key.text, usual));
}

/* The key's value if it is an array of integers or bools with an entry for each layer; NULL if it is not an array. */
static pl_status find_by_layer(const reader *r, const char *name, const gguf_value **out) {
    gguf_key key = key_of(r->spec, name);
    const gguf_value *value = gguf_find(r->gguf, key.text);
    *out = value && value->is_array ? value : NULL;
    if (!*out || (value->type != GGUF_STRING && value->type != GGUF_F32 && value->type != GGUF_F64 &&
                  value->count >= r->spec->config.layers))
        return PL_OK;
    return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s must have a whole number for each layer", key.text));
}

/* A size may be given for each layer, if they agree. A recurrent layer then has 0 key-value heads. */
static pl_status read_size(const reader *r, const size_key *size, uint32_t *out) {
    const gguf_value *list = NULL;
    if (r->spec->config.layers) TRY(find_by_layer(r, size->name, &list));
    if (!list) return read_count(r, size->name, size->max, out);
    bool may_be_zero = spec_has(r->spec, ROLE_DELTA_QKV) && strcmp(size->name, KV_HEADS_KEY) == 0;
    for (size_t layer = 0; layer < list->count; layer++) {
        int64_t value = gguf_int_at(list, layer);
        if (!value && may_be_zero) continue;
        if (value < 1 || value > size->max || (*out && *out != value))
            return in_file(r, error_set(r->error, PL_ERR_UNSUPPORTED,
                                        "%s must be the same in every layer, from 1 to %" PRIu32,
                                        key_of(r->spec, size->name).text, size->max));
        *out = (uint32_t)value;
    }
    return PL_OK;
}

static pl_status read_vocab_size(const reader *r) {
    const stored_tensor *embedding = tensor_table_find(gguf_tensors(r->gguf), "token_embd.weight");
    if (!embedding || !embedding->shape[0] || embedding->shape[0] > SPEC_MAX_VOCAB)
        return in_file(r, error_set(r->error, PL_ERR_FORMAT, "tensor token_embd.weight is missing or misshapen"));
    r->spec->config.vocab_size = (uint32_t)embedding->shape[0];
    return PL_OK;
}

static pl_status read_sizes(const reader *r) {
    model_config *config = &r->spec->config;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (!has_size(r->spec, &sizes[i])) continue;
        uint32_t *size = (uint32_t *)((char *)config + sizes[i].offset);
        TRY(read_size(r, &sizes[i], size));
        if (sizes[i].required && !*size)
            return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s is missing", key_of(r->spec, sizes[i].name).text));
    }
    TRY(read_count(r, DRAFT_LAYERS_KEY, config->layers - 1, &r->spec->draft_layers));
    config->layers -= r->spec->draft_layers;
    if (spec_has(r->spec, ROLE_TOKEN_EMBEDDING)) TRY(read_vocab_size(r));
    if (ollama_wrote_gemma(r->gguf)) config->norm_epsilon = r->spec->arch->defaults.norm_epsilon;
    TRY(read_float(r, epsilon_key(r->spec), &config->norm_epsilon));
    TRY(in_file(r, spec_settle_heads(config, r->error)));
    return refuse_unless(r, "attention.value_length", config->head_dim);
}

static pl_status read_windows(const reader *r) {
    model_config *config = &r->spec->config;
    gguf_key key = key_of(r->spec, PATTERN_KEY);
    const gguf_value *pattern = NULL, *stated = gguf_find(r->gguf, key.text);
    uint32_t window = 0, period = r->spec->arch->window == WINDOW_PERIODIC ? r->spec->arch->defaults.period : 0;
    TRY(read_count(r, "attention.sliding_window", INT32_MAX, &window));
    if (period && stated && !stated->is_array)
        TRY(read_count(r, PATTERN_KEY, INT32_MAX, &period));
    else
        TRY(gguf_get_array(r->gguf, key.text, GGUF_BOOL, &pattern, r->error));
    if (pattern && pattern->count != config->layers)
        return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s must have an entry for each layer", key.text));
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        bool slides = pattern ? gguf_int_at(pattern, layer) != 0 : !period || !ends_period(layer, period);
        config->window[layer] = slides && !config->recurrent[layer] ? window : 0;
    }
    return PL_OK;
}

static pl_status read_experts(const reader *r) {
    expert_config *experts = &r->spec->config.experts;
    if (!spec_has(r->spec, ROLE_ROUTER)) {
        TRY(read_count(r, "expert_count", INT32_MAX, &experts->count));
        if (!experts->count) return PL_OK;
        return in_file(r, error_set(r->error, PL_ERR_UNSUPPORTED, "a mixture of experts is not supported for %s",
                                    r->spec->arch->name));
    }
    experts->normalises = true;
    TRY(gguf_get_bool(r->gguf, key_of(r->spec, "norm_top_k_prob").text, &experts->normalises, r->error)); /* Ollama's */
    r->spec->has_newly_read_setting |= !experts->normalises;
    TRY(gguf_get_bool(r->gguf, key_of(r->spec, "expert_weights_norm").text, &experts->normalises, r->error));
    return refuse_unless(r, "expert_weights_scale", 1);
}

static pl_status read_delta(const reader *r) {
    model_config *config = &r->spec->config;
    uint32_t period = r->spec->arch->defaults.period;
    TRY(read_count(r, "full_attention_interval", INT32_MAX, &period));
    const gguf_value *recurrent, *kv_heads;
    TRY(find_by_layer(r, RECURRENT_KEY, &recurrent));
    TRY(find_by_layer(r, KV_HEADS_KEY, &kv_heads));
    for (uint32_t layer = 0; layer < config->layers; layer++)
        config->recurrent[layer] = recurrent  ? gguf_int_at(recurrent, layer) != 0
                                   : kv_heads ? gguf_int_at(kv_heads, layer) == 0
                                              : !ends_period(layer, period);
    return refuse_unless(r, "ssm.inner_size", config->delta.value_heads * config->delta.head_dim);
}

static pl_status read_attention_scale(const reader *r) {
    if (!r->spec->arch->scales_queries) return refuse_unless(r, "attention.scale", 0);
    TRY(read_float(r, "attention.scale", &r->spec->attention_scale));
    if (r->spec->attention_scale == 0) r->spec->attention_scale = implied_attention_scale(&r->spec->config);
    return PL_OK;
}

static pl_status read_rope_kind(const reader *r) {
    pl_string name = text_from("linear");
    TRY(gguf_get_string(r->gguf, key_of(r->spec, "rope.scaling.type").text, &name, r->error));
    for (size_t kind = 0; kind < COUNT_OF(rope_kinds); kind++) {
        r->spec->rope.kind = (rope_kind)kind;
        if (text_is(name, rope_kinds[kind])) return PL_OK;
    }
    return in_file(r, error_set(r->error, PL_ERR_UNSUPPORTED, "the rope type %.*s is not supported",
                                (int)MIN(name.length, 64), name.data));
}

static pl_status read_divisors(const reader *r) {
    const stored_tensor *tensor = tensor_table_find(gguf_tensors(r->gguf), GGUF_ROPE_DIVISORS);
    if (!tensor) return PL_OK;
    if (tensor->traits != quant_traits_of(QUANT_F32) || tensor->bytes != r->spec->config.rope_dim / 2 * sizeof(float))
        return in_file(r, error_set(r->error, PL_ERR_FORMAT, GGUF_ROPE_DIVISORS " has the wrong type or size"));
    r->spec->rope.has_divisors = true;
    return file_read_at(tensor->file, tensor->offset, r->spec->rope.divisors, tensor->bytes, r->error);
}

static pl_status read_yarn(const reader *r) {
    rope_settings *rope = &r->spec->rope;
    float whole_gain = 0;
    rope->original_context = r->spec->config.trained_context;
    TRY(read_count(r, "rope.scaling.original_context_length", SPEC_MAX_CONTEXT, &rope->original_context));
    TRY(read_float(r, "rope.scaling.yarn_beta_fast", &rope->beta_fast));
    TRY(read_float(r, "rope.scaling.yarn_beta_slow", &rope->beta_slow));
    TRY(read_float(r, "rope.scaling.yarn_attn_factor", &whole_gain));
    if (whole_gain > 0) rope->gain = (float)(whole_gain / rope_yarn_gain(rope->factor, 1));
    TRY(refuse_unless(r, "rope.scaling.yarn_ext_factor", 1));
    return refuse_unless(r, "rope.scaling.yarn_log_multiplier", 0);
}

/* Ollama and llama.cpp each read only their own key, so a file whose two keys differ has no one meaning. */
static pl_status read_rope_base(const reader *r, const char *ollama_name, const char *name, float *out) {
    const gguf_key ollama_key = key_of(r->spec, ollama_name);
    TRY(read_float(r, ollama_name, out));
    float first = *out;
    TRY(read_float(r, name, out));
    if (*out == first || !gguf_find(r->gguf, ollama_key.text)) return PL_OK;
    return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s is %g, but %s is %g", ollama_key.text, first,
                                key_of(r->spec, name).text, *out));
}

/* Ollama calls the two bases global and local. */
static pl_status read_rope_bases(const reader *r) {
    model_spec *spec = r->spec;
    TRY(read_rope_base(r, "rope.global.freq_base", "rope.freq_base", &spec->rope.base));
    bool rotates_apart = spec->arch->window == WINDOW_PERIODIC;
    if (!rotates_apart) spec->window_rope_base = spec->rope.base;
    TRY(read_rope_base(r, "rope.local.freq_base", "rope.freq_base_swa", &spec->window_rope_base));
    bool states_base = gguf_find(r->gguf, key_of(spec, "rope.freq_base").text);
    spec->has_newly_read_setting |=
        ollama_wrote_gemma(r->gguf) || (!states_base && spec->rope.base != ROPE_SETTINGS_INIT.base);
    if (rotates_apart || spec->window_rope_base == spec->rope.base) return PL_OK;
    return in_file(
        r,
        error_set(r->error, PL_ERR_UNSUPPORTED,
                  "a rope base for sliding windows (rope.freq_base_swa, rope.local.freq_base) is not supported for %s",
                  spec->arch->name));
}

static pl_status read_rope(const reader *r) {
    rope_settings *rope = &r->spec->rope;
    uint32_t dim = r->spec->config.head_dim;
    if (r->spec->arch->defaults.rotated_share != 0) TRY(read_count(r, "rope.dimension_count", SPEC_MAX_WIDTH, &dim));
    TRY(refuse_unless(r, "rope.dimension_count", dim));
    TRY(in_file(r, spec_set_rope_dim(&r->spec->config, dim, r->error)));
    TRY(read_rope_bases(r));
    TRY(read_rope_kind(r));
    rope->factor = ollama_implied_rope_factor(r->gguf);
    TRY(read_float(r, "rope.scale_linear", &rope->factor));
    TRY(read_float(r, "rope.scaling.factor", &rope->factor));
    TRY(read_float(r, "rope.scaling.attn_factor", &rope->gain));
    if (rope->factor == 0) rope->factor = 1;
    if (rope->kind == ROPE_YARN) TRY(read_yarn(r));
    return read_divisors(r);
}

static pl_status read_architecture(const reader *r) {
    pl_string name = {0};
    const architecture *arch;
    TRY(gguf_get_string(r->gguf, "general.architecture", &name, r->error));
    if (!name.data) return in_file(r, error_set(r->error, PL_ERR_FORMAT, "general.architecture is missing"));
    if (text_is(name, "dflash")) return in_file(r, error_set(r->error, PL_ERR_INVALID, SPEC_IS_A_HEAD));
    TRY(in_file(r, architecture_by_gguf_name(name, &arch, r->error)));
    spec_start(r->spec, arch);
    r->spec->optional_biases = arch->optional_biases;
    r->spec->tied = !tensor_table_find(gguf_tensors(r->gguf), "output.weight");
    TRY(refuse_unless(r, "attention.causal", 1));
    return ollama_misstates_logit_cap(r->gguf) ? PL_OK : refuse_unless(r, "final_logit_softcapping", 0);
}

pl_status spec_from_gguf(const gguf_file *gguf, model_spec *out, pl_error *error) {
    const reader r = {gguf, out, error};
    if (!gguf_tensors(gguf)->count)
        return error_set(error, PL_ERR_FORMAT, "%s has no weights; a vocabulary alone can only tokenize",
                         gguf_path(gguf));
    if (gguf_find(gguf, "adapter.type"))
        return error_set(error, PL_ERR_UNSUPPORTED, "%s is an adapter; merge it into its model first", gguf_path(gguf));
    TRY(read_architecture(&r));
    return spec_read_gguf_layers(gguf, out, error);
}

pl_status spec_read_gguf_layers(const gguf_file *gguf, model_spec *out, pl_error *error) {
    const reader r = {gguf, out, error};
    TRY(read_sizes(&r));
    TRY(read_experts(&r));
    if (spec_has(out, ROLE_DELTA_QKV)) TRY(read_delta(&r));
    TRY(read_windows(&r));
    TRY(read_attention_scale(&r));
    if (architecture_rotates(out->arch)) TRY(read_rope(&r));
    TRY(in_file(&r, refuse_unread_gguf_keys(gguf, out, error)));
    return in_file(&r, spec_finish(out, error));
}
