#include "support/random_weights.h"

#include <math.h>

#include "base/half.h"
#include "kernels/packed.h"
#include "support/test.h"

static void put_half(uint8_t *at, float value) {
    uint16_t half = half_from_float(value);
    memcpy(at, &half, sizeof half);
}

/* The spread of a type's integers, scales included. */
static float integer_spread(packed_format format) {
    float codes = format.lookup ? 70 : ldexpf(1, (int)format.bits) * (format.has_min ? 0.6f : 0.3f);
    if (!format.scale_planes) return codes;
    return codes * (format.bits == 6 ? 74 : format.bits == 2 ? 9 : format.has_min ? 36 : 18);
}

static void random_block(quant_type type, float spread, uint64_t *state, uint8_t *block) {
    const quant_traits *traits = quant_traits_of(type);
    packed_format format = packed_format_of(type);
    for (size_t i = 0; i < traits->block_bytes; i += 2) {
        uint16_t bits = (uint16_t)test_random(state);
        memcpy(block + i, &bits, sizeof bits);
    }
    float d = spread / integer_spread(format) * (1 + test_random_float(state) / 2);
    uint8_t *halves = block + file_layout_of(type).d;
    put_half(halves, d);
    if (format.has_min) put_half(halves + 2, d * ldexpf(1, (int)format.bits) * (format.scale_planes ? 0.5f : -0.5f));
}

void random_weights_row(quant_type type, uint32_t cols, uint64_t seed, void *out) {
    const quant_traits *traits = quant_traits_of(type);
    float spread = 1 / sqrtf((float)cols);
    for (uint8_t *at = out, *end = at + quant_row_bytes(traits, cols); at < end; at += traits->block_bytes) {
        if (traits->block_values > 1) {
            random_block(type, spread, &seed, at);
        } else {
            float value = test_random_float(&seed) * 1.7f * spread;
            traits->encode(&value, at, 1);
        }
    }
}

static pl_status read_matrix(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)error;
    for (uint32_t i = 0; i < count; i++)
        random_weights_row(self->traits->type, self->cols, *(const uint64_t *)self->context << 32 | (first + i),
                           (char *)out + i * quant_row_bytes(self->traits, self->cols));
    return PL_OK;
}

static pl_status read_gains(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count, (void)error;
    uint64_t state = *(const uint64_t *)self->context;
    for (uint32_t i = 0; i < self->cols; i++) ((float *)out)[i] = 1 + test_random_float(&state) / 4;
    return PL_OK;
}

static weight_tensor *add_tensor(random_model *m, quant_type type, uint32_t rows, uint32_t cols) {
    m->seeds[m->used] = m->used + 1;
    m->storage[m->used] = (weight_tensor){quant_traits_of(type), rows, cols, read_matrix, &m->seeds[m->used]};
    return &m->storage[m->used++];
}

static const weight_tensor *add_bias(random_model *m, uint32_t size) {
    return m->config.rope_dim ? NULL : add_tensor(m, QUANT_F32, 1, size);
}

static weight_pair add_norm(random_model *m, uint32_t size) {
    weight_tensor *gains = add_tensor(m, QUANT_F32, 1, size);
    gains->read = read_gains;
    return (weight_pair){gains, add_bias(m, size)};
}

static weight_pair add_linear(random_model *m, const quant_type *types, size_t type_count, uint32_t rows,
                              uint32_t cols) {
    const weight_tensor *weight = add_tensor(m, types[m->matrices++ % type_count], rows, cols);
    return (weight_pair){weight, add_bias(m, rows)};
}

static pl_status read_rates(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count, (void)error;
    for (uint32_t i = 0; i < self->cols; i++) ((float *)out)[i] = -0.01f * (float)(1 + 4 * i * i);
    return PL_OK;
}

static void add_attention(random_model *m, const quant_type *types, size_t type_count, layer_tensors *l) {
    const model_config *c = &m->config;
    l->q = add_linear(m, types, type_count, (c->gates_attention ? 2 : 1) * c->heads * c->head_dim, c->width);
    l->k = add_linear(m, types, type_count, c->kv_heads * c->head_dim, c->width);
    l->v = add_linear(m, types, type_count, c->kv_heads * c->head_dim, c->width);
    if (c->rope_dim) l->q_norm = add_norm(m, c->head_dim);
    if (c->rope_dim) l->k_norm = add_norm(m, c->head_dim);
    l->attention_out = add_linear(m, types, type_count, c->width, c->heads * c->head_dim);
}

