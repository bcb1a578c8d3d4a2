/* The ARCHITECTURE.* keys of a GGUF file, in both directions. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "loader/spec.h"

typedef struct {
    char text[96];
} gguf_key;

static gguf_key key_of(const model_spec *spec, const char *name) {
    gguf_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", spec->arch->name, name);
    return key;
}

#define DRAFT_LAYERS_KEY "nextn_predict_layers"
#define PATTERN_KEY "attention.sliding_window_pattern"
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
    {"attention.head_count_kv", AT(kv_heads), SPEC_MAX_HEADS, .required = false},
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

static bool has_size(const model_spec *spec, const size_key *size) {
    return (spec->arch->roles & (size->with | size->without)) == size->with;
}

/* llama.cpp reads no key for Gemma's scale: it knows the one model that differs by its depth. */
static float implied_attention_scale(const model_config *config) {
    uint32_t scalar = config->layers == 62 ? config->width / config->heads : config->head_dim;
    return scale_for_queries(scalar);
}

static const char *const rope_kinds[] = {[ROPE_PLAIN] = "none", [ROPE_LINEAR] = "linear", [ROPE_YARN] = "yarn"};

static const char *epsilon_key(const model_spec *spec) {
    return spec->config.norm == NORM_RMS ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
}

/* ---- Reading ---- */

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
        TRY(read_count(r, sizes[i].name, sizes[i].max, size));
        if (sizes[i].required && !*size)
            return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s is missing", key_of(r->spec, sizes[i].name).text));
    }
    TRY(read_count(r, DRAFT_LAYERS_KEY, config->layers - 1, &r->spec->draft_layers));
    config->layers -= r->spec->draft_layers;
    if (spec_has(r->spec, ROLE_TOKEN_EMBEDDING)) TRY(read_vocab_size(r));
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
    TRY(gguf_get_bool(r->gguf, key_of(r->spec, "expert_weights_norm").text, &experts->normalises, r->error));
    return refuse_unless(r, "expert_weights_scale", 1);
}

static pl_status read_delta(const reader *r) {
    model_config *config = &r->spec->config;
    uint32_t period = r->spec->arch->defaults.period;
    TRY(read_count(r, "full_attention_interval", INT32_MAX, &period));
    for (uint32_t layer = 0; layer < config->layers; layer++) config->recurrent[layer] = !ends_period(layer, period);
    return refuse_unless(r, "ssm.inner_size", config->delta.value_heads * config->delta.head_dim);
}

static pl_status read_attention_scale(const reader *r) {
    if (!r->spec->arch->scales_queries) return refuse_unless(r, "attention.scale", 0);
    TRY(read_float(r, "attention.scale", &r->spec->attention_scale));
    if (r->spec->attention_scale == 0) r->spec->attention_scale = implied_attention_scale(&r->spec->config);
    return PL_OK;
}

