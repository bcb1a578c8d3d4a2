/* Describes a batch to the device, and queues the operations that work row by row. */
#include <string.h>

#include "backend/cuda/state.h"

static page_tables describe_pages(cuda_backend *gpu, const batch *rows, bool windowed) {
    page_tables own = {0};
    size_t page_count = 0;
    for (uint32_t i = 0; i < rows->span_count; i++) page_count += pages_of_span(&rows->spans[i]);
    row_place *places = cuda_describe(gpu, rows->row_count, sizeof *places, (const void **)&own.places);
    uint32_t *pages = cuda_describe(gpu, page_count, sizeof *pages, (const void **)&own.pages);
    if (!places || !pages) return own;

    size_t first_page = 0;
    for (const batch_span *span = rows->spans; span < rows->spans + rows->span_count; span++) {
        const uint32_t *table = windowed ? span->window_pages : span->pages;
        for (uint32_t i = 0; i < span->row_count; i++)
            places[span->first_row + i] = (row_place){own.pages + first_page, span->position + i, i};
        if (table) memcpy(pages + first_page, table, pages_of_span(span) * sizeof *pages);
        first_page += pages_of_span(span);
    }
    return own;
}

static void describe_batch(cuda_backend *gpu, const batch *rows) {
    device_batch *own = &gpu->batch;
    *own = (device_batch){.source = rows};
    if (rows->tokens) own->tokens = cuda_describe_copy(gpu, rows->tokens, rows->row_count, sizeof(pl_token));
    own->logit_rows = cuda_describe_copy(gpu, rows->logit_rows, rows->logit_row_count, sizeof(uint32_t));
    own->tables[0] = describe_pages(gpu, rows, false);
    if (rows->span_count && rows->spans->window_pages) own->tables[1] = describe_pages(gpu, rows, true);
}

uint32_t *cuda_halves(cuda_backend *gpu, backend_buffer *buffer, uint32_t rows) {
    bool wide = rows > NARROW_ROWS;
    size_t words = wide ? ceil_div(buffer->rows, TILE_ROWS) * buffer->device.chunks * INPUT_TILE_WORDS
                        : NARROW_ROWS * narrow_row_words(buffer->device.chunks);
    return cuda_reserve(gpu, &buffer->halves[order_for(rows)], ON_DEVICE, words * sizeof(uint32_t));
}

device_rows cuda_output(cuda_backend *gpu, backend_buffer *buffer, uint32_t rows, bool as_inputs) {
    device_rows out = buffer->device;
    if (as_inputs) out.halves = cuda_halves(gpu, buffer, rows);
    buffer->halves_rows = as_inputs ? rows : 0;
    buffer->unfinished = (query_finish){0};
    return out;
}

device_norm cuda_norm(const backend_norm *norm) {
    if (!norm->weight) return (device_norm){0};
    return (device_norm){norm->weight->values, norm->bias ? norm->bias->values : NULL, norm->epsilon,
                         norm->kind == NORM_LAYER};
}

static void embed(cuda_backend *gpu, const backend_op *op) {
    launch next = cuda_launch_of(embed_kernel(), op->rows, 1, 2 * WARP, 0);
    next.args.embed = (embed_args){
        .tokens = op->linears[0].matrix->device,
        .out = cuda_output(gpu, op->outs[0], op->rows, false),
        .ids = gpu->batch.tokens,
        .slots = gpu->slots,
        .places = gpu->batch.tables[0].places,
        .vocab_size = op->linears[0].matrix->rows,
        .gain = op->gain != 0 ? op->gain : 1,
    };
    if (op->linears[1].matrix) next.args.embed.positions = op->linears[1].matrix->device;
    for (uint32_t i = 0; i < op->rows; i++)
        if (gpu->batch.source->tokens[i] < 0) cuda_expect_slots(gpu);
    cuda_queue(gpu, &next);
}

static void rotary(cuda_backend *gpu, const backend_op *op) {
    uint32_t pairs = op->outs[0]->device.cols / 2;
    launch next = cuda_launch_of(rotary_kernel(), op->rows, 1, (uint32_t)round_up(pairs, WARP), 0);
    next.args.rotary = (rotary_args){cuda_output(gpu, op->outs[0], op->rows, false), op->frequencies->values,
                                     gpu->batch.tables[0].places, pairs, op->gain};
    cuda_queue(gpu, &next);
}

static void copy_rows(cuda_backend *gpu, const backend_op *op, const uint32_t *from_rows, uint64_t first_col) {
    launch next = cuda_launch_of(copy_kernel(), op->rows, op->in->device.chunks, CHUNK, 0);
    next.args.copy = (copy_args){op->in->device, cuda_output(gpu, op->outs[0], op->rows, false), from_rows, first_col};
    cuda_queue(gpu, &next);
}

static void normalise(cuda_backend *gpu, const backend_op *op) {
    if (op->norm.bias || op->norm.kind != NORM_RMS)
        cuda_fail(gpu, PL_ERR_UNSUPPORTED, "the CUDA backend normalises whole rows only by RMS, with no bias");
    launch next = cuda_launch_of(norm_kernel(), op->rows, 1, NORM_WARPS * WARP, NORM_WARPS * sizeof(float));
    next.args.norm = (norm_args){op->in->device, cuda_output(gpu, op->outs[0], op->rows, false), cuda_norm(&op->norm),
                                 op->kind == OP_NORM_ADD};
    cuda_queue(gpu, &next);
}

static void convolve(cuda_backend *gpu, const backend_op *op) {
    const backend_convolution *c = &op->convolution;
    launch next = cuda_launch_of(convolve_kernel(), op->rows, op->in->device.chunks, CHUNK, 0);
    next.args.convolve = (convolve_args){op->in->device,
                                         cuda_output(gpu, op->outs[0], op->rows, false),
                                         c->weights->device,
                                         c->base->values,
                                         gpu->batch.tables[0].places,
                                         c->taps,
                                         c->group,
                                         c->side,
                                         c->adds};
    cuda_queue(gpu, &next);
}

void cuda_submit(backend *self, const backend_op *op) {
    static const batch no_batch;
    cuda_backend *gpu = (cuda_backend *)self;
    if (!gpu->batch.source) describe_batch(gpu, op->batch ? op->batch : &no_batch);
    if (gpu->failure.status != PL_OK || !op->rows) return;
    switch (op->kind) {
    case OP_EMBED:
        embed(gpu, op);
        break;
    case OP_ROTARY:
        rotary(gpu, op);
        break;
    case OP_PROJECT:
    case OP_PROJECT_ADD:
    case OP_ACTIVATE:
        cuda_project(gpu, op);
        break;
    case OP_STORE_KV:
        cuda_store_kv(gpu, op);
        break;
    case OP_ATTEND:
        cuda_attend(gpu, op);
        break;
    case OP_GATHER:
        copy_rows(gpu, op, gpu->batch.logit_rows, 0);
        break;
    case OP_TAP:
        copy_rows(gpu, op, NULL, (uint64_t)op->layer * op->in->device.cols);
        break;
    case OP_PICK:
        cuda_pick(gpu, op);
        break;
    case OP_NORM:
    case OP_NORM_ADD:
        normalise(gpu, op);
        break;
    case OP_CONVOLVE:
        convolve(gpu, op);
        break;
    case OP_EXPERTS:
    case OP_GATE:
    case OP_RECUR:
    case OP_REPLAY:
        cuda_fail(gpu, PL_ERR_UNSUPPORTED, "the cuda backend has no experts and no recurrent layers");
        break;
    }
}
