/* Paged attention on the CPU. softmax_parts.h says how it is split without changing the bits. */
#include <string.h>

#include "backend/cpu/integer_segment.h"
#include "backend/cpu/ops.h"
#include "base/mem.h"

enum {
    QUERIES_AHEAD = 4, /* rows lie too far apart for the processor to prefetch them */
    PREFETCH_BATCH = 2 * PANEL_PREFETCHES,
    MAX_SEGMENT_PANELS = 2 * (SEGMENT / PAGE_TOKENS) * (OP_MAX_HEAD_DIM / PANEL),
    SPLIT_MAX_ROWS = 8,
    SPLIT_TASKS_PER_THREAD = 4,
};

enum { ITEM_SCRATCH, PART_SCRATCH };

/* A few rows of one sequence, over a range of segments. A task is one item for one KV head. */
typedef struct {
    const uint32_t *pages;
    uint32_t first_row, rows, position;
    uint32_t span_end; /* the position after its span's last row */
    uint32_t first_segment, end_segment;
    bool split;        /* other items cover these rows' other segments */
    size_t first_part; /* where a split item leaves its results */
} attention_item;

typedef struct {
    const cpu_backend *cpu;
    const attend_op *op;
    const backend_op *whole;
    const backend_state_pool *kv;
    attention_item *items;
    uint32_t item_count, sharing, block_queries;
    size_t part_count; /* for one KV head */
    softmax_layout softmax;
} attend_job;

typedef struct {
    uint32_t first, end;
} range;

static range overlap(range a, range b) {
    return (range){MAX(a.first, b.first), MIN(a.end, b.end)};
}

/* Returns the positions that at least one of the item's rows, from `first` to first + rows - 1, can see. */
static range visible(const attend_job *job, const attention_item *item, uint32_t first, uint32_t rows) {
    uint32_t window = job->op->window, position = item->position + first;
    return (range){window && position >= window ? position + 1 - window : 0,
                   job->op->sees_ahead ? item->span_end : position + rows};
}

static softmax_part *split_parts(const attend_job *job, const attention_item *item, uint32_t head) {
    return softmax_part_at(&job->softmax, job->cpu->scratch[PART_SCRATCH].data,
                           head * job->part_count + item->first_part);
}

static float *query_in(const attend_job *job, const backend_buffer *buffer, const attention_item *item, uint32_t head,
                       uint32_t query) {
    size_t query_head = (size_t)head * job->sharing + query % job->sharing;
    return buffer_row(buffer, item->first_row + query / job->sharing) + query_head * job->kv->shape.kv.head_dim;
}

static range seen_in_segment(const attend_job *job, const attention_item *item, uint32_t segment) {
    return overlap((range){segment * SEGMENT, (segment + 1) * SEGMENT}, visible(job, item, 0, item->rows));
}

/* Moves on to the segment that this thread is likely to read next. */
static void next_segment(const attend_job *job, const attention_item **item, uint32_t *head, uint32_t *segment) {
    if (++*segment < (*item)->end_segment) return;
    if (++*item == job->items + job->item_count) *item = job->items, *head = (*head + 1) % job->kv->heads;
    *segment = (*item)->first_segment;
}

/* ---- A segment in floats ---- */

/* Lists a segment's panels in the order in which they are read, keys and then values. The panels that are likely to be
 * read next follow them, for prefetching. */
typedef struct {
    const uint8_t *panels[MAX_SEGMENT_PANELS + 2 * PREFETCH_BATCH];
    size_t count, next;
} panel_list;

static void list_panels(const attend_job *job, const attention_item *item, uint32_t head, range seen, size_t limit,
                        panel_list *list) {
    const backend_state_pool *kv = job->kv;
    for (size_t half = 0; half < 2; half++) {
        for (uint32_t page = seen.first / PAGE_TOKENS; page * PAGE_TOKENS < seen.end && list->count < limit; page++) {
            const uint8_t *panels = kv_head(kv, item->pages[page], job->op->layer, head);
            for (size_t i = 0; i < kv->panels && list->count < limit; i++)
                list->panels[list->count++] = panels + (half * kv->panels + i) * kv->panel_bytes;
        }
    }
}