static pl_status read_rope_kind(const reader *r) {
    pl_string name = {"linear", strlen("linear")};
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

static pl_status read_rope(const reader *r) {
    rope_settings *rope = &r->spec->rope;
    uint32_t dim = r->spec->config.head_dim;
    if (r->spec->arch->defaults.rotated_share != 0) TRY(read_count(r, "rope.dimension_count", SPEC_MAX_WIDTH, &dim));
    TRY(refuse_unless(r, "rope.dimension_count", dim));
    TRY(in_file(r, spec_set_rope_dim(&r->spec->config, dim, r->error)));
    TRY(read_float(r, "rope.freq_base_swa", &r->spec->window_rope_base));
    TRY(read_rope_kind(r));
    TRY(read_float(r, "rope.freq_base", &rope->base));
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
    return refuse_unless(r, "final_logit_softcapping", 0);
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
    return in_file(&r, spec_finish(out, error));
}

/* ---- Writing ---- */

/* The period of the layers with full attention, or 0 if they keep none. */
static uint32_t period_of(const model_config *config) {
    uint32_t period = 1;
    while (period <= config->layers && (config->window[period - 1] || config->recurrent[period - 1])) period++;
    for (uint32_t layer = 0; layer < config->layers; layer++)
        if (ends_period(layer, period) == (config->window[layer] || config->recurrent[layer])) return 0;
    return period;
}

static bool states_attention_scale(const model_spec *spec) {
    return spec->arch->scales_queries && spec->attention_scale != implied_attention_scale(&spec->config);
}

const char *spec_gguf_lacks(const model_spec *spec) {
    if (spec->rope.has_divisors && !spec->arch->gguf_has_divisors) return "rope scaling";
    return spec_has(spec, ROLE_DELTA_QKV) && !period_of(&spec->config) ? "order of layer types" : NULL;
}

const char *spec_llama_cpp_ignores(const model_spec *spec) {
    const model_config *config = &spec->config;
    if (states_attention_scale(spec)) return "query_pre_attn_scalar";
    if (config->experts.count && !config->experts.normalises) return "norm_topk_prob";
    if (spec->arch->window == WINDOW_PERIODIC) return period_of(config) ? NULL : "order of layer types";
    for (uint32_t layer = 0; layer < config->layers; layer++)
        if (config->window[layer] && config->window[layer] < config->trained_context) return "sliding window";
    return NULL;
}

static void write_experts(const model_spec *spec, gguf_writer *writer) {
    gguf_put_u32(writer, key_of(spec, "feed_forward_length").text,
                 spec->config.experts.used * spec->config.experts.width);
    if (!spec->config.experts.normalises) gguf_put_bool(writer, key_of(spec, "expert_weights_norm").text, false);
}

static void write_delta(const model_spec *spec, gguf_writer *writer) {
    const model_config *config = &spec->config;
    gguf_put_u32(writer, key_of(spec, "ssm.inner_size").text, config->delta.value_heads * config->delta.head_dim);
    gguf_put_u32(writer, key_of(spec, "full_attention_interval").text, period_of(config));
    /* llama.cpp needs the pairs dealt out to time, height and width, though for text the three are one. */
    int32_t pairs = (int32_t)config->rope_dim / 2, sections[] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    gguf_put_array(writer, key_of(spec, "rope.dimension_sections").text, GGUF_I32, sections, COUNT_OF(sections));
}

static void write_windows(const model_spec *spec, gguf_writer *writer) {
    uint8_t slides[CONFIG_MAX_LAYERS];
    uint32_t window = 0, sliding_layers = 0, layers = spec->config.layers;
    for (uint32_t layer = 0; layer < layers; layer++) {
        window = MAX(window, spec->config.window[layer]);
        slides[layer] = spec->config.window[layer] != 0;
        sliding_layers += slides[layer];
    }
    if (window) gguf_put_u32(writer, key_of(spec, "attention.sliding_window").text, window);
    if (spec->arch->window == WINDOW_PERIODIC && period_of(&spec->config))
        gguf_put_u32(writer, key_of(spec, PATTERN_KEY).text, period_of(&spec->config));
    else if (window && sliding_layers < layers)
        gguf_put_array(writer, key_of(spec, PATTERN_KEY).text, GGUF_BOOL, slides, layers);
}

static void write_rope(const model_spec *spec, gguf_writer *writer) {
    const rope_settings *rope = &spec->rope;
    gguf_put_u32(writer, key_of(spec, "rope.dimension_count").text, spec->config.rope_dim);
    gguf_put_float(writer, key_of(spec, "rope.freq_base").text, rope->base);
    if (spec->config.windows_rotate_apart)
        gguf_put_float(writer, key_of(spec, "rope.freq_base_swa").text, spec->window_rope_base);
    if (rope->gain != 1) gguf_put_float(writer, key_of(spec, "rope.scaling.attn_factor").text, rope->gain);
    if (rope->kind == ROPE_PLAIN) return;
    gguf_put_text(writer, key_of(spec, "rope.scaling.type").text, rope_kinds[rope->kind]);
    gguf_put_float(writer, key_of(spec, "rope.scaling.factor").text, rope->factor);
    if (rope->kind == ROPE_YARN)
        gguf_put_u32(writer, key_of(spec, "rope.scaling.original_context_length").text, rope->original_context);
}

void spec_to_gguf(const model_spec *spec, gguf_writer *writer) {
    const model_config *config = &spec->config;
    gguf_put_text(writer, "general.architecture", spec->arch->name);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (has_size(spec, &sizes[i]))
            gguf_put_u32(writer, key_of(spec, sizes[i].name).text,
                         *(const uint32_t *)((const char *)config + sizes[i].offset));
    gguf_put_u32(writer, key_of(spec, "attention.value_length").text, config->head_dim);
    gguf_put_u32(writer, key_of(spec, "vocab_size").text, config->vocab_size);
    gguf_put_float(writer, key_of(spec, epsilon_key(spec)).text, config->norm_epsilon);
    write_windows(spec, writer);
    if (states_attention_scale(spec))
        gguf_put_float(writer, key_of(spec, "attention.scale").text, spec->attention_scale);
    if (config->experts.count) write_experts(spec, writer);
    if (config->delta.taps) write_delta(spec, writer);
    if (config->rope_dim) write_rope(spec, writer);
}

void spec_drop_draft_layers(const model_spec *spec, gguf_writer *writer) {
    gguf_put_u32(writer, key_of(spec, "block_count").text, spec->config.layers);
    gguf_put_u32(writer, key_of(spec, DRAFT_LAYERS_KEY).text, 0);
}

void spec_declare_tensor(const model_spec *spec, tensor_id id, const quant_traits *traits, gguf_writer *writer) {
    tensor_shape shape = tensor_shape_of(&spec->config, id);
    if (spec->arch->fused_qkv && role_in(ROLES_QKV, id.role)) {
        if (id.role != ROLE_Q) return;
        shape.outputs = fused_qkv_outputs(&spec->config);
    }
    char name[TENSOR_NAME_SIZE];
    tensor_name_in_gguf(spec->arch, id, name);
    uint32_t experts = spec->config.experts.count;
    if (role_in(ROLES_EXPERTS, id.role))
        gguf_writer_declare_stack(writer, name, traits, experts, shape.outputs / experts, shape.inputs);
    else if (shape.inputs)
        gguf_writer_declare(writer, name, traits, shape.outputs, shape.inputs);
    else
        gguf_writer_declare(writer, name, traits, 0, shape.outputs);
}
