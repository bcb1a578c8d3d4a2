#include "backend/cpu/recurrence.h"

#include <string.h>

/* The log is [tentative rows, layers, total], and an entry holds a row's inputs one after another. */
typedef struct {
    size_t widths[RECURRENCE_INPUTS], total;
} log_entry;

static log_entry entry_with(size_t first, size_t second, size_t third) {
    return (log_entry){{first, second, third}, first + second + third};
}

static log_entry entry_of(const state_pool_shape *shape) {
    if (shape->kind == STATE_SHORT_CONV) return entry_with(shape->conv.channels, shape->conv.channels, 0);
    if (shape->kind == STATE_MAMBA) return entry_with(mamba_conv(&shape->mamba).channels, shape->mamba.heads, 0);
    return entry_with(delta_channels(&shape->delta), shape->delta.value_heads, shape->delta.value_heads);
}

size_t recurrence_log_bytes(const state_pool_shape *shape) {
    return entry_of(shape).total * BATCH_MAX_TENTATIVE * shape->layers * sizeof(float);
}

static recurrence_rows rows_in_log(const recurrence *r, uint32_t span) {
    const log_entry entry = entry_of(&r->pool->shape);
    size_t layers = r->pool->shape.layers, first = 0;
    for (uint32_t i = 0; i < span; i++) first += r->batch->spans[i].tentative_rows;
    float *at = r->pool->log + (first * layers + r->layer) * entry.total;
    recurrence_rows rows;
    for (size_t i = 0; i < RECURRENCE_INPUTS; at += entry.widths[i++]) {
        rows.values[i] = at;
        rows.strides[i] = layers * entry.total;
    }
    return rows;
}

recurrence_rows recurrence_rows_of(const recurrence *r, uint32_t span) {
    if (r->kept) return rows_in_log(r, span);
    recurrence_rows rows = {0};
    for (size_t i = 0; i < RECURRENCE_INPUTS && r->inputs[i]; i++) {
        rows.values[i] = buffer_row(r->inputs[i], r->batch->spans[span].first_row);
        rows.strides[i] = r->inputs[i]->stride;
    }
    return rows;
}

void recurrence_log(const recurrence *r) {
    for (uint32_t index = 0; !r->kept && index < r->batch->span_count; index++) {
        const batch_span *span = &r->batch->spans[index];
        if (!span->tentative_rows) continue;
        const recurrence_rows log = rows_in_log(r, index);
        uint32_t first = span->first_row + span->row_count - span->tentative_rows;
        for (size_t i = 0; i < RECURRENCE_INPUTS && r->inputs[i]; i++)
            for (uint32_t row = 0; row < span->tentative_rows; row++)
                memcpy(recurrence_input(&log, i, row), buffer_row(r->inputs[i], first + row),
                       r->inputs[i]->cols * sizeof(float));
    }
}

float *recurrence_state(const recurrence *r, uint32_t block) {
    const backend_state_pool *states = r->pool;
    return (float *)(states->pages + block * states->page_bytes + r->layer * states->layer_bytes);
}

void recurrence_advance(const recurrence *r, uint32_t index, const recurrence_part *part) {
    const batch_span *span = &r->batch->spans[index];
    float *state = recurrence_state(r, span->state) + part->first;
    if (r->kept) {
        part->advance(part->task, state, 0, r->kept[index]);
        return;
    }
    size_t bytes = part->count * sizeof *state;
    if (!span->position) memset(state, 0, bytes);
    uint32_t done = 0, sure = span->row_count - span->tentative_rows;
    for (uint32_t i = 0; i < span->snapshot_count; done = span->snapshots[i++].rows) {
        part->advance(part->task, state, done, span->snapshots[i].rows);
        memcpy(recurrence_state(r, span->snapshots[i].state) + part->first, state, bytes);
    }
    part->advance(part->task, state, done, sure);
    if (span->tentative_rows) part->advance(part->task, memcpy(part->spare, state, bytes), sure, span->row_count);
}