static void list_segment(const attend_job *job, const attention_item *item, uint32_t head, uint32_t segment,
                         panel_list *list) {
    list->count = list->next = 0;
    list_panels(job, item, head, seen_in_segment(job, item, segment), MAX_SEGMENT_PANELS, list);
    for (size_t limit = list->count + 2 * PREFETCH_BATCH; list->count < limit;) {
        next_segment(job, &item, &head, &segment);
        list_panels(job, item, head, seen_in_segment(job, item, segment), limit, list);
    }
}

/* While one batch of panels is multiplied the next is prefetched, in several streams, which is faster than in one. */
static void multiply_next_panel(const attend_job *job, panel_list *list, panel_product *product) {
    const uint8_t *const *upcoming = list->panels + (list->next / PREFETCH_BATCH + 1) * PREFETCH_BATCH;
    size_t step = list->next % PREFETCH_BATCH, share = job->kv->panel_bytes / PANEL_PREFETCHES;
    for (size_t i = 0; i < PANEL_PREFETCHES; i++)
        product->upcoming[i] = upcoming[2 * i + step / PANEL_PREFETCHES] + step % PANEL_PREFETCHES * share;
    product->panel = list->panels[list->next++];
    job->cpu->kernels->multiply_panel(product);
}

/* Turns a query's scores into softmax weights. Positions that only other queries of its block can see get zero. */
static void weigh(const attend_job *job, range own, range seen, float *scores, softmax_part *part) {
    uint32_t origin = seen.first / SEGMENT * SEGMENT;
    if (own.first >= own.end) own = (range){seen.first, seen.first};
    float *first = scores + (own.first - origin);
    /* Scores are scaled only inside the exponential, so the cap is applied in their own units. */
    float cap = job->op->cap / job->op->scale;
    if (cap != 0) job->cpu->kernels->scaled_tanh(first, own.end - own.first, 1 / cap, cap);
    softmax_weigh(&job->softmax, first, own.end - own.first, part);
    for (uint32_t p = seen.first; p < own.first; p++) scores[p - origin] = 0;
    for (uint32_t p = own.end; p < seen.end; p++) scores[p - origin] = 0;
}

static void attend_in_floats(const attend_job *job, const attention_item *item, uint32_t head, uint32_t segment,
                             const float *queries, float *scores, softmax_part *parts) {
    const backend_state_pool *kv = job->kv;
    range all = {segment * SEGMENT, (segment + 1) * SEGMENT}, seen = seen_in_segment(job, item, segment);
    uint32_t first_start = seen.first / PAGE_TOKENS * PAGE_TOKENS;
    panel_list list;
    list_segment(job, item, head, segment, &list);

    panel_product product = {.kind = kv->shape.kv.type == KV_F16 ? PANEL_F16 : PANEL_Q8_KEYS,
                             .rows = item->rows * job->sharing,
                             .a_stride = job->softmax.padded_dim,
                             .out_stride = SCORE_STRIDE};
    for (uint32_t start = first_start; start < seen.end; start += PAGE_TOKENS) {
        product.out = scores + (start - all.first);
        for (uint32_t dim = 0; dim < kv->shape.kv.head_dim; dim += PANEL) {
            product.a = queries + dim;
            product.end = MIN(PANEL, kv->shape.kv.head_dim - dim);
            product.fresh = dim == 0;
            multiply_next_panel(job, &list, &product);
        }
    }

    for (uint32_t query = 0; query < product.rows; query++)
        weigh(job, overlap(all, visible(job, item, query / job->sharing, 1)), seen, scores + query * SCORE_STRIDE,
              softmax_part_at(&job->softmax, parts, query));

    if (product.kind == PANEL_Q8_KEYS) product.kind = PANEL_Q8_VALUES;
    product.a_stride = SCORE_STRIDE;
    product.out_stride = job->softmax.part_bytes / sizeof(float);
    for (uint32_t start = first_start; start < seen.end; start += PAGE_TOKENS) {
        product.a = scores + (start - all.first);
        product.first = MAX(start, seen.first) - start;
        product.end = MIN(PAGE_TOKENS, seen.end - start);
        product.fresh = start == first_start;
        for (uint32_t dim = 0; dim < kv->shape.kv.head_dim; dim += PANEL) {
            product.out = parts->values + dim;
            multiply_next_panel(job, &list, &product);
        }
    }
}

