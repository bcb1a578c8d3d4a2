/* Adds up each layer's matrices and its reading of the KV cache. */
#include "bench/model_work.h"

#include <math.h>

#include "base/mem.h"

static bool is_multiplied(const tensor_spec *spec) {
    return spec->role && !spec->is_leftover && !spec->is_looked_up &&
           (spec->use == TENSOR_MATRIX || spec->use == TENSOR_OUTPUT || spec->use == TENSOR_ROUTER);
}

static model_summary summary_of(const layer *description) {
    model_summary summary = {0};
    if (description->kind->summarize) description->kind->summarize(description, &summary);
    return summary;
}

/* One pass of `rows` through a layer's matrices. Rows are taken to choose their experts evenly and independently. */
static work_done matrix_work(const model_work *model, uint32_t index, uint32_t rows) {
    const model_config *config = source_config(model->source);
    tensor_spec specs[LAYER_MAX_TENSORS];
    layer_list_tensors(config->layers[index], config, specs);
    work_done work = {0};
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) {
        const weight_tensor *matrix = source_tensors(model->source)[index].at[i].weight;
        if (!matrix || !is_multiplied(&specs[i])) continue;
        double used = specs[i].experts ? (double)summary_of(config->layers[index]).experts_used / specs[i].experts : 1;
        work.bytes += (1 - pow(1 - used, rows)) * (double)quant_held_bytes(matrix->traits, matrix->rows, matrix->cols);
        work.multiply_adds += used * rows * matrix->rows * matrix->cols;
    }
    return work;
}

/* How many positions the rows before `end` attend to in all, when each sees at most `limit`, itself included. */
static double positions_seen(double end, double limit) {
    double rising = limit > 0 ? fmin(end, limit) : end;
    return rising * (rising + 1) / 2 + (end - rising) * limit;
}

/* Attention and recurrent state, for rows `first` to end - 1 of one sequence when each row has a pass of its own. A
 * layer that borrows another's cache stores nothing, so a prompt need not go through it. */
static work_done state_work(const model_work *model, uint32_t first, uint32_t end, bool is_prompt) {
    const model_config *config = source_config(model->source);
    work_done work = {0};
    uint32_t sparse_limit = 0; /* an indexer sets it for the attention that follows */
    for (uint32_t i = 0; i < config->layer_count; i++) {
        layer_state state = layer_state_of(config->layers[i], model->kv);
        if (state.keeps == KEEPS_NOTHING && (is_prompt || !state.borrows)) continue;
        state_pool_shape *shape = &state.shape;
        shape->layers = 1;
        double page_bytes = (double)state_pool_page_bytes(shape);
        if (state.keeps == KEEPS_RECURRENT) {
            work.bytes += page_bytes * (end - first);
        } else if (shape->kind == STATE_INDEX) {
            sparse_limit = shape->index.chosen * shape->index.group_size;
        } else {
            double limit = sparse_limit ? sparse_limit : state.window;
            double seen = positions_seen(end, limit) - positions_seen(first, limit);
            double per_head =
                shape->kind == STATE_KV ? 2 * shape->kv.head_dim : 2 * shape->latent.dim + shape->latent.rope_dim;
            work.bytes += seen * page_bytes / PAGE_TOKENS;
            work.multiply_adds += seen * per_head * summary_of(config->layers[i]).heads;
            sparse_limit = 0;
        }
    }
    return work;
}

/* The layers after the last one that keeps state run only for the rows that yield logits. */
work_done model_work_prompt(const model_work *model, uint32_t tokens) {
    const model_config *config = source_config(model->source);
    work_done work = {0};
    uint32_t rows = 1;
    for (uint32_t i = config->layer_count; i--;) {
        if (layer_state_of(config->layers[i], model->kv).keeps != KEEPS_NOTHING) rows = tokens;
        work_done matrices = matrix_work(model, i, rows);
        work.bytes += matrices.bytes;
        work.multiply_adds += matrices.multiply_adds;
    }
    work.multiply_adds += state_work(model, 0, tokens, true).multiply_adds;
    return work;
}

work_done model_work_decode(const model_work *model, uint32_t position, uint32_t steps, uint32_t streams) {
    work_done work = state_work(model, position, position + steps, false);
    for (uint32_t i = 0; i < source_config(model->source)->layer_count; i++) {
        work_done matrices = matrix_work(model, i, streams);
        work.bytes += matrices.bytes * steps / streams;
        work.multiply_adds += matrices.multiply_adds * steps / streams;
    }
    return work;
}
