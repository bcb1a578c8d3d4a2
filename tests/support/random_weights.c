#include "support/random_weights.h"

#include <math.h>

#include "base/half.h"
#include "base/mem.h"
#include "config/parts.h"
#include "kernels/packed.h"
#include "layers/assistant.h"
#include "layers/delta_net.h"
#include "layers/eagle_input.h"
#include "layers/head_input.h"
#include "layers/latent_attention.h"
#include "layers/mamba.h"
#include "layers/markov.h"
#include "layers/selector.h"
#include "layers/short_conv.h"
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

/* The same for the types of fewer than 4 bits, or else 0. */
static float low_bit_spread(quant_type type) {
    if (!codebook_shape_of(type).levels) return packed_format_of(type).zero == 1 || type == QUANT_TQ1_0;
    return type == QUANT_IQ3_S || type == QUANT_IQ3_XXS ? 140 : codebook_shape_of(type).shares_sign ? 7 : 55;
}

void random_weights_set_d(quant_type type, float d, uint8_t *block) {
    if (type != QUANT_IQ1_M) {
        put_half(block + file_layout_of(type).d, d);
        return;
    }
    for (size_t part = 0; part < 4; part++) {
        uint8_t *top = block + IQ1_M_SCALES + 2 * part + 1;
        *top = (uint8_t)((*top & 15) | half_from_float(d) >> 4 * part << 4);
    }
}

/* The doubled codes spread by about 6. Scales span the subnormal ones, and in NVFP4 go up to what `spread` needs. */
static void set_nvfp4_scales(quant_type type, float spread, float row_scale, uint8_t *block) {
    for (size_t i = 0; i < 4; i++) block[i] %= type == QUANT_NVFP4 ? 8 * MAX(1, 9 + ilogbf(spread)) : 128;
    float scale = spread / 300 * row_scale;
    if (type == QUANT_SCALED_NVFP4) memcpy(((block_scaled_nvfp4 *)block)->scale, &scale, sizeof scale);
}

static void random_block(quant_type type, float spread, float row_scale, uint64_t *state, uint8_t *block) {
    const quant_traits *traits = quant_traits_of(type);
    packed_format format = packed_format_of(type);
    for (size_t i = 0; i < traits->block_bytes; i += 2) {
        uint16_t bits = (uint16_t)test_random(state);
        memcpy(block + i, &bits, MIN(sizeof bits, traits->block_bytes - i));
    }
    if (format.d == D_BYTES) {
        set_nvfp4_scales(type, spread, row_scale, block);
        return;
    }
    if (format.d == D_EXPONENT) { /* the doubled codes spread by about 6 */
        block[0] = (uint8_t)(128 + ilogbf(spread / 6) + (int)(test_random(state) % 2));
        return;
    }
    float d = spread / (low_bit_spread(type) > 0 ? low_bit_spread(type) : integer_spread(format)) *
              (1 + test_random_float(state) / 2);
    uint8_t *halves = block + file_layout_of(type).d;
    random_weights_set_d(type, d, block);
    if (format.has_min) put_half(halves + 2, d * ldexpf(1, (int)format.bits) * (format.scale_planes ? 0.5f : -0.5f));
}

