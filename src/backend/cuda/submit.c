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
    const embed_op *e = &op->embed;
    launch next = cuda_launch_of(embed_kernel(), op->rows, 1, 2 * WARP, 0);
    next.args.embed = (embed_args){
        .tokens = e->tokens->device,
        .out = cuda_output(gpu, e->out, op->rows, false),
        .ids = gpu->batch.tokens,
        .slots = gpu->slots,
        .places = gpu->batch.tables[0].places,
        .vocab_size = e->tokens->rows,
        .gain = e->gain != 0 ? e->gain : 1,
    };
    if (e->positions) next.args.embed.positions = e->positions->device;
    for (uint32_t i = 0; i < op->rows; i++)
        if (gpu->batch.source->tokens[i] < 0) cuda_expect_slots(gpu);
    cuda_queue(gpu, &next);
}

static void fill_rotary_table(cuda_backend *gpu, const backend_op *op) {
    const rotary_table_op *r = &op->rotary_table;
    uint32_t pairs = r->out->device.cols / 2;
    launch next = cuda_launch_of(rotary_kernel(), op->rows, 1, (uint32_t)round_up(pairs, WARP), 0);
    next.args.rotary = (rotary_args){cuda_output(gpu, r->out, op->rows, false), r->frequencies->values,
                                     gpu->batch.tables[0].places, pairs, r->gain};
    cuda_queue(gpu, &next);
}

/* Row i comes from row from_rows[i] of the input, or from row i if from_rows is NULL. */
static void copy_rows(cuda_backend *gpu, const copy_columns_op *c, uint32_t rows, const uint32_t *from_rows) {
    launch next = cuda_launch_of(copy_kernel(), rows, c->in->device.chunks, CHUNK, 0);
    next.args.copy = (copy_args){c->in->device, cuda_output(gpu, c->out, rows, false), from_rows, c->first_column};
    cuda_queue(gpu, &next);
}

static void gather(cuda_backend *gpu, const backend_op *op) {
    copy_rows(gpu, &(copy_columns_op){op->gather.in, op->gather.out, 0}, op->rows, gpu->batch.logit_rows);
}

static void copy_columns(cuda_backend *gpu, const backend_op *op) {
    copy_rows(gpu, &op->copy_columns, op->rows, NULL);
}

static void normalise(cuda_backend *gpu, const backend_op *op) {
    const norm_op *n = &op->norm;
    launch next = cuda_launch_of(norm_kernel(), op->rows, 1, NORM_WARPS * WARP, NORM_WARPS * sizeof(float));
    next.args.norm =
        (norm_args){n->in->device, cuda_output(gpu, n->out, op->rows, false), cuda_norm(&n->norm), n->adds};
    cuda_queue(gpu, &next);
}

static void convolve(cuda_backend *gpu, const backend_op *op) {
    const convolve_op *c = &op->convolve;
    launch next = cuda_launch_of(convolve_kernel(), op->rows, c->in->device.chunks, CHUNK, 0);
    next.args.convolve = (convolve_args){c->in->device,
                                         cuda_output(gpu, c->out, op->rows, false),
                                         c->weights->device,
                                         c->base->values,
                                         gpu->batch.tables[0].places,
                                         c->taps,
                                         c->group,
                                         c->side,
                                         c->adds};
    cuda_queue(gpu, &next);
}

/* The function that queues each kind of operation. A kind that is not listed is not supported. */
static void (*const op_functions[OP_KINDS])(cuda_backend *gpu, const backend_op *op) = {
    [OP_EMBED] = embed,          [OP_ROTARY_TABLE] = fill_rotary_table,
    [OP_PROJECT] = cuda_project, [OP_FFN_UP] = cuda_ffn_up,
    [OP_NORM] = normalise,       [OP_STORE_KV] = cuda_store_kv,
    [OP_ATTEND] = cuda_attend,   [OP_CONVOLVE] = convolve,
    [OP_GATHER] = gather,        [OP_COPY_COLUMNS] = copy_columns,
    [OP_PICK] = cuda_pick,
};

/* Only the matrix products can apply a layer norm or a bias. */
static bool is_plain_rms(const backend_norm *norm) {
    return norm->kind == NORM_RMS && !norm->bias;
}

bool cuda_supports(const backend *self, const backend_op *op) {
    (void)self;
    if (backend_op_extension(op)) return false;
    if (op->kind == OP_PROJECT) return op->project.count <= PRODUCT_PARTS;
    if (op->kind == OP_NORM) return is_plain_rms(&op->norm.norm);
    if (op->kind == OP_STORE_KV) return is_plain_rms(&op->store_kv.q_norm) && is_plain_rms(&op->store_kv.k_norm);
    return op_functions[op->kind];
}

void cuda_submit(backend *self, const backend_op *op) {
    static const batch no_batch;
    cuda_backend *gpu = (cuda_backend *)self;
    if (!gpu->batch.source) describe_batch(gpu, op->batch ? op->batch : &no_batch);
    if (!cuda_supports(self, op))
        cuda_fail(gpu, PL_ERR_UNSUPPORTED, "the cuda backend does not support %s%s", backend_op_name(op->kind),
                  op_functions[op->kind] ? " in the form that this model needs" : "");
    else if (gpu->failure.status == PL_OK && op->rows)
        op_functions[op->kind](gpu, op);
}
