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
    m->turns = bind_buffer(b, rows, c->rope_dim);
    m->q = bind_buffer(b, rows, c->heads * c->head_dim);
    m->k = bind_buffer(b, rows, c->kv_heads * c->head_dim);
    m->v = bind_buffer(b, rows, c->kv_heads * c->head_dim);
    m->mixed = bind_buffer(b, rows, c->heads * c->head_dim);
    m->hidden = bind_buffer(b, rows, c->experts.count ? 0 : c->ffn_width);
    m->kept_x = bind_buffer(b, kept, c->width);
    m->kept_mixed = bind_buffer(b, kept, c->heads * c->head_dim);
    m->logits = bind_buffer(b, kept, c->vocab_size);
    m->context = bind_buffer(b, rows, max_taps * c->width);
    m->window_turns = bind_buffer(b, rows, c->windows_rotate_apart ? c->rope_dim : 0);
    m->branch = bind_buffer(b, rows, m->layers[0].down_norm.weight ? c->width : 0);
    m->attention_gates = bind_buffer(b, rows, c->gates_attention ? c->heads * c->head_dim : 0);
    m->scores = bind_buffer(b, rows, c->experts.count);
    m->delta_gates = bind_buffer(b, rows, c->delta.value_heads * c->delta.head_dim);
    m->delta_qkv = bind_buffer(b, rows, delta_channels(&c->delta));
    m->delta_steps = bind_buffer(b, rows, c->delta.value_heads);
    m->delta_strengths = bind_buffer(b, rows, c->delta.value_heads);
}

/* ---- Sequence state ---- */

enum { ORDINARY_PAGES = GROUP_COUNT, POOLS };

static uint32_t pool_of(const model_config *config, uint32_t layer, bool windows_apart) {
    if (config->recurrent[layer]) return GROUP_RECURRENT;
    return windows_apart && config->window[layer] ? GROUP_WINDOWED : ORDINARY_PAGES;
}

static uint32_t layers_in_pool(const model_config *config, uint32_t pool, bool windows_apart) {
    uint32_t count = 0;
    for (uint32_t layer = 0; layer < config->layers; layer++) count += pool_of(config, layer, windows_apart) == pool;
    return count;
}

static kv_shape shape_of_pages(const model_config *config, kv_type kv, uint32_t pool, bool windows_apart) {
    return (kv_shape){kv,
                      layers_in_pool(config, pool, windows_apart),
                      config->heads,
                      config->kv_heads,
                      config->head_dim,
                      .windowed = pool == GROUP_WINDOWED};
}

static state_shape shape_of_states(const model_config *config) {
    return (state_shape){config->delta, .layers = layers_in_pool(config, GROUP_RECURRENT, false)};
}

static state_sizes measure_state(const model_config *config, kv_type kv, bool windows_apart) {
    kv_shape ordinary = shape_of_pages(config, kv, ORDINARY_PAGES, windows_apart);
    kv_shape windowed = shape_of_pages(config, kv, GROUP_WINDOWED, windows_apart);
    state_shape states = shape_of_states(config);
    state_sizes sizes = {
        .page_bytes = kv_shape_bytes_per_token(&ordinary) * PAGE_TOKENS,
        .block_bytes[GROUP_WINDOWED] = kv_shape_bytes_per_token(&windowed) * PAGE_TOKENS,
        .block_bytes[GROUP_RECURRENT] = state_shape_bytes(&states),
    };
    for (uint32_t layer = 0; windows_apart && layer < config->layers; layer++)
        sizes.window = MAX(sizes.window, config->window[layer]);
    return sizes;
}

uint64_t model_kv_bytes_per_token(const model_config *config, kv_type kv) {
    return measure_state(config, kv, false).page_bytes / PAGE_TOKENS;
}

state_sizes model_state_sizes(const model_config *config, kv_type kv) {
    return measure_state(config, kv, layers_in_pool(config, ORDINARY_PAGES, true) > 0);
}

