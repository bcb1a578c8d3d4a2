/* Binds a model's tensors and working buffers to a backend. */
#include <string.h>

#include "base/mem.h"
#include "model/transformer.h"

const backend_vector *bind_vector(binder *b, const weight_tensor *tensor) {
    const backend_vector *vector = NULL;
    if (tensor && b->status == PL_OK)
        b->status = b->model->device->load_vector(b->model->device, tensor, &vector, b->error);
    return vector;
}

backend_linear bind_linear(binder *b, weight_pair tensors) {
    backend_linear linear = {.bias = bind_vector(b, tensors.bias)};
    if (tensors.weight && b->status == PL_OK)
        b->status = b->model->device->load_matrix(b->model->device, tensors.weight, &linear.matrix, b->error);
    return linear;
}

backend_norm bind_norm(binder *b, weight_pair tensors) {
    if (!tensors.weight) return (backend_norm){0};
    backend_norm norm = {.kind = b->model->config.norm, .epsilon = b->model->config.norm_epsilon};
    norm.weight = bind_vector(b, tensors.weight);
    norm.bias = bind_vector(b, tensors.bias);
    return norm;
}

backend_buffer *bind_buffer(binder *b, uint32_t rows, uint32_t cols) {
    backend_buffer *buffer = NULL;
    if (cols && b->status == PL_OK)
        b->status = b->model->device->create_buffer(b->model->device, rows, cols, &buffer, b->error);
    return buffer;
}

/* One of the two halves of each head, in a tensor that holds queries and their gates. */
typedef struct {
    const weight_tensor *whole;
    uint32_t head_dim, half;
} half_heads;

static uint32_t line_in_whole(const half_heads *part, uint32_t line) {
    return line + (line / part->head_dim + part->half) * part->head_dim;
}

static pl_status read_half_rows(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const half_heads *part = self->context;
    for (uint32_t done = 0, rows; done < count; done += rows) {
        rows = MIN(count - done, part->head_dim - (first + done) % part->head_dim);
        TRY(part->whole->read(part->whole, line_in_whole(part, first + done), rows,
                              (char *)out + done * quant_row_bytes(self->traits, self->cols), error));
    }
    return PL_OK;
}

static backend_linear bind_half_heads(binder *b, const weight_tensor *whole, uint32_t half) {
    half_heads part = {whole, b->model->config.head_dim, half};
    weight_tensor tensor = {whole->traits, whole->rows / 2, whole->cols, read_half_rows, &part};
    return bind_linear(b, (weight_pair){.weight = &tensor});
}

static void bind_attention(binder *b, const layer_tensors *tensors, transformer_layer *layer) {
    if (b->model->config.gates_attention) {
        layer->q = bind_half_heads(b, tensors->q.weight, 0);
        layer->attention_gate = bind_half_heads(b, tensors->q.weight, 1);
    } else {
        layer->q = bind_linear(b, tensors->q);
    }
    layer->k = bind_linear(b, tensors->k);
    layer->v = bind_linear(b, tensors->v);
    layer->q_norm = bind_norm(b, tensors->q_norm);
    layer->k_norm = bind_norm(b, tensors->k_norm);
    layer->attention_out = bind_linear(b, tensors->attention_out);
}

/* A matrix of floats as one vector, column after column. */
static pl_status read_columns(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count;
    const weight_tensor *matrix = self->context;
    float *rows = mem_alloc(self->cols, sizeof *rows);
    pl_status status = rows ? matrix->read(matrix, 0, matrix->rows, rows, error) : error_no_memory(error);
    for (size_t i = 0; status == PL_OK && i < self->cols; i++)
        ((float *)out)[i] = rows[i % matrix->rows * matrix->cols + i / matrix->rows];
    mem_free(rows);
    return status;
}

static void bind_delta(binder *b, const layer_tensors *tensors, transformer_layer *layer) {
    layer->delta_gate = bind_linear(b, tensors->delta_gate);
    layer->delta_qkv = bind_linear(b, tensors->delta_qkv);
    layer->delta_step = bind_linear(b, tensors->delta_step);
    layer->delta_strength = bind_linear(b, tensors->delta_strength);
    const weight_tensor *taps = tensors->delta_taps.weight;
    layer->delta.taps = bind_vector(b, &(weight_tensor){taps->traits, 1, taps->rows * taps->cols, read_columns, taps});
    layer->delta.shape = b->model->config.delta;
    layer->delta.rates = bind_vector(b, tensors->delta_rate.weight);
    layer->delta.norm = bind_norm(b, tensors->delta_norm);
    layer->delta_out = bind_linear(b, tensors->delta_out);
}

static void bind_experts(binder *b, const layer_tensors *tensors, transformer_layer *layer) {
    backend_experts *experts = &layer->experts;
    layer->router = bind_linear(b, tensors->router);
    experts->shape = b->model->config.experts;
    experts->routed.up = bind_linear(b, tensors->expert_up).matrix;
    experts->routed.gate = bind_linear(b, tensors->expert_gate).matrix;
    experts->routed.down = bind_linear(b, tensors->expert_down).matrix;
    experts->shared = (backend_ffn){layer->up.matrix, layer->gate.matrix, layer->down.matrix};
    experts->shared_router = bind_vector(b, tensors->shared_router.weight);
}

