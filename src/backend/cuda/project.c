/* Chooses the kernel for a matrix product, and divides its outputs and its shared memory among the thread blocks.
 *
 * A decode kernel has one block for each multiprocessor, and takes half of its resources. The next kernel waits in the
 * other half with its first weights already loaded. The one after that gets the first half again, so the blocks stay
 * evenly spread. */
#include "backend/cuda/state.h"

enum { MOST_PREPARED_BYTES = 24 << 10 };

static uint32_t sides_of(const product_args *a) {
    return 1 + is_gated(a->finish);
}

static size_t prepared_bytes(const product_args *a) {
    return a->in.halves ? 0 : a->rows * narrow_row_words(a->in.chunks) * sizeof(uint32_t);
}

static void provide_inputs(cuda_backend *gpu, backend_buffer *in, product_args *a) {
    bool ready = !a->norm.weight && in->halves_rows == a->rows;
    if (!ready && a->rows <= NARROW_ROWS && prepared_bytes(a) <= MOST_PREPARED_BYTES) return;
    a->in.halves = cuda_halves(gpu, in, a->rows);
    if (ready) return;
    in->halves_rows = 0;
    bool decoding = a->rows <= MAX_STREAMED_ROWS;
    size_t blocks = MAX(a->rows, decoding ? (uint32_t)gpu->device.multiProcessorCount : 0);
    launch next = cuda_launch_of(prepare_kernel(), blocks, 1, PREPARE_WARPS * WARP,
                                 decoding ? gpu->half_shared : 2 * sizeof(float) * a->in.chunks);
    next.args.product = (product_args){.in = a->in, .norm = a->norm, .rows = a->rows};
    cuda_queue(gpu, &next);
}

/* Returns the fewest groups per thread block with which `blocks` blocks cover the outputs, but at most `most`. */
static uint32_t groups_per_block(const product_args *a, uint32_t parts, size_t blocks, uint32_t most) {
    size_t all = 0;
    for (uint32_t i = 0; i < parts; i++) all += a->matrices[i].groups;
    blocks = round_up(ceil_div(all, most), blocks);
    for (uint32_t groups = (uint32_t)ceil_div(all, blocks);; groups++) {
        size_t needed = 0;
        for (uint32_t i = 0; i < parts; i++) needed += ceil_div(a->matrices[i].groups, groups);
        if (needed <= blocks || groups >= most) return groups;
    }
}

/* Divides the thread blocks among the parts, and returns their number. The last part gets any more that it takes to
 * make that a multiple of `wanted`. */
static uint32_t deal_blocks(product_args *a, uint32_t parts, uint32_t groups_each, uint32_t wanted) {
    uint32_t end = 0;
    for (uint32_t i = 0; i < PRODUCT_PARTS; i++) {
        uint32_t first = end, groups = a->matrices[i].groups;
        if (i < parts) end += (uint32_t)ceil_div(groups, groups_each);
        if (i + 1 == parts && wanted) end = (uint32_t)MIN(round_up(end, wanted), first + groups);
        a->block_ends[i] = end;
    }
    return end;
}