static pl_status create_pools(transformer *m, const model_options *options, pl_error *error) {
    const model_config *config = &m->config;
    backend *device = m->device;
    bool windows_apart = options->blocks[GROUP_WINDOWED] && model_state_sizes(config, options->kv).window;
    state_sizes sizes = measure_state(config, options->kv, windows_apart);
    m->base.page_bytes = sizes.page_bytes;
    m->base.window = sizes.window;
    for (state_group group = 0; group < GROUP_COUNT; group++)
        if (sizes.block_bytes[group])
            m->base.groups[group] = (block_pool){options->blocks[group], sizes.block_bytes[group]};

    kv_shape pages = shape_of_pages(config, options->kv, ORDINARY_PAGES, windows_apart);
    pages.page_count = options->page_count;
    TRY(device->create_kv(device, &pages, &m->kv, error));
    pages = shape_of_pages(config, options->kv, GROUP_WINDOWED, windows_apart);
    pages.page_count = options->blocks[GROUP_WINDOWED];
    if (pages.layers) TRY(device->create_kv(device, &pages, &m->groups[GROUP_WINDOWED], error));
    state_shape states = shape_of_states(config);
    states.count = options->blocks[GROUP_RECURRENT];
    if (states.layers && !states.count)
        return error_set(error, PL_ERR_INVALID, "a %s model needs room for its recurrent state", config->architecture);
    if (states.layers) TRY(device->create_states(device, &states, &m->groups[GROUP_RECURRENT], error));

    uint32_t used[POOLS] = {0};
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        uint32_t pool = pool_of(config, layer, windows_apart);
        m->layers[layer].pool = pool == ORDINARY_PAGES ? m->kv : m->groups[pool];
        m->layers[layer].index_in_pool = used[pool]++;
    }
    return PL_OK;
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

static void copy_block(runner *self, state_group group, uint32_t from, uint32_t to) {
    transformer *m = (transformer *)self;
    m->device->copy_page(m->device, m->groups[group], from, to);
}

static void read_block(runner *self, state_group group, uint32_t block, void *out) {
    transformer *m = (transformer *)self;
    m->device->read_page(m->device, m->groups[group], block, out);
}

static void write_block(runner *self, state_group group, uint32_t block, const void *bytes) {
    transformer *m = (transformer *)self;
    m->device->write_page(m->device, m->groups[group], block, bytes);
}

/* ---- The runner ---- */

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

pl_status model_check_backend(const backend *device, const model_config *config, pl_error *error) {
    const char *lacking = config->delta.taps && !device->create_states     ? "recurrent layers"
                          : config->experts.count && !device->runs_experts ? "a mixture of experts"
                                                                           : NULL;
    if (!lacking) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the %s backend cannot run %s, which has %s; use the CPU", device->name,
                     config->architecture, lacking);
}

pl_status model_create(backend *device, const model_config *config, const model_tensors *tensors,
                       const model_options *options, runner **out, pl_error *error) {
    TRY(model_check_backend(device, config, error));
    transformer *m = mem_zalloc(1, sizeof *m);
    if (!m) return error_no_memory(error);
    m->base = (runner){
        .vocab_size = config->vocab_size,
        .page_count = options->page_count,
        .max_rows = options->max_rows,
        .max_logit_rows = options->max_logit_rows,
        .layers = config->layers,
        .width = config->width,
        .forward = transformer_forward,
        .copy_page = copy_page,
        .read_page = read_page,
        .write_page = write_page,
        .destroy = destroy,
        .copy_block = copy_block,
        .read_block = read_block,
        .write_block = write_block,
        .keep_rows = config->delta.taps ? transformer_keep_rows : NULL,
    };
    if (device->picked) {
        m->base.start = transformer_start;
        m->base.wait = transformer_wait;
        m->base.read_logits = transformer_read_logits;
    }
    m->device = device;
    m->config = *config;
    m->layers = mem_zalloc(config->layers, sizeof *m->layers);

    binder b = {m, m->layers ? create_pools(m, options, error) : error_no_memory(error), error};
    if (b.status == PL_OK) bind_weights(&b, tensors, options);
    if (b.status == PL_OK) bind_buffers(&b, options->max_taps);
    if (b.status == PL_OK)
        *out = &m->base;
    else
        destroy(&m->base);
    return b.status;
}
