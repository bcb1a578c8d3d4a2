/* Paged attention on the CPU.
 *
 * Positions are cut into segments at fixed multiples of SEGMENT. A query takes a softmax over each segment by itself,
 * and these are merged in order. So the bits are the same whether one task does all the segments or each has a task of
 * its own. */
#include <string.h>

#include "backend/cpu/ops.h"
#include "base/mem.h"

enum {
    SEGMENT = 256,
    SCORE_STRIDE = SEGMENT + 16, /* keeps the rows of scores out of each other's cache sets */
    BLOCK_QUERIES = 48,          /* how many queries share one reading of the keys and values */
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

/* One query's softmax so far: its largest score, the sum of its weights, and the weighted sum of the values. */
typedef struct {
    float peak, sum;
    _Alignas(64) float values[];
} softmax_part;

typedef struct {
    const cpu_backend *cpu;
    const attend_op *op;
    const batch *batch;
    bool only_logit_rows;
    const backend_state_pool *kv;
    attention_item *items;
    uint32_t item_count, sharing, block_queries;
    size_t part_count; /* for one KV head */
    size_t padded_dim, part_bytes;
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

static softmax_part *part_at(const attend_job *job, void *parts, size_t index) {
    return (softmax_part *)((char *)parts + index * job->part_bytes);
}

static softmax_part *split_parts(const attend_job *job, const attention_item *item, uint32_t head) {
    return part_at(job, job->cpu->scratch[PART_SCRATCH].data, head * job->part_count + item->first_part);
}

static float *query_in(const attend_job *job, const backend_buffer *buffer, const attention_item *item, uint32_t head,
                       uint32_t query) {
    size_t query_head = (size_t)head * job->sharing + query % job->sharing;
    return buffer_row(buffer, item->first_row + query / job->sharing) + query_head * job->kv->shape.kv.head_dim;
}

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
            const uint8_t *panels = kv_head_panels(kv, item->pages[page], job->op->layer, head);
            for (size_t i = 0; i < kv->panels && list->count < limit; i++)
                list->panels[list->count++] = panels + (half * kv->panels + i) * kv->panel_bytes;
        }
    }
}

static range seen_in_segment(const attend_job *job, const attention_item *item, uint32_t segment) {
    return overlap((range){segment * SEGMENT, (segment + 1) * SEGMENT}, visible(job, item, 0, item->rows));
}

