/* Finishes the queries and keys of a layer, and writes keys and values to their pages. */
#include <string.h>

#include "backend/cpu/kv_panels.h"
#include "backend/cpu/ops.h"
#include "base/exact_math.h"
#include "base/mem.h"

enum { ROWS_PER_TASK = 64 };

typedef struct {
    const cpu_backend *cpu;
    const store_kv_op *op;
    const backend_op *whole;
    uint32_t row_parts;
} store_job;

static void finish_head(const store_job *job, const backend_norm *norm, uint32_t row, float *head) {
    const backend_buffer *table = job->op->rotary_table;
    if (norm->weight) cpu_normalise(job->cpu, norm, head, head);
    if (table) job->cpu->kernels->rotate(head, buffer_row(table, row), table->cols / 2);
}

static void write_head(const store_job *job, const float *head, uint32_t slot, bool is_key, uint8_t *panels) {
    const backend_state_pool *kv = job->op->pool;
    for (size_t first = 0; first < kv->shape.kv.head_dim; first += PANEL, panels += kv->panel_bytes) {
        size_t left = kv->shape.kv.head_dim - first;
        if (left >= PANEL) {
            kv_write_slot(job->cpu->kernels, kv->shape.kv.type, head + first, slot, is_key, panels);
        } else {
            float padded[PANEL] = {0};
            memcpy(padded, head + first, left * sizeof *head);
            kv_write_slot(job->cpu->kernels, kv->shape.kv.type, padded, slot, is_key, panels);
        }
    }
}

/* Finishes the queries that share one KV head. */
static void finish_queries(const store_job *job, uint32_t row, uint32_t head, uint32_t position) {
    const store_kv_op *op = job->op;
    const kv_shape *shape = &op->pool->shape.kv;
    size_t dim = shape->head_dim, sharing = shape->heads / shape->kv_heads;
    float *queries = buffer_row(op->q, row) + head * sharing * dim;
    for (size_t i = 0; i < sharing; i++) finish_head(job, &op->q_norm, row, queries + i * dim);
    if (op->temperature.strength == 0 || position < op->temperature.period) return;
    uint32_t periods = position / op->temperature.period;
    float gain = (float)(1 + op->temperature.strength * exact_log(1.0 + periods));
    job->cpu->kernels->blend(queries, gain, queries, 0, sharing * dim);
}

/* The value goes first, since it may be the key as it was before its norm and rotation. */
static void store_head(const store_job *job, uint32_t row, uint32_t head, uint32_t slot, uint8_t *panels) {
    const store_kv_op *op = job->op;
    size_t first = (size_t)head * op->pool->shape.kv.head_dim;
    float *key = buffer_row(op->k, row) + first, normalised[OP_MAX_HEAD_DIM];
    const float *value = op->source == STORES_K_AS_V ? key : buffer_row(op->v, row) + first;
    if (op->v_norm.weight) {
        cpu_normalise(job->cpu, &op->v_norm, value, normalised);
        value = normalised;
    }
    write_head(job, value, slot, false, panels + op->pool->panels * op->pool->panel_bytes);
    finish_head(job, &op->k_norm, row, key);
    write_head(job, key, slot, true, panels);
}

static void store_rows(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const store_job *job = context;
    const store_kv_op *op = job->op;
    uint32_t head = task / job->row_parts, first = task % job->row_parts * ROWS_PER_TASK;
    const batch_span *span = job->whole->batch->spans;

    for (uint32_t row = first; row < MIN(job->whole->rows, first + ROWS_PER_TASK); row++) {
        uint32_t in_batch = row_in_batch(job->whole, row);
        while (in_batch >= span->first_row + span->row_count) span++;
        uint32_t position = span->position + in_batch - span->first_row;
        finish_queries(job, row, head, position);
        if (op->source == STORES_NOTHING) continue;
        uint32_t page = span_pages(span, &op->pool->shape.kv)[position / PAGE_TOKENS];
        store_head(job, row, head, position % PAGE_TOKENS, kv_head_panels(op->pool, page, op->layer, head));
    }
}

void cpu_store_kv(cpu_backend *cpu, const backend_op *op) {
    store_job job = {cpu, &op->store_kv, op, (uint32_t)ceil_div(op->rows, ROWS_PER_TASK)};
    pool_for(cpu->pool, op->store_kv.pool->shape.kv.kv_heads * job.row_parts, store_rows, &job);
}
