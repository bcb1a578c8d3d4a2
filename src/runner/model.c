#include "runner/model.h"

#include "base/mem.h"
#include "runner/forward.h"
#include "runner/pools.h"

/* ---- The runner's functions ---- */

static pl_status forward(runner *self, const batch *rows, batch_result *result, pl_error *error) {
    const transformer *m = (const transformer *)self;
    layer_pass pass = forward_begin(m, rows, error);
    int64_t embedded_at_us = forward_submit(m, &pass);
    TRY(forward_finish(m, &pass, result));
    result->embedded_at_us = embedded_at_us;
    return PL_OK;
}

static void start(runner *self, const batch *rows) {
    const transformer *m = (const transformer *)self;
    layer_pass pass = forward_begin(m, rows, NULL);
    forward_submit(m, &pass);
    m->device->flush(m->device);
}

static pl_status wait_for_device(runner *self, pl_error *error) {
    backend *device = ((const transformer *)self)->device;
    return device->wait(device, error);
}

static pl_status read_logits(runner *self, uint32_t row, float **logits, pl_error *error) {
    const transformer *m = (const transformer *)self;
    return forward_read_rows(m, m->logits, row, 1, logits, &(size_t){0}, error);
}

/* A replay needs no memory that its pass did not, so the wait cannot fail. It ends the backend's hold on the batch. */
static void keep_rows(runner *self, const batch *rows, const uint32_t *kept) {
    const transformer *m = (const transformer *)self;
    layer_pass pass = forward_begin(m, rows, NULL);
    forward_keep_rows(m, &pass, kept);
    (void)wait_for_device(self, NULL);
}

static pl_status load_more(runner *self, pl_error *error) {
    backend *device = ((const transformer *)self)->device;
    return device->load_more(device, error);
}

static load_progress progress(const runner *self) {
    const backend *device = ((const transformer *)self)->device;
    return device->progress(device);
}

static void destroy_view(runner *self) {
    mem_free(((transformer *)self)->layers);
    mem_free(self);
}

static void destroy(runner *self) {
    transformer *m = (transformer *)self;
    for (uint32_t i = 0; i < m->layer_count; i++) {
        mem_free((layer *)m->layers[i].description);
        mem_free(m->layers[i].weights);
    }
    destroy_view(self);
}

/* ---- Loading ---- */

/* A model whose layers have their descriptions and nothing else. NULL when out of memory. */
static transformer *allocate(backend *device, const model_config *config) {
    transformer *m = mem_zalloc(1, sizeof *m);
    if (!m) return NULL;
    m->base = (runner){.vocab_size = config->vocab_size,
                       .layers = config->blocks,
                       .width = config->width,
                       .streams = model_config_summary(config).streams,
                       .forward = forward,
                       .destroy = destroy};
    m->device = device;
    m->layer_count = 0;
    m->layers = mem_alloc(config->layer_count, sizeof *m->layers);
    bool allocated = m->layers != NULL;
    for (; allocated && m->layer_count < config->layer_count; m->layer_count++) {
        const layer *description = config->layers[m->layer_count];
        loaded_layer *l = &m->layers[m->layer_count];
        *l =
            (loaded_layer){layer_copy_detached(description), .weights = mem_zalloc(1, description->kind->weights_size)};
        l->keeps_state = layer_state_of(description, KV_F16).keeps != KEEPS_NOTHING; /* whatever the cache's type */
        allocated = l->description && l->weights;
        if (description->kind->keep_rows) m->base.keep_rows = keep_rows;
    }
    if (allocated) return m;
    destroy(&m->base);
    return NULL;
}

/* Runs every kind of pass without weights, and asks the backend about each operation in place of submitting it. So what
 * a layer needs is stated only once, in the code that runs it. */
static pl_status try_passes(transformer *m, const model_config *config, pl_error *error) {
    static const layer_tensors none;
    layer_loader loader = {.model = config};
    for (const loaded_layer *l = m->layers; l < m->layers + m->layer_count; l++)
        l->description->kind->load(l->description, &none, &loader, l->weights);

    const batch one_row = {.row_count = 1, .logit_row_count = 1};
    layer_pass pass = forward_begin(m, &one_row, error);
    pass.is_trial = true;
    forward_submit(m, &pass);
    m->stages = pass.stages_seen;
    pass.only_logit_rows = false;
    forward_submit_context(m, &pass);
    forward_keep_rows(m, &pass, NULL);
    if (!pass.unsupported) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the %s backend cannot run %s, which has %s; use the CPU",
                     m->device->name, config->architecture, pass.unsupported);
}

