/* Binds a model's tensors and working buffers to a backend. */
#include <string.h>

#include "base/mem.h"
#include "model/transformer.h"

/* Steps do nothing once one has failed, so that binding reads as a list. */
typedef struct {
    transformer *model;
    pl_status status;
    pl_error *error;
} binder;

static const backend_vector *bind_vector(binder *b, const weight_tensor *tensor) {
    const backend_vector *vector = NULL;
    if (tensor && b->status == PL_OK)
        b->status = b->model->device->load_vector(b->model->device, tensor, &vector, b->error);
    return vector;
}

static backend_linear bind_linear(binder *b, weight_pair tensors) {
    backend_linear linear = {.bias = bind_vector(b, tensors.bias)};
    if (tensors.weight && b->status == PL_OK)
        b->status = b->model->device->load_matrix(b->model->device, tensors.weight, &linear.matrix, b->error);
    return linear;
}

static backend_norm bind_norm(binder *b, weight_pair tensors) {
    backend_norm norm = {.kind = b->model->config.norm, .epsilon = b->model->config.norm_epsilon};
    norm.weight = bind_vector(b, tensors.weight);
    norm.bias = bind_vector(b, tensors.bias);
    return norm;
}

static backend_buffer *bind_buffer(binder *b, uint32_t rows, uint32_t cols) {
    backend_buffer *buffer = NULL;
    if (cols && b->status == PL_OK)
        b->status = b->model->device->create_buffer(b->model->device, rows, cols, &buffer, b->error);
    return buffer;
}

static void bind_layer(binder *b, const layer_tensors *tensors, transformer_layer *layer) {
    layer->attention_norm = bind_norm(b, tensors->attention_norm);
    layer->q = bind_linear(b, tensors->q);
    layer->k = bind_linear(b, tensors->k);
    layer->v = bind_linear(b, tensors->v);
    layer->q_norm = bind_norm(b, tensors->q_norm);
    layer->k_norm = bind_norm(b, tensors->k_norm);
    layer->attention_out = bind_linear(b, tensors->attention_out);
    layer->ffn_norm = bind_norm(b, tensors->ffn_norm);
    layer->up = bind_linear(b, tensors->up);
    layer->gate = bind_linear(b, tensors->gate);
    layer->down = bind_linear(b, tensors->down);
}

static pl_status read_frequencies(const weight_tensor *self, uint32_t first, uint32_t count, void *out,
                                  pl_error *error) {
    (void)first, (void)count, (void)error;
    memcpy(out, self->context, self->cols * sizeof(float));
    return PL_OK;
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
    weight_tensor frequencies = {quant_traits_of(QUANT_F32), 1, m->config.rope_dim / 2, read_frequencies,
                                 m->config.rope_frequency};
    m->rope_frequencies = bind_vector(b, m->config.rope_dim ? &frequencies : NULL);
    report_progress(b, options, m->config.layers + 1);
}

static void bind_buffers(binder *b, uint32_t max_taps) {
    transformer *m = b->model;
    const model_config *c = &m->config;
    uint32_t rows = m->base.max_rows, kept = m->base.max_logit_rows;
    m->x = bind_buffer(b, rows, c->width);
    m->turns = bind_buffer(b, rows, c->rope_dim);
    m->q = bind_buffer(b, rows, c->heads * c->head_dim);
    m->k = bind_buffer(b, rows, c->kv_heads * c->head_dim);
    m->v = bind_buffer(b, rows, c->kv_heads * c->head_dim);
    m->mixed = bind_buffer(b, rows, c->heads * c->head_dim);
    m->hidden = bind_buffer(b, rows, c->ffn_width);
    m->kept_x = bind_buffer(b, kept, c->width);
    m->kept_mixed = bind_buffer(b, kept, c->heads * c->head_dim);
    m->logits = bind_buffer(b, kept, c->vocab_size);
    m->context = bind_buffer(b, rows, max_taps * c->width);
}

static kv_shape shape_of(const model_config *config, kv_type kv, uint32_t page_count) {
    return (kv_shape){kv, config->layers, config->heads, config->kv_heads, config->head_dim, page_count};
}

uint64_t model_kv_bytes_per_token(const model_config *config, kv_type kv) {
    kv_shape shape = shape_of(config, kv, 0);
    return kv_shape_bytes_per_token(&shape);
}

state_sizes model_state_sizes(const model_config *config, kv_type kv) {
    return (state_sizes){.page_bytes = model_kv_bytes_per_token(config, kv) * PAGE_TOKENS};
}

/* Positions past `tokens` are overwritten before they are read, so the whole page may be copied. */
static void copy_page(runner *self, uint32_t from, uint32_t to, uint32_t tokens) {
    (void)tokens;
    transformer *m = (transformer *)self;
    m->device->copy_page(m->device, m->kv, from, to);
}

static void read_page(runner *self, uint32_t page, void *out) {
    transformer *m = (transformer *)self;
    m->device->read_page(m->device, m->kv, page, out);
}

static void write_page(runner *self, uint32_t page, const void *bytes) {
    transformer *m = (transformer *)self;
    m->device->write_page(m->device, m->kv, page, bytes);
}

static void destroy(runner *self) {
    mem_free(((transformer *)self)->layers);
    mem_free(self);
}

static void destroy_view(runner *self) {
    mem_free(self);
}

pl_status model_view_first_layers(runner *whole, uint32_t layers, runner **out, pl_error *error) {
    transformer *view = mem_alloc(1, sizeof *view);
    if (!view) return error_no_memory(error);
    *view = *(transformer *)whole;
    view->base.layers = view->config.layers = layers;
    view->base.destroy = destroy_view;
    *out = &view->base;
    return PL_OK;
}

pl_status model_create(backend *device, const model_config *config, const model_tensors *tensors,
                       const model_options *options, runner **out, pl_error *error) {
    transformer *m = mem_zalloc(1, sizeof *m);
    if (!m) return error_no_memory(error);
    m->base = (runner){
        .vocab_size = config->vocab_size,
        .page_count = options->page_count,
        .max_rows = options->max_rows,
        .max_logit_rows = options->max_logit_rows,
        .layers = config->layers,
        .width = config->width,
        .page_bytes = model_kv_bytes_per_token(config, options->kv) * PAGE_TOKENS,
        .forward = transformer_forward,
        .copy_page = copy_page,
        .read_page = read_page,
        .write_page = write_page,
        .destroy = destroy,
    };
    if (device->picked) {
        m->base.start = transformer_start;
        m->base.wait = transformer_wait;
        m->base.read_logits = transformer_read_logits;
    }
    m->device = device;
    m->config = *config;
    m->layers = mem_zalloc(config->layers, sizeof *m->layers);

    kv_shape shape = shape_of(config, options->kv, options->page_count);
    binder b = {m, m->layers ? device->create_kv(device, &shape, &m->kv, error) : error_no_memory(error), error};
    if (b.status == PL_OK) bind_weights(&b, tensors, options);
    bind_buffers(&b, options->max_taps);
    if (b.status == PL_OK)
        *out = &m->base;
    else
        destroy(&m->base);
    return b.status;
}
