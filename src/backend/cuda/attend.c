/* Cuts a batch's attention into items, and queues it. A short span gets an item for each tile of queries and each
 * segment, so that it spreads over the device. A prompt has enough queries to fill the device, so each of its items
 * goes through all the segments. */
#include "backend/cuda/state.h"

_Static_assert((int)PAGE_TOKENS == (int)PANEL, "a page is one panel long");

enum {
    ATTENTION_THREADS = SEGMENT_PAGES * WARP,
    MOST_SHORT_QUERIES = 128,
    MOST_STORED_ROWS = 6, /* up to here, storing inside attention is quicker than a kernel of its own */
};

static attention_args arguments_for(const cuda_backend *gpu, const backend_state_pool *kv, uint32_t layer,
                                    uint32_t rows) {
    const kv_shape *shape = &kv->shape;
    return (attention_args){
        .layer = kv->pages + kv->page_bytes / kv->layers * layer,
        .page_bytes = kv->page_bytes,
        .places = gpu->batch.tables[shape->windowed].places,
        .rows = rows,
        .kv_heads = shape->kv_heads,
        .sharing = shape->heads / shape->kv_heads,
        .head_dim = shape->head_dim,
        .panels = (uint32_t)ceil_div(shape->head_dim, PANEL),
        .slabs = (uint32_t)ceil_div(shape->head_dim, SLAB),
    };
}

void cuda_store_kv(cuda_backend *gpu, const backend_op *op) {
    const store_kv_op *store = &op->store_kv;
    attention_args a = arguments_for(gpu, store->pool, store->layer, op->rows);
    a.k = store->k->device;
    a.v = store->v->device;
    a.query_norm = cuda_norm(&store->q_norm);
    a.key_norm = cuda_norm(&store->k_norm);
    if (store->rotary_table) a.rotary_table = store->rotary_table->device;
    store->q->unfinished = (query_finish){a.query_norm, a.rotary_table};

    size_t blocks = ceil_div((size_t)op->rows * a.kv_heads * 2, ATTENTION_THREADS / WARP);
    bool decoding = op->rows <= MAX_STREAMED_ROWS; /* it then takes half of each multiprocessor, as products do */
    launch next = cuda_launch_of(store_kv_kernel(store->pool->shape.type == KV_Q8_0),
                                 MAX(blocks, decoding ? (size_t)gpu->device.multiProcessorCount : 0), 1,
                                 ATTENTION_THREADS, decoding ? gpu->half_shared : 0);
    next.args.attention = a;
    cuda_queue(gpu, &next);
}

/* Writes the items of the batch's prompts, or of its other spans, if `out` is not NULL. Returns how many. */
static uint32_t list_items(const device_batch *rows, const backend_state_pool *kv, const attention_args *a,
                           bool prompts, attention_item *out) {
    uint32_t count = 0, tile = prompts ? PROMPT_QUERY_TILES * QUERY_TILE : QUERY_TILE;
    const uint32_t *pages = rows->tables[kv->shape.windowed].pages;
    for (uint32_t i = 0; i < rows->source->span_count; pages += pages_of_span(&rows->source->spans[i++])) {
        const batch_span *span = &rows->source->spans[i];
        uint32_t queries = span->row_count * a->sharing;
        if (prompts != (queries > MOST_SHORT_QUERIES)) continue;
        for (uint32_t first = (uint32_t)round_up(queries, tile); first;) { /* the longest start first */
            first -= tile;
            attention_item item = {pages,          span->first_row, span->row_count,
                                   span->position, first,           .queries = MIN(tile, queries - first)};
            uint32_t earliest = span->position + first / a->sharing;
            item.first_segment = (a->window && earliest >= a->window ? earliest + 1 - a->window : 0) / SEGMENT;
            uint32_t last_query = (a->sees_ahead ? queries : first + item.queries) - 1;
            item.end_segment = (span->position + last_query / a->sharing) / SEGMENT + 1;
            item.parts = prompts ? 1 : item.end_segment - item.first_segment;
            for (; item.part < item.parts; item.part++, item.first_segment++, count++)
                if (out) out[count] = item;
        }
    }
    return count;
}