/* ---- Items ---- */

static cached_positions cached_in_segment(const attend_job *job, const attention_item *item, uint32_t head,
                                          uint32_t segment) {
    range seen = seen_in_segment(job, item, segment);
    return (cached_positions){item->pages, job->op->layer, head, seen.first, seen.end};
}

static void attend_segment(const attend_job *job, const attention_item *item, uint32_t head, uint32_t segment,
                           const softmax_space *space, softmax_part *parts) {
    if (!job->kv->is_integer) {
        attend_in_floats(job, item, head, segment, space->queries, space->scores, parts);
        return;
    }
    uint32_t queries = item->rows * job->sharing;
    cached_positions seen = cached_in_segment(job, item, head, segment);
    next_segment(job, &item, &head, &segment);
    cached_positions upcoming = cached_in_segment(job, item, head, segment);
    integer_attend(&job->softmax, space, queries, &seen, &upcoming, job->op->cap, parts);
}

static void gather_queries(const attend_job *job, const attention_item *item, uint32_t head,
                           const softmax_space *space) {
    size_t dim = job->kv->shape.kv.head_dim, padded_dim = job->softmax.padded_dim;
    for (uint32_t query = 0; query < item->rows * job->sharing; query++) {
        float *floats = job->kv->is_integer ? space->scores : (float *)space->queries + query * padded_dim;
        memcpy(floats, query_in(job, job->op->q, item, head, query), dim * sizeof *floats);
        if (query + QUERIES_AHEAD < item->rows * job->sharing)
            prefetch_floats(query_in(job, job->op->q, item, head, query + QUERIES_AHEAD), dim);
        if (!job->kv->is_integer) continue;
        integer_query *rounded = integer_query_at(&job->softmax, space, query);
        range seen = visible(job, item, query / job->sharing, 1);
        memset(floats + dim, 0, (padded_dim - dim) * sizeof *floats);
        job->cpu->kernels->product(floats, kv_gains(job->kv, job->op->layer, head, true), padded_dim, floats);
        job->cpu->kernels->integer_kv.prepare_query(job->kv->padded, floats, job->op->scale, rounded);
        rounded->first = seen.first;
        rounded->end = seen.end;
    }
}

static void merge_all(const attend_job *job, const attention_item *item, softmax_part *into, softmax_part *next) {
    softmax_merge(&job->softmax, into, next, (size_t)item->rows * job->sharing);
}

/* What a finished softmax's values must be multiplied by. A sink takes a share of the weight and adds no value. */
static float final_gain(const attend_job *job, const softmax_part *part, size_t query_head) {
    if (!job->op->has_sinks) return 1 / part->sum;
    float peaks[2] = {part->peak * job->softmax.scale, job->op->sinks->values[query_head]}, weights[2];
    job->cpu->kernels->vocab.exp_sum(peaks, 2, MAX(peaks[0], peaks[1]), 1, weights);
    return weights[0] / (part->sum * weights[0] + weights[1]);
}

static void write_outputs(const attend_job *job, const attention_item *item, uint32_t head, softmax_part *parts) {
    for (uint32_t query = 0; query < item->rows * job->sharing; query++) {
        softmax_part *part = softmax_part_at(&job->softmax, parts, query);
        if (query + QUERIES_AHEAD < item->rows * job->sharing)
            prefetch_floats(query_in(job, job->op->out, item, head, query + QUERIES_AHEAD), job->softmax.padded_dim);
        float gain = final_gain(job, part, (size_t)head * job->sharing + query % job->sharing);
        softmax_finish(&job->softmax, part, gain, job->kv->shape.kv.head_dim,
                       query_in(job, job->op->out, item, head, query));
    }
}

static void attend_item(void *context, uint32_t task, uint32_t thread) {
    const attend_job *job = context;
    const attention_item *item = &job->items[task % job->item_count];
    uint32_t head = task / job->item_count;
    softmax_space space = softmax_space_at(&job->softmax, cpu_thread_space(job->cpu, thread), job->block_queries);
    softmax_part *total = item->split ? split_parts(job, item, head) : space.total;

    gather_queries(job, item, head, &space);
    attend_segment(job, item, head, item->first_segment, &space, total);
    for (uint32_t segment = item->first_segment + 1; segment < item->end_segment; segment++) {
        attend_segment(job, item, head, segment, &space, space.latest);
        merge_all(job, item, total, space.latest);
    }
    if (!item->split) write_outputs(job, item, head, total);
}