static void add_delta(random_model *m, const quant_type *types, size_t type_count, layer_tensors *l) {
    const delta_config *delta = &m->config.delta;
    uint32_t width = m->config.width, values = delta->value_heads * delta->head_dim;
    l->delta_qkv = add_linear(m, types, type_count, delta_channels(delta), width);
    l->delta_gate = add_linear(m, types, type_count, values, width);
    l->delta_step = add_linear(m, types, type_count, delta->value_heads, width);
    l->delta_strength = add_linear(m, types, type_count, delta->value_heads, width);
    l->delta_out = add_linear(m, types, type_count, width, values);
    l->delta_norm = add_norm(m, delta->head_dim);
    l->delta_taps.weight = add_tensor(m, QUANT_F32, delta_channels(delta), delta->taps);
    weight_tensor *rates = add_tensor(m, QUANT_F32, 1, delta->value_heads);
    rates->read = read_rates;
    l->delta_rate.weight = rates;
}

static void add_experts(random_model *m, const quant_type *types, size_t type_count, layer_tensors *l) {
    const model_config *c = &m->config;
    l->router.weight = add_tensor(m, QUANT_F32, c->experts.count, c->width);
    l->expert_gate = add_linear(m, types, type_count, c->experts.count * c->experts.width, c->width);
    l->expert_up = add_linear(m, types, type_count, c->experts.count * c->experts.width, c->width);
    l->expert_down = add_linear(m, types, type_count, c->experts.count * c->width, c->experts.width);
    if (c->ffn_width) l->shared_router.weight = add_tensor(m, QUANT_F32, 1, c->width);
}

void random_model_fill(random_model *m, const quant_type *types, size_t type_count) {
    model_config *c = &m->config;
    c->rope_gain = c->window_rope_gain = 1;
    for (uint32_t i = 0; i < c->rope_dim / 2; i++) c->window_rope_frequency[i] = 1 / (float)(1 + i);
    for (uint32_t i = 0; i < c->rope_dim / 2; i++) c->rope_frequency[i] = i ? c->rope_frequency[i - 1] * 0.8f : 1;
    for (layer_tensors *l = m->layers; l < m->layers + c->layers; l++) {
        l->attention_norm = add_norm(m, c->width);
        (c->recurrent[l - m->layers] ? add_delta : add_attention)(m, types, type_count, l);
        l->ffn_norm = add_norm(m, c->width);
        if (c->ffn == FFN_GELU_GATED)
            l->attention_out_norm = add_norm(m, c->width), l->down_norm = add_norm(m, c->width);
        if (c->experts.count) add_experts(m, types, type_count, l);
        if (!c->ffn_width) continue;
        if (c->ffn != FFN_GELU) l->gate = add_linear(m, types, type_count, c->ffn_width, c->width);
        l->up = add_linear(m, types, type_count, c->ffn_width, c->width);
        l->down = add_linear(m, types, type_count, c->width, c->ffn_width);
    }
    m->tensors.layers = m->layers;
    m->tensors.output_norm = add_norm(m, c->width);
    m->tensors.output = m->tensors.token_embedding = add_linear(m, types, type_count, c->vocab_size, c->width).weight;
    if (c->rope_dim) return;
    m->tensors.token_embedding = add_linear(m, types, type_count, c->vocab_size, c->width).weight;
    m->tensors.position_embedding = add_linear(m, types, type_count, c->trained_context, c->width).weight;
}

static convolution_tensors add_convolution(random_model *m, const head_config *h, quant_type type) {
    uint32_t width = m->config.width;
    const weight_tensor *base = add_norm(m, 2 * h->conv_taps * width).weight;
    return (convolution_tensors){base, add_tensor(m, type, 2 * h->conv_taps * width / h->conv_group, width)};
}

void random_head_fill(random_model *m, head_config *h, quant_type type, head_tensors *out) {
    random_model_fill(m, &type, 1);
    h->body = m->config;
    uint32_t width = h->body.width;
    *out = (head_tensors){.body = {.layers = m->layers, .output_norm = m->tensors.output_norm}};
    out->fc = add_tensor(m, type, width, (h->kind == HEAD_MTP ? 2 : h->tap_count) * width);
    out->hidden_norm = add_norm(m, width).weight;
    if (h->kind == HEAD_MTP) out->embedding_norm = add_norm(m, width).weight;
    for (uint32_t layer = 0; h->conv_taps && layer < h->body.layers; layer++) {
        out->around_attention[layer] = add_convolution(m, h, type);
        out->around_ffn[layer] = add_convolution(m, h, type);
    }
    if (!h->selector_rank) return;
    out->selector = add_tensor(m, type, h->selector_rank, width);
    out->predecessors = add_tensor(m, type, h->body.vocab_size, h->selector_rank);
    out->successors = add_tensor(m, type, h->body.vocab_size, h->selector_rank);
}