static void list_segment(const attend_job *job, const attention_item *item, uint32_t head, uint32_t segment,
                         panel_list *list) {
    list->count = list->next = 0;
    list_panels(job, item, head, seen_in_segment(job, item, segment), MAX_SEGMENT_PANELS, list);
    for (size_t limit = list->count + 2 * PREFETCH_BATCH; list->count < limit;) {
        if (++segment == item->end_segment) {
            if (++item == job->items + job->item_count)
                item = job->items, head = (head + 1) % job->kv->shape.kv.kv_heads;
            segment = item->first_segment;
        }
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
    const vocab_kernels *k = &job->cpu->kernels->vocab;
    uint32_t origin = seen.first / SEGMENT * SEGMENT;
    if (own.first >= own.end) {
        own = (range){seen.first, seen.first};
        part->sum = 0;
    } else {
        float *first = scores + (own.first - origin);
        /* Scores are scaled only inside the exponential, so the cap is applied in their own units. */
        float cap = job->op->cap / job->op->scale;
        if (cap != 0) job->cpu->kernels->scaled_tanh(first, own.end - own.first, 1 / cap, cap);
        part->peak = k->max(first, own.end - own.first);
        part->sum = k->exp_sum(first, own.end - own.first, part->peak, job->op->scale, first);
    }
    for (uint32_t p = seen.first; p < own.first; p++) scores[p - origin] = 0;
    for (uint32_t p = own.end; p < seen.end; p++) scores[p - origin] = 0;
}

static void attend_segment(const attend_job *job, const attention_item *item, uint32_t head, uint32_t segment,
                           const float *queries, float *scores, softmax_part *parts) {
    const backend_state_pool *kv = job->kv;
    range all = {segment * SEGMENT, (segment + 1) * SEGMENT}, seen = seen_in_segment(job, item, segment);
    uint32_t first_start = seen.first / PAGE_TOKENS * PAGE_TOKENS;
    panel_list list;
    list_segment(job, item, head, segment, &list);

    panel_product product = {.kind = kv->shape.kv.type == KV_F16 ? PANEL_F16 : PANEL_Q8_KEYS,
                             .rows = item->rows * job->sharing,
                             .a_stride = job->padded_dim,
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
              part_at(job, parts, query));

    if (product.kind == PANEL_Q8_KEYS) product.kind = PANEL_Q8_VALUES;
    product.a_stride = SCORE_STRIDE;
    product.out_stride = job->part_bytes / sizeof(float);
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

/* Merges two softmaxes. A sum of 0 marks one that saw no position, since the largest score always has the weight 1. */
static void merge(const attend_job *job, softmax_part *into, const softmax_part *next) {
    const kernels *k = job->cpu->kernels;
    if (next->sum == 0) return;
    if (into->sum == 0) {
        memcpy(into, next, job->part_bytes);
        return;
    }
    float peaks[2] = {into->peak, next->peak}, weights[2];
    into->peak = MAX(peaks[0], peaks[1]);
    k->vocab.exp_sum(peaks, 2, into->peak, job->op->scale, weights);
    into->sum = into->sum * weights[0] + next->sum * weights[1];
    k->blend(into->values, weights[0], next->values, weights[1], job->padded_dim);
}

static void merge_all(const attend_job *job, const attention_item *item, softmax_part *into, softmax_part *next) {
    for (uint32_t query = 0; query < item->rows * job->sharing; query++)
        merge(job, part_at(job, into, query), part_at(job, next, query));
}

/* What a finished softmax's values must be multiplied by. A sink takes a share of the weight and adds no value. */
static float final_gain(const attend_job *job, const softmax_part *part, size_t query_head) {
    if (!job->op->has_sinks) return 1 / part->sum;
    float peaks[2] = {part->peak * job->op->scale, job->op->sinks->values[query_head]}, weights[2];
    job->cpu->kernels->vocab.exp_sum(peaks, 2, MAX(peaks[0], peaks[1]), 1, weights);
    return weights[0] / (part->sum * weights[0] + weights[1]);
}

static void write_outputs(const attend_job *job, const attention_item *item, uint32_t head, softmax_part *parts) {
    for (uint32_t query = 0; query < item->rows * job->sharing; query++) {
        softmax_part *part = part_at(job, parts, query);
        float gain = final_gain(job, part, (size_t)head * job->sharing + query % job->sharing);
        job->cpu->kernels->blend(part->values, gain, part->values, 0, job->padded_dim);
        memcpy(query_in(job, job->op->out, item, head, query), part->values,
               job->kv->shape.kv.head_dim * sizeof(float));
    }
}

static void attend_item(void *context, uint32_t task, uint32_t thread) {
    const attend_job *job = context;
    const attention_item *item = &job->items[task % job->item_count];
    uint32_t head = task / job->item_count;
    float *queries = cpu_thread_space(job->cpu, thread), *scores = queries + job->block_queries * job->padded_dim;
    softmax_part *latest = (softmax_part *)(scores + job->block_queries * SCORE_STRIDE);
    softmax_part *total = item->split ? split_parts(job, item, head) : part_at(job, latest, job->block_queries);

    for (uint32_t query = 0; query < item->rows * job->sharing; query++)
        memcpy(queries + query * job->padded_dim, query_in(job, job->op->q, item, head, query),
               job->kv->shape.kv.head_dim * sizeof(float));
    attend_segment(job, item, head, item->first_segment, queries, scores, total);
    for (uint32_t segment = item->first_segment + 1; segment < item->end_segment; segment++) {
        attend_segment(job, item, head, segment, queries, scores, latest);
        merge_all(job, item, total, latest);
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

/* Logit rows that follow each other in one span share their reading of the cache. */
static void plan_logit_rows(attend_job *job, bool may_split) {
    const batch *rows = job->batch;
    for (uint32_t i = 0, count; i < rows->logit_row_count; i += count) {
        uint32_t row = rows->logit_rows[i];
        const batch_span *span = span_of_row(rows, row);
        uint32_t most = MIN(rows->logit_row_count - i, span->first_row + span->row_count - row);
        for (count = 1; count < most && rows->logit_rows[i + count] == row + count;) count++;
        plan_rows(job, span, i, span->position + row - span->first_row, count, may_split);
    }
}

/* Counts the items and their parts, and lists them if job->items is set. */
static void plan_items(attend_job *job, bool may_split) {
    const batch *rows = job->batch;
    job->item_count = 0;
    job->part_count = 0;
    if (job->only_logit_rows) {
        plan_logit_rows(job, may_split);
        return;
    }
    for (const batch_span *span = rows->spans; span < rows->spans + rows->span_count; span++)
        plan_rows(job, span, span->first_row, span->position, span->row_count, may_split);
}

void cpu_attend(cpu_backend *cpu, const backend_op *op) {
    const kv_shape *shape = &op->attend.pool->shape.kv;
    attend_job job = {.cpu = cpu,
                      .op = &op->attend,
                      .batch = op->batch,
                      .only_logit_rows = op->only_logit_rows,
                      .kv = op->attend.pool,
                      .sharing = shape->heads / shape->kv_heads};
    job.block_queries = MAX(job.sharing, BLOCK_QUERIES);
    job.padded_dim = round_up(shape->head_dim, PANEL);
    job.part_bytes = sizeof(softmax_part) + job.padded_dim * sizeof(float);

    uint32_t threads = pool_threads(cpu->pool);
    bool may_split = threads > 1 && op->batch->span_count * shape->kv_heads < threads * SPLIT_TASKS_PER_THREAD;
    plan_items(&job, may_split);
    size_t query_bytes = (job.padded_dim + SCORE_STRIDE) * sizeof(float) + 2 * job.part_bytes;
    if (!cpu_reserve(cpu, &cpu->scratch[ITEM_SCRATCH], job.item_count * sizeof *job.items) ||
        !cpu_reserve(cpu, &cpu->scratch[PART_SCRATCH], job.part_count * shape->kv_heads * job.part_bytes) ||
        !cpu_reserve_per_thread(cpu, job.block_queries * query_bytes))
        return;
    job.items = (attention_item *)cpu->scratch[ITEM_SCRATCH].data;
    plan_items(&job, may_split);

    pool_for(cpu->pool, job.item_count * shape->kv_heads, attend_item, &job);
    if (job.part_count) pool_for(cpu->pool, shape->kv_heads, merge_split_items, &job);
}
