/* What the recurrent operations have in common: taking a part of a sequence's state through the rows of its span, with
 * the snapshots and tentative rows of batch.h, and logging the inputs of those rows so that they can be replayed. */
#pragma once

#include "backend/cpu/state.h"

enum { RECURRENCE_INPUTS = 3 };

/* One operation of one recurrent layer. */
typedef struct {
    const backend_state_pool *pool;
    uint32_t layer;
    const batch *batch;
    const uint32_t *kept; /* NULL, or this is a replay of the first kept[i] tentative rows of each span i */
    const backend_buffer *inputs[RECURRENCE_INPUTS]; /* all that advances the state; none in a replay */
} recurrence;

/* The inputs of a span's rows, in the operation's buffers or, in a replay, in the log. */
typedef struct {
    float *values[RECURRENCE_INPUTS];
    size_t strides[RECURRENCE_INPUTS];
} recurrence_rows;

recurrence_rows recurrence_rows_of(const recurrence *r, uint32_t span);

static inline float *recurrence_input(const recurrence_rows *rows, size_t input, uint32_t row) {
    return rows->values[input] + row * rows->strides[input];
}

/* The layer's state in a block of its pool. */
float *recurrence_state(const recurrence *r, uint32_t block);

/* A part of a layer's state that one task can advance by itself, such as a head. */
typedef struct {
    size_t first, count; /* in floats */
    float *spare;        /* room for a copy, which the tentative rows advance */
    /* Advances `state` over the span's rows from `first` to `end` - 1, of which there may be none. */
    void (*advance)(const void *task, float *state, uint32_t first, uint32_t end);
    const void *task;
} recurrence_part;

/* Takes the part through the rows of span number `index`. */
void recurrence_advance(const recurrence *r, uint32_t index, const recurrence_part *part);

/* Copies the inputs of the tentative rows to the pool's log. In a replay it does nothing. */
void recurrence_log(const recurrence *r);

/* The size of the log that a pool of this shape needs. */
size_t recurrence_log_bytes(const state_pool_shape *shape);
