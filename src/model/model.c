/* Makes a runner of a transformer. */
#include "base/mem.h"
#include "model/transformer.h"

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
    const backend_op needed[] = {
        {config->delta.taps ? OP_DELTA_NET : OP_ATTEND, .delta_net.weights.shape = config->delta},
        {config->experts.count ? OP_EXPERTS : OP_FFN_UP, .experts.weights.shape = config->experts},
    };
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!device->supports(device, &needed[i]))
            return error_set(error, PL_ERR_UNSUPPORTED, "the %s backend cannot run %s, which has %s; use the CPU",
                             device->name, config->architecture, backend_op_name(needed[i].kind));
    return PL_OK;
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
        .destroy = destroy,
        .keep_rows = config->delta.taps ? transformer_keep_rows : NULL,
    };
    if (backend_picks(device)) {
        m->base.start = transformer_start;
        m->base.wait = transformer_wait;
        m->base.read_logits = transformer_read_logits;
    }
    m->device = device;
    m->config = *config;
    m->layers = mem_zalloc(config->layers, sizeof *m->layers);

    binder b = {m, m->layers ? transformer_create_pools(m, options, error) : error_no_memory(error), error};
    bind_model(&b, tensors, options);
    if (b.status == PL_OK)
        *out = &m->base;
    else
        destroy(&m->base);
    return b.status;
}
