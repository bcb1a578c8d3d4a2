/* Finishes the queries and keys of a layer, and writes keys and values to their pages. */
#include <string.h>

#include "backend/cpu/ops.h"
#include "base/mem.h"

_Static_assert((int)PAGE_TOKENS == (int)PANEL && (int)PANEL == (int)RUN,
               "a page is one panel long, and a q8 block wide");

enum { ROWS_PER_TASK = 64 };

typedef struct {
    const cpu_backend *cpu;
    const store_kv_op *op;
    const batch *batch;
    uint32_t rows, row_parts;
} store_job;

static void finish_head(const store_job *job, const backend_norm *norm, uint32_t row, float *head) {
    const backend_buffer *table = job->op->rotary_table;
    if (norm->weight) cpu_normalise(job->cpu, norm, head, head);
    if (table) job->cpu->kernels->rotate(head, buffer_row(table, row), table->cols / 2);
}

/* Writes one position's values to a row of the panel, or to a column. */
static void write_slot(const kernels *k, kv_type type, const float *values, uint32_t slot, bool as_column,
                       void *panel) {
    if (type == KV_F16) {
        uint16_t(*halves)[PANEL] = panel, column[PANEL];
        k->to_half(values, PANEL, as_column ? column : halves[slot]);
        for (size_t i = 0; as_column && i < PANEL; i++) halves[i][slot] = column[i];
        return;
    }
    q8_panel *q8 = panel;
    block_input block;
    k->prepare_input[INPUT_BLOCK](values, PANEL, &block);
    k->to_half(&block.scale, 1, &q8->scales[slot]);
    if (!as_column) memcpy(q8->q[slot], block.q, PANEL);
    for (size_t i = 0; as_column && i < PANEL; i++) q8->q[i][slot] = block.q[i];
}

static void write_head(const store_job *job, const float *head, uint32_t slot, bool is_key, uint8_t *panels) {
    const backend_state_pool *kv = job->op->pool;
    for (size_t first = 0; first < kv->shape.kv.head_dim; first += PANEL, panels += kv->panel_bytes) {
        size_t left = kv->shape.kv.head_dim - first;
        if (left >= PANEL) {
            write_slot(job->cpu->kernels, kv->shape.kv.type, head + first, slot, is_key, panels);
        } else {
            float padded[PANEL] = {0};
            memcpy(padded, head + first, left * sizeof *head);
            write_slot(job->cpu->kernels, kv->shape.kv.type, padded, slot, is_key, panels);
        }
    }
}

static void store_rows(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const store_job *job = context;
    const store_kv_op *op = job->op;
    const backend_state_pool *kv = op->pool;
    size_t dim = kv->shape.kv.head_dim, sharing = kv->shape.kv.heads / kv->shape.kv.kv_heads;
    uint32_t head = task / job->row_parts, first = task % job->row_parts * ROWS_PER_TASK;
    const batch_span *span = job->batch->spans;

    for (uint32_t row = first; row < MIN(job->rows, first + ROWS_PER_TASK); row++) {
        while (row >= span->first_row + span->row_count) span++;
        for (size_t i = 0; i < sharing; i++)
            finish_head(job, &op->q_norm, row, buffer_row(op->q, row) + (head * sharing + i) * dim);
        float *key = buffer_row(op->k, row) + head * dim;
        finish_head(job, &op->k_norm, row, key);

        uint32_t position = span->position + row - span->first_row, slot = position % PAGE_TOKENS;
        uint8_t *panels = kv_head_panels(kv, span_pages(span, &kv->shape.kv)[position / PAGE_TOKENS], op->layer, head);
        write_head(job, key, slot, true, panels);
        write_head(job, buffer_row(op->v, row) + head * dim, slot, false, panels + kv->panels * kv->panel_bytes);
    }
}

void cpu_store_kv(cpu_backend *cpu, const backend_op *op) {
    store_job job = {cpu, &op->store_kv, op->batch, op->rows, (uint32_t)ceil_div(op->rows, ROWS_PER_TASK)};
    pool_for(cpu->pool, op->store_kv.pool->shape.kv.kv_heads * job.row_parts, store_rows, &job);
}
