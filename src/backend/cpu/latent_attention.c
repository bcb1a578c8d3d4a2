/* Latent attention on the CPU: stores each position's latent and rotary key, and attends to them.
 *
 * A page holds the latents once, laid out as keys. A *query* is one head of one row. All queries read the same cache,
 * so they are the rows of both products: first with a segment's keys for the scores, and then, while those are still in
 * the processor's cache, with their transposes for the weighted sums. */
#include <string.h>

#include "backend/cpu/integer_segment.h"
#include "backend/cpu/kv_panels.h"
#include "backend/cpu/ops.h"

enum {
    DECODE_QUERIES = 128, /* a run of rows with no more than these reads it only once */
    FEWEST_QUERIES = 8,   /* with fewer in a task, converting the panels would take most of the time */
    SPLIT_MAX_QUERIES = 256,
    SPLIT_TASKS_PER_THREAD = 4,
};

enum { TASK_SCRATCH, PART_SCRATCH };

/* Neighbours that rotate together are first parted into halves. Queries and keys are parted alike, so their products do
 * not change. The result is padded with zeros to whole panels. */
static void rotate_into(const cpu_backend *cpu, const latent_cache *cache, uint32_t row, const float *in, float *out) {
    size_t dim = cache->pool->shape.latent.rope_dim, pairs = dim / 2;
    if (!cache->interleaved) memcpy(out, in, dim * sizeof *out);
    for (size_t i = 0; cache->interleaved && i < pairs; i++) out[i] = in[2 * i], out[pairs + i] = in[2 * i + 1];
    memset(out + dim, 0, (round_up(dim, PANEL) - dim) * sizeof *out);
    cpu->kernels->rotate(out, buffer_row(cache->rotary_table, row), pairs);
}

/* ---- Storing ---- */

/* Neighbouring positions share cache lines, so a task takes a page's worth of rows. */
static void store_rows(void *context, uint32_t task, uint32_t thread) {
    const row_job *job = context;
    const store_latent_op *op = &job->op->store_latent;
    const backend_state_pool *kv = op->cache.pool;
    size_t latent_dim = kv->shape.latent.dim;
    float *key = cpu_thread_space(job->cpu, thread);
    for (uint32_t row = task * PAGE_TOKENS; row < MIN(job->op->rows, (task + 1) * PAGE_TOKENS); row++) {
        cpu_normalise(job->cpu, &op->norm, buffer_row(op->keys, row), key);
        rotate_into(job->cpu, &op->cache, row, buffer_row(op->keys, row) + latent_dim, key + latent_dim);
        const batch_span *span = span_of_row(job->op->batch, row);
        uint32_t position = span->position + row - span->first_row;
        uint8_t *panels = kv_head(kv, span->pages[position / PAGE_TOKENS], op->cache.layer, 0);
        if (kv->is_integer) job->cpu->kernels->integer_kv.store(kv->padded, key, position % PAGE_TOKENS, panels);
        for (size_t i = 0; !kv->is_integer && i < kv->panels; i++)
            kv_write_slot(job->cpu->kernels, kv->shape.latent.type, key + i * PANEL, position % PAGE_TOKENS, true,
                          panels + i * kv->panel_bytes);
    }
}

void cpu_store_latent(cpu_backend *cpu, const backend_op *op) {
    if (cpu_reserve_per_thread(cpu, op->store_latent.cache.pool->panels * sizeof(float[PANEL])))
        pool_for(cpu->pool, (uint32_t)ceil_div(op->rows, PAGE_TOKENS), store_rows, &(row_job){cpu, op});
}

/* ---- Attending ---- */

/* Consecutive queries of one run of rows, over a range of segments. A run's query q is head q % heads of its row q /
 * heads. */
typedef struct {
    row_run run;
    uint32_t first_query, queries;
    uint32_t first_segment, end_segment;
    uint32_t siblings; /* if above 1, this many tasks in a row have these queries, with one segment each */
    size_t first_part; /* where such a task leaves its results */
} latent_task;

typedef struct {
    const cpu_backend *cpu;
    const attend_latent_op *op;
    const backend_op *whole;
    const backend_state_pool *kv;
    latent_task *tasks;
    uint32_t task_count, most_queries;
    size_t part_count;
    softmax_layout softmax;
} latent_job;

static uint32_t row_of(const latent_job *job, const latent_task *task, uint32_t query) {
    return task->run.first_row + (task->first_query + query) / job->op->heads;
}

/* How many positions the task's query sees. */
static uint32_t reach_of(const latent_job *job, const latent_task *task, uint32_t query) {
    return task->run.position + (task->first_query + query) / job->op->heads + 1;
}

static float *head_in(const latent_job *job, const backend_buffer *buffer, const latent_task *task, uint32_t query) {
    size_t head = (task->first_query + query) % job->op->heads;
    return buffer_row(buffer, row_of(job, task, query)) + head * (buffer->cols / job->op->heads);
}

static softmax_part *split_parts(const latent_job *job, const latent_task *task) {
    return softmax_part_at(&job->softmax, job->cpu->scratch[PART_SCRATCH].data, task->first_part);
}