static void bind_layer(binder *b, const layer_tensors *tensors, transformer_layer *layer) {
    layer->attention_norm = bind_norm(b, tensors->attention_norm);
    (tensors->delta_qkv.weight ? bind_delta : bind_attention)(b, tensors, layer);
    layer->attention_out_norm = bind_norm(b, tensors->attention_out_norm);
    layer->ffn_norm = bind_norm(b, tensors->ffn_norm);
    layer->up = bind_linear(b, tensors->up);
    layer->gate = bind_linear(b, tensors->gate);
    layer->down = bind_linear(b, tensors->down);
    layer->down_norm = bind_norm(b, tensors->down_norm);
    if (tensors->router.weight) bind_experts(b, tensors, layer);
}

static pl_status read_frequencies(const weight_tensor *self, uint32_t first, uint32_t count, void *out,
                                  pl_error *error) {
    (void)first, (void)count, (void)error;
    memcpy(out, self->context, self->cols * sizeof(float));
    return PL_OK;
}

static const backend_vector *bind_frequencies(binder *b, const float *values) {
    uint32_t pairs = b->model->config.rope_dim / 2;
    return bind_vector(b, &(weight_tensor){quant_traits_of(QUANT_F32), 1, pairs, read_frequencies, values});
}

static void report_progress(binder *b, const model_options *options, uint32_t layers_done) {
    double share = (double)layers_done / (b->model->config.layers + 1); /* the embeddings count as a layer */
    if (b->status == PL_OK && options->on_progress && !options->on_progress(options->user, share))
        b->status = error_set(b->error, PL_ERR_CANCELLED, "loading was cancelled");
}

static void bind_weights(binder *b, const model_tensors *tensors, const model_options *options) {
    transformer *m = b->model;
    for (uint32_t i = 0; i < m->config.layers; i++) {
        bind_layer(b, &tensors->layers[i], &m->layers[i]);
        report_progress(b, options, i + 1);
    }
    m->output_norm = bind_norm(b, tensors->output_norm);
    m->output = bind_linear(b, (weight_pair){.weight = tensors->output});
    bool tied = tensors->output == tensors->token_embedding;
    m->token_embedding = tied ? m->output : bind_linear(b, (weight_pair){.weight = tensors->token_embedding});
    m->position_embedding = bind_linear(b, (weight_pair){.weight = tensors->position_embedding});
    if (m->config.rope_dim) m->rope_frequencies = bind_frequencies(b, m->config.rope_frequency);
    if (m->config.windows_rotate_apart)
        m->window_rope_frequencies = bind_frequencies(b, m->config.window_rope_frequency);
    report_progress(b, options, m->config.layers + 1);
}

static void bind_buffers(binder *b, uint32_t max_taps) {
    transformer *m = b->model;
    const model_config *c = &m->config;
    uint32_t rows = m->base.max_rows, kept = m->base.max_logit_rows;
    m->x = bind_buffer(b, rows, c->width);
    m->rotary_table = bind_buffer(b, rows, c->rope_dim);
    m->q = bind_buffer(b, rows, c->heads * c->head_dim);
    m->k = bind_buffer(b, rows, c->kv_heads * c->head_dim);
    m->v = bind_buffer(b, rows, c->kv_heads * c->head_dim);
    m->mixed = bind_buffer(b, rows, c->heads * c->head_dim);
    m->hidden = bind_buffer(b, rows, c->experts.count ? 0 : c->ffn_width);
    m->kept_x = bind_buffer(b, kept, c->width);
    m->kept_mixed = bind_buffer(b, kept, c->heads * c->head_dim);
    m->logits = bind_buffer(b, kept, c->vocab_size);
    m->context = bind_buffer(b, rows, max_taps * c->width);
    m->window_rotary_table = bind_buffer(b, rows, c->windows_rotate_apart ? c->rope_dim : 0);
    m->branch = bind_buffer(b, rows, m->layers[0].down_norm.weight ? c->width : 0);
    m->attention_gates = bind_buffer(b, rows, c->gates_attention ? c->heads * c->head_dim : 0);
    m->scores = bind_buffer(b, rows, c->experts.count);
    m->delta_gates = bind_buffer(b, rows, c->delta.value_heads * c->delta.head_dim);
    m->delta_qkv = bind_buffer(b, rows, delta_channels(&c->delta));
    m->delta_steps = bind_buffer(b, rows, c->delta.value_heads);
    m->delta_strengths = bind_buffer(b, rows, c->delta.value_heads);
}

void bind_model(binder *b, const model_tensors *tensors, const model_options *options) {
    if (b->status == PL_OK) bind_weights(b, tensors, options);
    if (b->status == PL_OK) bind_buffers(b, options->max_taps);
}