static void merge_split_items(void *context, uint32_t head, uint32_t thread) {
    (void)thread;
    const attend_job *job = context;
    const attention_item *item = job->items, *end = item + job->item_count;
    while (item < end) {
        const attention_item *first = item++;
        if (!first->split) continue;
        softmax_part *total = split_parts(job, first, head);
        for (; item < end && item->first_row == first->first_row; item++)
            merge_all(job, item, total, split_parts(job, item, head));
        write_outputs(job, first, head, total);
    }
}

/* Adds the items for `count` rows of a span, which start at `position` and at `first_row` of the buffers. */
static void plan_rows(attend_job *job, const batch_span *span, uint32_t first_row, uint32_t position, uint32_t count,
                      bool may_split) {
    uint32_t block_rows = job->block_queries / job->sharing;
    for (uint32_t done = 0; done < count; done += block_rows) {
        attention_item item = {span_pages(span, &job->kv->shape.kv), first_row + done, MIN(block_rows, count - done),
                               position + done, .span_end = span->position + span->row_count};
        range seen = visible(job, &item, 0, item.rows);
        uint32_t first = seen.first / SEGMENT, end = (uint32_t)ceil_div(seen.end, SEGMENT);
        item.split = may_split && count <= SPLIT_MAX_ROWS && end - first > 1;
        for (item.first_segment = first; item.first_segment < end; item.first_segment = item.end_segment) {
            item.end_segment = item.split ? item.first_segment + 1 : end;
            item.first_part = job->part_count;
            if (item.split) job->part_count += item.rows * job->sharing;
            if (job->items) job->items[job->item_count] = item;
            job->item_count++;
        }
    }
}

/* Counts the items and their parts, and lists them if job->items is set. */
static void plan_items(attend_job *job, bool may_split) {
    job->item_count = 0;
    job->part_count = 0;
    if (job->whole->only_logit_rows) {
        for (row_run run = run_from(job->whole, 0); run.count; run = run_from(job->whole, run.first_row + run.count))
            plan_rows(job, run.span, run.first_row, run.position, run.count, may_split);
        return;
    }
    const batch *rows = job->whole->batch; /* sparse attention gives spans that leave some rows out */
    for (const batch_span *span = rows->spans; span < rows->spans + rows->span_count; span++)
        plan_rows(job, span, span->first_row, span->position, span->row_count, may_split);
}

void cpu_attend(cpu_backend *cpu, const backend_op *op) {
    const kv_shape *shape = &op->attend.pool->shape.kv;
    attend_job job = {.cpu = cpu,
                      .op = &op->attend,
                      .whole = op,
                      .kv = op->attend.pool,
                      .sharing = heads_sharing(op->attend.q, shape)};
    job.block_queries = MAX(job.sharing, softmax_block_queries(job.kv));
    job.softmax = softmax_layout_of(cpu->kernels, job.kv, job.op->scale);

    uint32_t threads = pool_threads(cpu->pool);
    bool may_split = threads > 1 && op->batch->span_count * shape->kv_heads < threads * SPLIT_TASKS_PER_THREAD;
    plan_items(&job, may_split);
    if (!cpu_reserve(cpu, &cpu->scratch[ITEM_SCRATCH], job.item_count * sizeof *job.items) ||
        !cpu_reserve(cpu, &cpu->scratch[PART_SCRATCH], job.part_count * shape->kv_heads * job.softmax.part_bytes) ||
        !cpu_reserve_per_thread(cpu, softmax_space_bytes(&job.softmax, job.block_queries)))
        return;
    job.items = (attention_item *)cpu->scratch[ITEM_SCRATCH].data;
    plan_items(&job, may_split);

    pool_for(cpu->pool, job.item_count * shape->kv_heads, attend_item, &job);
    if (job.part_count) pool_for(cpu->pool, shape->kv_heads, merge_split_items, &job);
}
