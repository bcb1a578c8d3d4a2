#include "support/model_rig.h"

#include <string.h>

#include "base/mem.h"

pl_status rig_open(const model_config *config, const layer_tensors *tensors, const rig_options *options, model_rig *rig,
                   pl_error *error) {
    *rig = (model_rig){0};
    TRY(pool_create(options->threads, &rig->threads, error));
    TRY(cpu_backend_create(options->kernels, rig->threads, &rig->device, error));
    if (options->wrap) rig->device = options->wrap(rig->device);
    model_options sizes = {options->kv,
                           options->page_count,
                           options->max_rows,
                           .max_logit_rows = options->max_rows,
                           .max_taps = options->max_taps,
                           .context = options->context,
                           .defers = options->defers,
                           .experts = options->experts};
    sizes.blocks[GROUP_WINDOWED] = options->windows_apart ? options->page_count : 0;
    sizes.blocks[GROUP_RECURRENT] = MAX(options->states, 1);
    return model_create(rig->device, config, tensors, &sizes, &rig->model, error);
}

void rig_close(model_rig *rig) {
    if (rig->model) rig->model->destroy(rig->model);
    if (rig->device) rig->device->destroy(rig->device);
    pool_destroy(rig->threads);
}

pl_status rig_logits(model_rig *rig, const pl_token *tokens, uint32_t count, uint32_t chunk, float *logits,
                     pl_error *error) {
    uint32_t *rising = mem_alloc(count, sizeof *rising); /* serves as the page table and as the list of logit rows */
    if (!rising) return error_no_memory(error);
    for (uint32_t i = 0; i < count; i++) rising[i] = i;
    size_t vocab = rig->model->vocab_size;
    pl_status status = PL_OK;
    for (uint32_t at = 0; at < count && status == PL_OK; at += chunk) {
        batch_span span = {0, MIN(chunk, count - at), at, .pages = rising, .window_pages = rising};
        batch rows = {tokens + at, span.row_count, &span, 1, rising, .logit_row_count = span.row_count};
        batch_result result = {0};
        status = rig->model->forward(rig->model, &rows, &result, error);
        rig->expert_hits += result.experts.hits;
        rig->expert_misses += result.experts.misses;
        for (size_t row = 0; status == PL_OK && row < span.row_count; row++)
            memcpy(logits + (at + row) * vocab, result.logits + row * result.logit_stride, vocab * sizeof *logits);
    }
    mem_free(rising);
    return status;
}
