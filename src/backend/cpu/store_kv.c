/* Finishes the queries and keys of a layer, and writes keys and values to their pages. */
#include <string.h>

#include "backend/cpu/kv_panels.h"
#include "backend/cpu/ops.h"
#include "base/exact_math.h"
#include "base/mem.h"

typedef struct {
    const cpu_backend *cpu;
    const store_kv_op *op;
    const backend_op *whole;
    uint32_t head_parts; /* 1 if a task takes every head of its rows, and otherwise the number of heads */
} store_job;

static void finish_head(const store_job *job, const backend_norm *norm, uint32_t row, float *head) {
    const backend_buffer *table = job->op->rotary_table;
    if (norm->weight) cpu_normalise(job->cpu, norm, head, head);
    if (table) job->cpu->kernels->rotate(head, buffer_row(table, row), table->cols / 2);
}

/* `floats` has the key and then the value, each padded. */
static void write_head(const store_job *job, float *floats, uint32_t slot, uint8_t *head) {
    const backend_state_pool *kv = job->op->pool;
    if (kv->is_integer) {
        job->cpu->kernels->integer_kv.store(kv->padded, floats, slot, head);
        return;
    }
    for (size_t i = 0; i < (size_t)2 * kv->panels; i++)
        kv_write_slot(job->cpu->kernels, kv->shape.kv.type, floats + i * PANEL, slot, i < kv->panels,
                      head + i * kv->panel_bytes);
}

/* Finishes the queries that share one KV head. */
static void finish_queries(const store_job *job, uint32_t row, uint32_t head, uint32_t position) {
    const store_kv_op *op = job->op;
    const kv_shape *shape = &op->pool->shape.kv;
    size_t dim = shape->head_dim, sharing = heads_sharing(op->q, shape);
    float *queries = buffer_row(op->q, row) + head * sharing * dim;
    for (size_t i = 0; i < sharing; i++) finish_head(job, &op->q_norm, row, queries + i * dim);
    if (op->temperature.strength == 0 || position < op->temperature.period) return;
    uint32_t periods = position / op->temperature.period;
    float gain = (float)(1 + op->temperature.strength * exact_log(1.0 + periods));
    job->cpu->kernels->blend(queries, gain, queries, 0, sharing * dim);
}

static void store_head(const store_job *job, uint32_t row, uint32_t head, uint32_t slot, uint8_t *cached) {
    const store_kv_op *op = job->op;
    size_t dim = op->pool->shape.kv.head_dim, padded_dim = op->pool->padded.dim;
    _Alignas(64) float key[2 * OP_MAX_HEAD_DIM];
    float *value = key + padded_dim;
    memcpy(key, buffer_row(op->k, row) + head * dim, dim * sizeof *key);
    memcpy(value, buffer_row(op->source == STORES_K_AS_V ? op->k : op->v, row) + head * dim, dim * sizeof *value);
    for (size_t i = dim; i < padded_dim; i++) key[i] = value[i] = 0;
    if (op->v_norm.weight) cpu_normalise(job->cpu, &op->v_norm, value, value);
    finish_head(job, &op->k_norm, row, key);
    if (op->pool->is_integer)
        job->cpu->kernels->product(key, kv_gains(op->pool, op->layer, head, false), padded_dim, key);
    write_head(job, key, slot, cached);
}

/* A prompt's rows were written by other threads, and have left their caches. */
static void prefetch_head(const store_kv_op *op, uint32_t row, size_t head) {
    const kv_shape *shape = &op->pool->shape.kv;
    size_t dim = shape->head_dim, queries = shape->heads / shape->kv_heads * dim;
    prefetch_floats(buffer_row(op->q, row) + head * queries, queries);
    if (op->source != STORES_NOTHING) prefetch_floats(buffer_row(op->k, row) + head * dim, dim);
    if (op->source == STORES_K_AND_V) prefetch_floats(buffer_row(op->v, row) + head * dim, dim);
}

/* Neighbouring positions share cache lines, so a task takes a page's worth of rows. */
static void store_rows(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const store_job *job = context;
    const store_kv_op *op = job->op;
    uint32_t heads = op->pool->heads / job->head_parts, first_head = task % job->head_parts * heads;
    uint32_t first = task / job->head_parts * PAGE_TOKENS;
    const batch_span *span = job->whole->batch->spans;

    for (uint32_t row = first; row < MIN(job->whole->rows, first + PAGE_TOKENS); row++) {
        uint32_t in_batch = row_in_batch(job->whole, row);
        while (in_batch >= span->first_row + span->row_count) span++;
        uint32_t position = span->position + in_batch - span->first_row;
        uint32_t page = span_pages(span, &op->pool->shape.kv)[position / PAGE_TOKENS];
        for (uint32_t head = first_head; head < first_head + heads; head++) {
            if (row + 1 < job->whole->rows) prefetch_head(op, row + 1, head);
            finish_queries(job, row, head, position);
            if (op->source != STORES_NOTHING)
                store_head(job, row, head, position % PAGE_TOKENS, kv_head(op->pool, page, op->layer, head));
        }
    }
}

/* Whole rows are read in order, which is faster, so heads are split only to occupy the threads. */
void cpu_store_kv(cpu_backend *cpu, const backend_op *op) {
    uint32_t row_parts = (uint32_t)ceil_div(op->rows, PAGE_TOKENS);
    store_job job = {cpu, &op->store_kv, op, row_parts >= 2 * pool_threads(cpu->pool) ? 1 : op->store_kv.pool->heads};
    pool_for(cpu->pool, row_parts * job.head_parts, store_rows, &job);
}