/* In floats, the queries are laid out as [panel][query][PANEL], which is the order in which they are read. */
static void gather_queries(const latent_job *job, const latent_task *task, const softmax_space *space) {
    const latent_shape *shape = &job->kv->shape.latent;
    size_t plain_dim = job->op->q->cols / job->op->heads - shape->rope_dim;
    float *whole = space->scores;
    for (uint32_t query = 0; query < task->queries; query++) {
        memcpy(whole, head_in(job, job->op->absorbed, task, query), shape->dim * sizeof *whole);
        rotate_into(job->cpu, &job->op->cache, row_of(job, task, query),
                    head_in(job, job->op->q, task, query) + plain_dim, whole + shape->dim);
        if (job->kv->is_integer) {
            integer_query *rounded = integer_query_at(&job->softmax, space, query);
            job->cpu->kernels->integer_kv.prepare_query(job->kv->padded, whole, job->op->scale, rounded);
            rounded->first = 0;
            rounded->end = reach_of(job, task, query);
            continue;
        }
        for (size_t i = 0; i < job->kv->panels; i++)
            memcpy((float *)space->queries + (i * task->queries + query) * PANEL, whole + i * PANEL,
                   sizeof(float[PANEL]));
    }
}

/* The panels of the page that holds `position`, or of the last page before `end`. */
static const uint8_t *panels_at(const latent_job *job, const latent_task *task, uint32_t position, uint32_t end) {
    return kv_head(job->kv, task->run.span->pages[MIN(position, end - 1) / PAGE_TOKENS], job->op->cache.layer, 0);
}

static void prefetch_with(const latent_job *job, const uint8_t *panel, panel_product *product) {
    for (size_t i = 0; i < PANEL_PREFETCHES; i++)
        product->upcoming[i] = panel + i * (job->kv->panel_bytes / PANEL_PREFETCHES);
}

static void attend_in_floats(const latent_job *job, const latent_task *task, uint32_t segment, const float *queries,
                             float *scores, softmax_part *parts) {
    const kernels *k = job->cpu->kernels;
    const backend_state_pool *kv = job->kv;
    uint32_t reach = reach_of(job, task, task->queries - 1), first = segment * SEGMENT;
    uint32_t end = MIN(reach, first + SEGMENT);

    /* scores[query][position] = queries . keys, while the next page is prefetched. */
    panel_product product = {.kind = kv->shape.latent.type == KV_F16 ? PANEL_F16 : PANEL_Q8_KEYS,
                             .end = PANEL,
                             .rows = task->queries,
                             .a_stride = PANEL,
                             .out_stride = SCORE_STRIDE};
    for (uint32_t start = first; start < end; start += PAGE_TOKENS) {
        const uint8_t *page = panels_at(job, task, start, reach), *next = panels_at(job, task, start + PANEL, reach);
        product.out = scores + (start - first);
        for (size_t i = 0; i < kv->panels; i++) {
            product.a = queries + i * task->queries * PANEL;
            product.panel = page + i * kv->panel_bytes;
            product.fresh = i == 0;
            prefetch_with(job, next + i * kv->panel_bytes, &product);
            k->multiply_panel(&product);
        }
    }

    /* Positions that only the task's later queries can see get the weight 0. */
    for (uint32_t query = 0; query < task->queries; query++) {
        float *row = scores + (size_t)query * SCORE_STRIDE;
        uint32_t seen = MAX(first, MIN(end, reach_of(job, task, query))) - first;
        softmax_weigh(&job->softmax, row, seen, softmax_part_at(&job->softmax, parts, query));
        memset(row + seen, 0, (end - first - seen) * sizeof *row);
    }

    /* values[query][dimension] = weights . latents */
    product.a_stride = SCORE_STRIDE;
    product.out_stride = job->softmax.part_bytes / sizeof(float);
    for (size_t i = 0; i < kv->shape.latent.dim / PANEL; i++) {
        product.out = parts->values + i * PANEL;
        for (uint32_t start = first; start < end; start += PAGE_TOKENS) {
            product.a = scores + (start - first);
            product.panel = panels_at(job, task, start, end) + i * kv->panel_bytes;
            product.end = MIN(PAGE_TOKENS, end - start);
            product.fresh = start == first;
            prefetch_with(job, panels_at(job, task, start + PANEL, end) + i * kv->panel_bytes, &product);
            k->multiply_transposed_panel(&product);
        }
    }
}

static void attend_segment(const latent_job *job, const latent_task *task, uint32_t segment, const softmax_space *space,
                           softmax_part *parts) {
    if (!job->kv->is_integer) {
        attend_in_floats(job, task, segment, space->queries, space->scores, parts);
        return;
    }
    uint32_t reach = reach_of(job, task, task->queries - 1), end = MIN(reach, (segment + 1) * SEGMENT);
    const cached_positions seen = {task->run.span->pages, job->op->cache.layer, 0, segment * SEGMENT, end};
    const cached_positions upcoming = {seen.pages, seen.layer, 0, end < reach ? end : 0, reach};
    integer_attend(&job->softmax, space, task->queries, &seen, &upcoming, 0, parts);
}

