/* Writes a spec as GGUF keys, and declares its tensors. */
#include "base/mem.h"
#include "loader/gguf_keys.h"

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
    if (!spec_has(spec, ROLE_DELTA_QKV)) return;
    gguf_put_u32(writer, key_of(spec, KV_HEADS_KEY).text, spec->config.kv_heads);
    gguf_put_array(writer, key_of(spec, RECURRENT_KEY).text, GGUF_BOOL, spec->config.recurrent, spec->config.layers);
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