void random_weights_row(quant_type type, uint32_t cols, uint64_t seed, void *out) {
    const quant_traits *traits = quant_traits_of(type);
    float spread = 1 / sqrtf((float)cols), row_scale = 1 + (float)(seed % 7) / 7;
    for (uint8_t *at = out, *end = at + quant_row_bytes(traits, cols); at < end; at += traits->block_bytes) {
        if (traits->block_values > 1) {
            random_block(type, spread, row_scale, &seed, at);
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

static void ignore_advice(const weight_tensor *self, uint32_t first, uint32_t count, file_advice advice) {
    (void)self, (void)first, (void)count, (void)advice;
}

static pl_status read_gains(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count, (void)error;
    uint64_t state = *(const uint64_t *)self->context;
    for (uint32_t i = 0; i < self->cols; i++) ((float *)out)[i] = 1 + test_random_float(&state) / 4;
    return PL_OK;
}

static pl_status read_rates(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count, (void)error;
    for (uint32_t i = 0; i < self->cols; i++) ((float *)out)[i] = -0.01f * (float)(1 + 4 * i * i);
    return PL_OK;
}

/* ---- Layers ---- */

typedef struct {
    random_model *model;
    const random_shape *shape;
    const quant_type *types;
    size_t type_count;
    bias_rule bias;
} builder;

static builder start(random_model *m, const random_shape *s, const quant_type *types, size_t type_count) {
    model_config_free(&m->config);
    *m = (random_model){.config = {"random", s->blocks, s->width, s->vocab_size, s->trained_context, .rope_count = 2}};
    rope_table *full = &m->config.ropes[0], *windowed = &m->config.ropes[1];
    *full = *windowed = (rope_table){s->rope_dim, .gain = 1};
    for (uint32_t i = 0; i < s->rope_dim / 2; i++) {
        full->frequencies[i] = i ? full->frequencies[i - 1] * 0.8f : 1;
        windowed->frequencies[i] = 1 / (float)(1 + i);
    }
    return (builder){m, s, types, type_count, s->rope_dim ? BIAS_NONE : BIAS_REQUIRED};
}

static void add(const builder *b, uint32_t block, const layer *description) {
    const random_shape *s = b->shape;
    layer *l = model_config_add(&b->model->config, description);
    assert_non_null(l);
    l->block = block;
    l->norm = (norm_settings){s->norm, s->norm_epsilon, .bias = b->bias};
    if (block != NO_BLOCK)
        l->branch = (branch_settings){s->ffn == FFN_GELU_GATED, s->conv_taps, .conv_group = s->conv_group,
                                      .reads_pair = description->branch.reads_pair};
    if (s->has_rare_options) l->branch.output_gain = 0.7f;
}

static void add_rare_options(attention_layer *attention, uint32_t block) {
    attention->cap = 1.5f;
    attention->temperature = (query_temperature){0.3f, 100};
    attention->has_sinks = attention->norms_values = true;
    attention->gates = block % 2 ? GATES_PER_HEAD : GATES_PER_VALUE;
    attention->gating = GATING_SOFTPLUS;
    attention->source = block % 2 ? STORES_K_AS_V : STORES_K_AND_V;
}

static void add_block(const builder *b, uint32_t block) {
    const random_shape *s = b->shape;
    uint32_t head_dim = s->head_dims[block] ? s->head_dims[block] : s->head_dim;
    uint32_t ffn_width = s->ffn_widths[block] ? s->ffn_widths[block] : s->ffn_width;
    const rope_table *rope = &b->model->config.ropes[s->windows_rotate_apart && s->window[block]];
    attention_layer attention = {.base.kind = &attention_kind,
                                 .heads = s->heads,
                                 .kv_heads = s->kv_heads,
                                 .head_dim = head_dim,
                                 .scale = attention_default_scale(head_dim),
                                 .rope = s->rope_dim ? rope : NULL,
                                 .window = s->window[block],
                                 .qkv_bias = b->bias,
                                 .output_bias = b->bias,
                                 .norms_heads = s->rope_dim,
                                 .gates = s->gates_attention ? GATES_AMONG_QUERIES : GATES_NONE,
                                 .sees_ahead = s->sees_ahead[block]};
    if (s->has_rare_options) add_rare_options(&attention, block);
    if (block >= s->shared_cache_blocks && block + s->shared_cache_blocks >= s->blocks) {
        attention.source = STORES_NOTHING;
        attention.lender_block = block - s->shared_cache_blocks;
    }
    attention.base.branch.reads_pair = s->reads_pair;
    if (s->reads_targets_cache) {
        attention.source = STORES_NOTHING;
        attention.lender_block = block;
        attention.lender_is_target = true;
    }
    const latent_attention_layer latent = {.base.kind = &latent_attention_kind,
                                           .heads = s->heads,
                                           .query_rank = block ? s->width : 0,
                                           .latent_dim = s->latent_dim,
                                           .plain_dim = head_dim,
                                           .value_dim = 2 * head_dim,
                                           .rope = rope,
                                           .interleaved = block,
                                           .scale = attention.scale,
                                           .inner_epsilon = s->norm_epsilon};
    const layer *attending = s->latent_dim ? &latent.base : &attention.base;
    const delta_net_layer delta_net = {.base.kind = &delta_net_kind, .sizes = s->delta};
    const experts_layer experts = {
        .base.kind = &experts_kind, .routed = s->experts, .shared_width = ffn_width, .gates_shared = ffn_width};
    const mlp_layer mlp = {.base.kind = &mlp_kind, .width = ffn_width, .activation = s->ffn, .bias = b->bias};
    const short_conv_layer short_conv = {.base.kind = &short_conv_kind, .sizes = s->short_conv, .bias = b->bias};
    const mamba_layer mamba = {.base.kind = &mamba_kind, .sizes = s->mamba, .conv_bias = b->bias};
    const layer *recurrent = s->mamba.taps ? &mamba.base : s->short_conv.taps ? &short_conv.base : &delta_net.base;
    if (!s->lacks_mixer[block]) add(b, block, s->recurrent[block] ? recurrent : attending);
    if (!s->lacks_ffn[block]) add(b, block, s->experts.count ? &experts.base : &mlp.base);
}

/* ---- Tensors ---- */

static weight_tensor *add_tensor(random_model *m, quant_type type, uint32_t rows, uint32_t cols) {
    m->seeds[m->used] = m->used + 1;
    m->storage[m->used] =
        (weight_tensor){quant_traits_of(type), rows, cols, read_matrix, &m->seeds[m->used], .advise = ignore_advice};
    return &m->storage[m->used++];
}

static weight_pair make_tensors(const builder *b, const tensor_spec *spec) {
    random_model *m = b->model;
    bool is_float = !spec->inputs || spec->use == TENSOR_ROUTER || spec->use == TENSOR_FILTERS;
    quant_type type = is_float ? QUANT_F32 : b->types[m->matrices++ % b->type_count];
    weight_tensor *weight =
        spec->inputs ? add_tensor(m, type, spec->outputs, spec->inputs) : add_tensor(m, type, 1, spec->outputs);
    if (spec->use == TENSOR_NORM || strstr(spec->role, "conv_base")) weight->read = read_gains;
    if (spec->folder_values == VALUES_MINUS_EXP) weight->read = read_rates;
    const weight_tensor *bias = b->bias == BIAS_NONE ? NULL : add_tensor(m, QUANT_F32, 1, spec->outputs);
    return (weight_pair){weight, spec->bias == BIAS_NONE ? NULL : bias, NULL};
}

/* Makes the block's tensors that have this role or, with NULL, all that it still lacks. */
static void fill_role(const builder *b, uint32_t block, const char *role) {
    const model_config *config = &b->model->config;
    for (uint32_t i = 0; i < config->layer_count; i++) {
        tensor_spec specs[LAYER_MAX_TENSORS];
        layer_list_tensors(config->layers[i], config, specs);
        for (size_t t = 0; config->layers[i]->block == block && t < LAYER_MAX_TENSORS; t++) {
            weight_pair *made = &b->model->tensors[i].at[t];
            if (!specs[t].role || made->weight) continue;
            if (b->shape->delta.taps && strcmp(specs[t].role, "ssm_dt.bias") == 0) continue;
            if (!role || strcmp(specs[t].role, role) == 0) *made = make_tensors(b, &specs[t]);
        }
    }
}

/* The order decides each tensor's seed and type, and with them the pinned hashes. */
static void fill_blocks(const builder *b) {
    static const char *const order[] = {"attn_norm.weight",
                                        "attn_q.weight",
                                        "attn_k.weight",
                                        "attn_v.weight",
                                        "attn_q_norm.weight",
                                        "attn_k_norm.weight",
                                        "attn_output.weight",
                                        "attn_qkv.weight",
                                        "attn_gate.weight",
                                        "ssm_alpha.weight",
                                        "ssm_beta.weight",
                                        "ssm_out.weight",
                                        "ssm_norm.weight",
                                        "ssm_conv1d.weight",
                                        "ssm_a",
                                        "ffn_norm.weight",
                                        NULL};
    for (uint32_t block = 0; block < b->shape->blocks; block++)
        for (size_t i = 0; i < COUNT_OF(order); i++) fill_role(b, block, order[i]);
}

void random_model_fill(random_model *m, const random_shape *shape, const quant_type *types, size_t type_count) {
    const builder b = start(m, shape, types, type_count);
    add(&b, NO_BLOCK,
        &(embedding_layer){{.kind = &embedding_kind}, shape->embedding_gain, .learns_positions = !shape->rope_dim}
             .base);
    for (uint32_t block = 0; block < shape->blocks; block++) add_block(&b, block);
    add(&b, NO_BLOCK, &(output_layer){.base.kind = &output_kind, .cap = shape->has_rare_options ? 2 : 0}.base);
    fill_blocks(&b);
    fill_role(&b, NO_BLOCK, "output_norm.weight");
    fill_role(&b, NO_BLOCK, "output.weight");
    if (shape->rope_dim) m->tensors[0].at[EMBEDDING_TOKENS] = m->tensors[m->config.layer_count - 1].at[OUTPUT_HEAD];
    fill_role(&b, NO_BLOCK, NULL);
}

static void add_head_input(const builder *b, const head_config *head) {
    if (head->kind == HEAD_ASSISTANT) {
        add(b, NO_BLOCK, &(assistant_layer){{.kind = &assistant_input_kind}, head->width}.base);
        return;
    }
    add(b, NO_BLOCK, &(embedding_layer){.base.kind = &embedding_kind, .borrowed = true}.base);
    if (head->kind == HEAD_MTP) add(b, NO_BLOCK, &(layer){.kind = &mtp_input_kind});
    if (head_drafts_blocks(head->kind))
        add(b, NO_BLOCK, &(dflash_input_layer){{.kind = &dflash_input_kind}, head->tap_count}.base);
    if (head->kind != HEAD_EAGLE3) return;
    add(b, NO_BLOCK,
        &(eagle_fusion_layer){{.kind = &eagle_fusion_kind}, .context_width = head_context_width(head)}.base);
    add(b, 0, &(eagle_pairing_layer){.base.kind = &eagle_pairing_kind}.base);
}

head_tensors random_head_fill(random_model *m, const random_shape *shape, head_config *head, quant_type type) {
    const builder b = start(m, shape, &type, 1);
    head->width = shape->width;
    head->vocab_size = shape->vocab_size;
    add_head_input(&b, head);
    for (uint32_t block = 0; block < shape->blocks; block++) add_block(&b, block);
    add(&b, NO_BLOCK,
        &(output_layer){.base.kind = &output_kind, .borrowed = !head->own_tokens, .tokens = head->own_tokens}.base);
    if (head->kind == HEAD_ASSISTANT)
        add(&b, NO_BLOCK, &(assistant_layer){{.kind = &assistant_feedback_kind}, head->width}.base);
    if (head->kind == HEAD_DSPARK)
        add(&b, NO_BLOCK, &(markov_layer){{.kind = &markov_kind}, 32, head_logit_count(head)}.base);
    if (head->selector_rank)
        add(&b, NO_BLOCK, &(selector_layer){.base.kind = &selector_kind, .rank = head->selector_rank}.base);
    fill_blocks(&b);
    fill_role(&b, NO_BLOCK, NULL);
    head_tensors tensors = {&m->config, .layers = m->tensors};
    if (!head->selector_rank) return tensors;
    tensors.predecessors = m->tensors[m->config.layer_count - 1].at[SELECTOR_PREDECESSORS].weight;
    tensors.successors = m->tensors[m->config.layer_count - 1].at[SELECTOR_SUCCESSORS].weight;
    return tensors;
}