static void write_output(const latent_job *job, const latent_task *task, uint32_t query, softmax_part *parts) {
    softmax_part *part = softmax_part_at(&job->softmax, parts, query);
    softmax_finish(&job->softmax, part, 1 / part->sum, job->kv->shape.latent.dim,
                   head_in(job, job->op->absorbed, task, query));
}

static void attend_task(void *context, uint32_t index, uint32_t thread) {
    const latent_job *job = context;
    const latent_task *task = &job->tasks[index];
    softmax_space space = softmax_space_at(&job->softmax, cpu_thread_space(job->cpu, thread), task->queries);
    softmax_part *total = task->siblings > 1 ? split_parts(job, task) : space.total;

    gather_queries(job, task, &space);
    attend_segment(job, task, task->first_segment, &space, total);
    for (uint32_t segment = task->first_segment + 1; segment < task->end_segment; segment++) {
        attend_segment(job, task, segment, &space, space.latest);
        softmax_merge(&job->softmax, total, space.latest, task->queries);
    }
    for (uint32_t query = 0; task->siblings == 1 && query < task->queries; query++)
        write_output(job, task, query, total);
}

/* Merges the segments of query number `query` in each set of siblings. */
static void merge_siblings(void *context, uint32_t query, uint32_t thread) {
    (void)thread;
    const latent_job *job = context;
    const softmax_layout *softmax = &job->softmax;
    for (const latent_task *task = job->tasks; task < job->tasks + job->task_count; task += task->siblings) {
        if (task->siblings == 1 || query >= task->queries) continue;
        softmax_part *total = split_parts(job, task);
        for (uint32_t i = 1; i < task->siblings; i++)
            softmax_merge(softmax, softmax_part_at(softmax, total, query),
                          softmax_part_at(softmax, split_parts(job, task + i), query), 1);
        write_output(job, task, query, total);
    }
}

static void add_tasks(latent_job *job, latent_task task, bool splits) {
    uint32_t segments = (uint32_t)ceil_div(reach_of(job, &task, task.queries - 1), SEGMENT);
    task.siblings = splits ? segments : 1;
    job->most_queries = MAX(job->most_queries, task.queries);
    for (; task.first_segment < segments; task.first_segment = task.end_segment) {
        task.end_segment = splits ? task.first_segment + 1 : segments;
        task.first_part = job->part_count;
        if (task.siblings > 1) job->part_count += task.queries;
        if (job->tasks) job->tasks[job->task_count] = task;
        job->task_count++;
    }
}

/* Counts the tasks and their parts, and lists them if job->tasks is set. To occupy the threads, a short run is split
 * by segments, which costs nothing, and only then by heads, which reads the cache again. */
static void plan_tasks(latent_job *job) {
    const batch *rows = job->whole->batch;
    uint32_t threads = pool_threads(job->cpu->pool);
    uint32_t prompt_queries = softmax_block_queries(job->kv);
    bool may_split = threads > 1 && rows->span_count < threads * SPLIT_TASKS_PER_THREAD;
    job->task_count = 0;
    job->part_count = 0;
    for (row_run run = run_from(job->whole, 0); run.count; run = run_from(job->whole, run.first_row + run.count)) {
        uint32_t queries = run.count * job->op->heads;
        bool splits = may_split && queries <= SPLIT_MAX_QUERIES;
        size_t segments = splits ? ceil_div(run.position + run.count, SEGMENT) : 1;
        size_t share = ceil_div(queries, ceil_div(threads, rows->span_count * segments));
        uint32_t step =
            MIN((uint32_t)MAX(share, FEWEST_QUERIES), queries <= DECODE_QUERIES ? DECODE_QUERIES : prompt_queries);
        for (uint32_t done = 0; done < queries; done += step)
            add_tasks(job, (latent_task){run, done, .queries = MIN(step, queries - done)}, splits);
    }
}

void cpu_attend_latent(cpu_backend *cpu, const backend_op *op) {
    latent_job job = {.cpu = cpu, .op = &op->attend_latent, .whole = op, .kv = op->attend_latent.cache.pool};
    job.softmax = softmax_layout_of(cpu->kernels, job.kv, job.op->scale);
    plan_tasks(&job);
    if (!cpu_reserve(cpu, &cpu->scratch[TASK_SCRATCH], job.task_count * sizeof *job.tasks) ||
        !cpu_reserve(cpu, &cpu->scratch[PART_SCRATCH], job.part_count * job.softmax.part_bytes) ||
        !cpu_reserve_per_thread(cpu, softmax_space_bytes(&job.softmax, job.most_queries)))
        return;
    job.tasks = (latent_task *)cpu->scratch[TASK_SCRATCH].data;
    plan_tasks(&job);

    pool_for(cpu->pool, job.task_count, attend_task, &job);
    if (job.part_count) pool_for(cpu->pool, job.most_queries, merge_siblings, &job);
}
