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

static const struct {
    const char *name;
    size_t offset;
    uint32_t max;
    bool required;
} sizes[] = {
    {"block_count", offsetof(model_config, layers), CONFIG_MAX_LAYERS, true},
    {"context_length", offsetof(model_config, trained_context), SPEC_MAX_CONTEXT, true},
    {"embedding_length", offsetof(model_config, width), SPEC_MAX_WIDTH, true},
    {"feed_forward_length", offsetof(model_config, ffn_width), SPEC_MAX_WIDTH, true},
    {"attention.head_count", offsetof(model_config, heads), SPEC_MAX_HEADS, true},
    {"attention.head_count_kv", offsetof(model_config, kv_heads), SPEC_MAX_HEADS, false},
    {"attention.key_length", offsetof(model_config, head_dim), SPEC_MAX_WIDTH, false},
};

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

static pl_status read_sizes(const reader *r) {
    model_config *config = &r->spec->config;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint32_t *size = (uint32_t *)((char *)config + sizes[i].offset);
        TRY(read_count(r, sizes[i].name, sizes[i].max, size));
        if (sizes[i].required && !*size)
            return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s is missing", key_of(r->spec, sizes[i].name).text));
    }
    const stored_tensor *embedding = tensor_table_find(gguf_tensors(r->gguf), "token_embd.weight");
    if (!embedding || !embedding->shape[0] || embedding->shape[0] > SPEC_MAX_VOCAB)
        return in_file(r, error_set(r->error, PL_ERR_FORMAT, "tensor token_embd.weight is missing or misshapen"));
    config->vocab_size = (uint32_t)embedding->shape[0];
    TRY(read_float(r, epsilon_key(r->spec), &config->norm_epsilon));
    TRY(in_file(r, spec_settle_heads(config, r->error)));
    return refuse_unless(r, "attention.value_length", config->head_dim);
}

static pl_status read_windows(const reader *r) {
    model_config *config = &r->spec->config;
    gguf_key key = key_of(r->spec, "attention.sliding_window_pattern");
    const gguf_value *pattern = NULL;
    uint32_t window = 0;
    TRY(read_count(r, "attention.sliding_window", INT32_MAX, &window));
    TRY(gguf_get_array(r->gguf, key.text, GGUF_BOOL, &pattern, r->error));
    if (pattern && pattern->count != config->layers)
        return in_file(r, error_set(r->error, PL_ERR_FORMAT, "%s must have an entry for each layer", key.text));
    for (uint32_t layer = 0; layer < config->layers; layer++)
        config->window[layer] = !pattern || gguf_int_at(pattern, layer) ? window : 0;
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
    if (tensor->traits != quant_traits_of(QUANT_F32) || tensor->bytes != r->spec->config.head_dim / 2 * sizeof(float))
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
    TRY(refuse_unless(r, "rope.dimension_count", r->spec->config.head_dim));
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
    TRY(in_file(r, architecture_by_gguf_name(name, &arch, r->error)));
    spec_start(r->spec, arch);
    r->spec->optional_biases = arch->optional_biases;
    r->spec->tied = !tensor_table_find(gguf_tensors(r->gguf), "output.weight");

    uint32_t experts = 0;
    TRY(read_count(r, "expert_count", INT32_MAX, &experts));
    if (experts) return in_file(r, error_set(r->error, PL_ERR_UNSUPPORTED, "a mixture of experts is not supported"));
    TRY(refuse_unless(r, "attention.causal", 1));
    return refuse_unless(r, "attention.scale", 0);
}

pl_status spec_from_gguf(const gguf_file *gguf, model_spec *out, pl_error *error) {
    const reader r = {gguf, out, error};
    if (!gguf_tensors(gguf)->count)
        return error_set(error, PL_ERR_FORMAT, "%s has no weights; a vocabulary alone can only tokenize",
                         gguf_path(gguf));
    if (gguf_find(gguf, "adapter.type"))
        return error_set(error, PL_ERR_UNSUPPORTED, "%s is an adapter; merge it into its model first", gguf_path(gguf));
    TRY(read_architecture(&r));
    TRY(read_sizes(&r));
    TRY(read_windows(&r));
    if (architecture_rotates(out->arch)) TRY(read_rope(&r));
    return in_file(&r, spec_finish(out, error));
}

/* ---- Writing ---- */

static void write_windows(const model_spec *spec, gguf_writer *writer) {
    uint8_t slides[CONFIG_MAX_LAYERS];
    uint32_t window = 0, sliding_layers = 0, layers = spec->config.layers;
    for (uint32_t layer = 0; layer < layers; layer++) {
        window = MAX(window, spec->config.window[layer]);
        slides[layer] = spec->config.window[layer] != 0;
        sliding_layers += slides[layer];
    }
    if (window) gguf_put_u32(writer, key_of(spec, "attention.sliding_window").text, window);
    if (window && sliding_layers < layers)
        gguf_put_array(writer, key_of(spec, "attention.sliding_window_pattern").text, GGUF_BOOL, slides, layers);
}

static void write_rope(const model_spec *spec, gguf_writer *writer) {
    const rope_settings *rope = &spec->rope;
    gguf_put_u32(writer, key_of(spec, "rope.dimension_count").text, spec->config.rope_dim);
    gguf_put_float(writer, key_of(spec, "rope.freq_base").text, rope->base);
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
        gguf_put_u32(writer, key_of(spec, sizes[i].name).text,
                     *(const uint32_t *)((const char *)config + sizes[i].offset));
    gguf_put_u32(writer, key_of(spec, "attention.value_length").text, config->head_dim);
    gguf_put_u32(writer, key_of(spec, "vocab_size").text, config->vocab_size);
    gguf_put_float(writer, key_of(spec, epsilon_key(spec)).text, config->norm_epsilon);
    write_windows(spec, writer);
    if (config->rope_dim) write_rope(spec, writer);
}