pl_status model_check_backend(backend *device, const model_config *config, pl_error *error) {
    transformer *m = allocate(device, config);
    if (!m) return error_no_memory(error);
    pl_status status = try_passes(m, config, error);
    destroy(&m->base);
    return status;
}

static pl_status balance_keys(backend *device, const loaded_layer *l, const layer_tensors *tensors, kv_type kv,
                              pl_error *error) {
    const layer *description = l->description;
    if (kv != KV_K12V8 || !l->keeps_state || !description->kind->balance_keys) return PL_OK;
    kv_shape shape = layer_state_of(description, kv).shape.kv;
    float *gains = mem_alloc((size_t)shape.kv_heads * shape.head_dim, sizeof *gains);
    pl_status status =
        gains ? description->kind->balance_keys(description, tensors, gains, error) : error_no_memory(error);
    if (status == PL_OK) device->balance_keys(device, l->pool, l->index_in_pool, gains);
    mem_free(gains);
    return status;
}

static pl_status load(transformer *m, const model_config *config, const layer_tensors *tensors,
                      const model_options *options, pl_error *error) {
    TRY(try_passes(m, config, error));
    TRY(pools_create(m, config, options->kv, options->blocks, error));
    layer_loader loader = {m->device, config, options->max_rows, options->max_logit_rows, .error = error};
    loader.uses_short_rope = model_config_uses_short_rope(config, options->context);
    loader.defers = m->base.load_more != NULL;
    loader.expert_budget = options->experts;
    if (options->borrowed) loader.shared = *options->borrowed;
    for (uint32_t i = 0; i < m->layer_count; i++) {
        const loaded_layer *l = &m->layers[i];
        TRY(load_layer(&loader, l->description, &tensors[i], l->weights));
        TRY(balance_keys(m->device, l, &tensors[i], options->kv, error));
        if (options->on_progress && !options->on_progress(options->user, (double)(i + 1) / m->layer_count))
            return error_set(error, PL_ERR_CANCELLED, "loading was cancelled");
    }
    m->shared = loader.shared;
    m->x = load_buffer(&loader, "residual stream", config->width);
    m->kept_x = load_logit_buffer(&loader, "kept residual stream", config->width);
    m->logits = load_logit_buffer(&loader, "logits", config->vocab_size);
    m->taps = load_buffer(&loader, "taps", options->max_taps * config->width);
    return loader.status;
}

pl_status model_create(backend *device, const model_config *config, const layer_tensors *tensors,
                       const model_options *options, runner **out, pl_error *error) {
    transformer *m = allocate(device, config);
    if (!m) return error_no_memory(error);
    m->base.page_count = options->page_count;
    m->base.max_rows = options->max_rows;
    m->base.max_logit_rows = options->max_logit_rows;
    if (backend_picks(device)) {
        m->base.start = start;
        m->base.wait = wait_for_device;
        m->base.read_logits = read_logits;
    }
    if (options->defers && device->defer_matrix) {
        m->base.load_more = load_more;
        m->base.progress = progress;
    }
    pl_status status = load(m, config, tensors, options, error);
    if (status == PL_OK)
        *out = &m->base;
    else
        destroy(&m->base);
    return status;
}

pl_status model_view_first_blocks(runner *whole, uint32_t blocks, runner **out, pl_error *error) {
    const transformer *m = (const transformer *)whole;
    transformer *view = mem_alloc(1, sizeof *view);
    loaded_layer *layers = mem_alloc(m->layer_count, sizeof *layers);
    if (!view || !layers) {
        mem_free(view);
        mem_free(layers);
        return error_no_memory(error);
    }
    *view = *m;
    view->base.layers = blocks;
    view->base.destroy = destroy_view;
    view->layers = layers;
    view->layer_count = 0;
    for (uint32_t i = 0; i < m->layer_count; i++)
        if (layer_is_within(m->layers[i].description, blocks)) layers[view->layer_count++] = m->layers[i];
    *out = &view->base;
    return PL_OK;
}