static launch plan_streamed(const cuda_backend *gpu, product_args *a, uint32_t parts) {
    input_order order = order_for(a->rows);
    uint32_t warps = STREAMED_WARPS(order), rows = MIN(a->rows, TILE_ROWS), chunks = a->in.chunks;
    uint32_t processors = (uint32_t)gpu->device.multiProcessorCount;
    size_t scale_bytes = sides_of(a) * GROUP * 2 * sizeof(float),
           partial_bytes = sides_of(a) * chunks * rows * GROUP * sizeof(float);
    size_t sum_bytes = a->in.halves ? 0 : round_up(2 * rows * chunks * sizeof(float), 16);
    size_t fixed = SIGNAL_BYTES + prepared_bytes(a) + sum_bytes, layer = (size_t)warps * a->slot_bytes;

    /* The partial sums get the shared memory that is left after two tiles for each warp. If that is too little, there
     * are more thread blocks than run at once. */
    size_t room = gpu->half_shared - MIN(gpu->half_shared, fixed + 2 * layer);
    uint32_t groups =
        groups_per_block(a, parts, processors, (uint32_t)MAX(1, MAX(room, 12 << 10) / (scale_bytes + partial_bytes)));
    uint32_t blocks = deal_blocks(a, parts, groups, processors);
    fixed += groups * (scale_bytes + partial_bytes);
    uint32_t most_depth = order == INPUTS_FEW ? 2 : MAX_RING_DEPTH; /* deeper rings measured slower */
    a->depth = (uint32_t)MAX(1, MIN(most_depth, (gpu->half_shared - MIN(gpu->half_shared, fixed)) / layer));

    a->inputs_at = (uint32_t)(SIGNAL_BYTES + a->depth * layer);
    a->sums_at = a->inputs_at + (uint32_t)prepared_bytes(a);
    a->scales_at = a->sums_at + (uint32_t)sum_bytes;
    a->partials_at = a->scales_at + (uint32_t)(groups * scale_bytes);
    return cuda_launch_of(streamed_product_kernel(order), blocks, ceil_div(a->rows, TILE_ROWS), warps * WARP,
                          MAX(gpu->half_shared, fixed + a->depth * layer));
}

static launch plan_tiled(const cuda_backend *gpu, product_args *a, uint32_t parts) {
    size_t stage = TILED_ROW_TILES * INPUT_TILE_WORDS * sizeof(uint32_t) + 2 * TILED_WARPS * a->slot_bytes;
    a->depth = (uint32_t)MAX(1, MIN(MAX_TILED_STAGES, (gpu->most_shared - SIGNAL_BYTES) / stage));
    return cuda_launch_of(tiled_product_kernel(), deal_blocks(a, parts, 2 * TILED_WARPS / sides_of(a), 0),
                          ceil_div(a->rows, TILED_ROW_TILES * TILE_ROWS), TILED_WARPS * WARP,
                          SIGNAL_BYTES + a->depth * stage);
}

/* Each linear that has an output buffer is one part of the product. A gate has none. */
static void queue_product(cuda_backend *gpu, const project_op *op, uint32_t rows, finish_kind finish) {
    product_args a = {.in = op->in->device, .norm = cuda_norm(&op->norm), .rows = rows};
    a.finish = finish;
    bool activates = finish != FINISH_STORE && finish != FINISH_ADD;
    provide_inputs(gpu, (backend_buffer *)op->in, &a);
    a.slot_bytes = tile_bytes(4, SCALES_STEP); /* the least */
    uint32_t parts = 0;
    for (uint32_t i = 0; i < op->count; i++) {
        a.matrices[i] = op->linears[i].matrix->device;
        a.matrices[i].bias = op->linears[i].bias ? op->linears[i].bias->values : NULL;
        a.slot_bytes = MAX(a.slot_bytes, a.matrices[i].tile_bytes);
        if (op->outs[i]) a.outs[parts++] = cuda_output(gpu, op->outs[i], rows, activates);
    }
    launch next = rows <= MAX_STREAMED_ROWS ? plan_streamed(gpu, &a, parts) : plan_tiled(gpu, &a, parts);
    next.args.product = a;
    cuda_queue(gpu, &next);
}

void cuda_project(cuda_backend *gpu, const backend_op *op) {
    queue_product(gpu, &op->project, op->rows, op->project.adds ? FINISH_ADD : FINISH_STORE);
}

void cuda_ffn_up(cuda_backend *gpu, const backend_op *op) {
    static const finish_kind finishes[] = {
        [FFN_SILU_GATED] = FINISH_SILU_GATED, [FFN_GELU] = FINISH_GELU, [FFN_GELU_GATED] = FINISH_GELU_GATED};
    const ffn_up_op *ffn = &op->ffn_up;
    project_op both = {
        ffn->in, ffn->norm, ffn->activation == FFN_GELU ? 1 : 2, {ffn->up, ffn->gate}, .outs = {ffn->out}};
    queue_product(gpu, &both, op->rows, finishes[ffn->activation]);
}