static const attention_plan *plan_for(cuda_backend *gpu, const attend_op *op, const attention_args *a) {
    device_batch *rows = &gpu->batch;
    for (uint32_t i = 0; i < MIN(rows->plan_count, MAX_ATTENTION_PLANS); i++)
        if (rows->plans[i].kv == op->pool && rows->plans[i].window == op->window &&
            rows->plans[i].sees_ahead == op->sees_ahead)
            return &rows->plans[i];
    attention_plan *plan = &rows->plans[rows->plan_count++ % MAX_ATTENTION_PLANS];
    *plan = (attention_plan){op->pool, op->window, op->sees_ahead, .can_store = true};
    for (int prompts = 0; prompts < 2; prompts++) {
        uint32_t count = list_items(rows, op->pool, a, prompts, NULL);
        if (!count) continue;
        /* The count is rounded up with empty items, so that a growing context seldom needs a new graph. */
        size_t wave = MAX(1, (uint32_t)gpu->device.multiProcessorCount / (a->kv_heads * a->slabs));
        plan->counts[prompts] = prompts ? count : (uint32_t)round_up(count, wave);
        attention_item *items =
            cuda_describe(gpu, plan->counts[prompts], sizeof *items, (const void **)&plan->items[prompts]);
        if (!items) return NULL;
        for (uint32_t i = list_items(rows, op->pool, a, prompts, items); i < plan->counts[prompts]; i++)
            items[i] = (attention_item){0};
    }
    for (uint32_t i = 0; i < rows->source->span_count; i++)
        if (rows->source->spans[i].row_count > MOST_STORED_ROWS || plan->counts[1]) plan->can_store = false;
    return plan;
}

/* If the last launch in the queue stores this layer's keys and values, removes it and has the attention kernel do
 * that. */
static void absorb_store(cuda_backend *gpu, bool q8, attention_args *a) {
    const launch *last = gpu->queued.count ? &gpu->queued.launches[gpu->queued.count - 1] : NULL;
    if (!last || last->kernel != store_kv_kernel(q8) || last->args.attention.layer != a->layer ||
        last->args.attention.rotary_table.values != a->rotary_table.values)
        return;
    a->k = last->args.attention.k;
    a->v = last->args.attention.v;
    a->key_norm = last->args.attention.key_norm;
    gpu->queued.count--;
}

void cuda_attend(cuda_backend *gpu, const backend_op *op) {
    const attend_op *attend = &op->attend;
    bool q8 = attend->pool->shape.type == KV_Q8_0;
    attention_args a = arguments_for(gpu, attend->pool, attend->layer, op->rows);
    a.window = attend->window;
    a.sees_ahead = attend->sees_ahead;
    a.scale = attend->scale;
    a.q = attend->q->device;
    a.query_norm = attend->q->unfinished.norm;
    a.rotary_table = attend->q->unfinished.rotary_table;
    a.out = cuda_output(gpu, attend->out, op->rows, true);
    const attention_plan *plan = plan_for(gpu, attend, &a);
    if (!plan) return;
    if (plan->can_store) absorb_store(gpu, q8, &a);

    for (int prompts = 0; prompts < 2; prompts++) {
        size_t blocks = (size_t)plan->counts[prompts] * a.kv_heads * a.slabs;
        size_t shared_bytes = attention_shared_bytes(prompts ? PROMPT_QUERY_TILES : 1, a.panels);
        if (!blocks) continue;
        a.items = plan->items[prompts];
        a.item_count = plan->counts[prompts];
        if (!prompts) {
            a.parts = cuda_reserve(gpu, &gpu->parts, ON_DEVICE, blocks * sizeof *a.parts);
            a.arrivals = cuda_reserve(gpu, &gpu->arrivals, ON_DEVICE, blocks * sizeof *a.arrivals);
            blocks = MAX(blocks, (size_t)gpu->device.multiProcessorCount);
            shared_bytes = MAX(shared_bytes, gpu->half_shared);
        }
        launch next = cuda_launch_of(attention_kernel(q8, prompts), blocks, 1, ATTENTION_THREADS, shared_bytes);
        next.args.attention = a;
        cuda_queue(gpu, &next);
    }
}
