/* The gated delta net's recurrence. Each lane owns a column of the state, and adds its terms in order. */
#pragma once

#include "kernels/generic/rowwise.h"

enum { DELTA_VECTORS = MIN(4, PANEL / LANES) }; /* how many vectors of columns share one reading of the keys */

#define EACH_DELTA_VECTOR(v)                                                                                           \
    UNROLLED for (size_t v = 0; v < DELTA_VECTORS; v++) /* NOLINT(bugprone-macro-parentheses) */

/* One sweep over some columns of the state does three things: it adds this row's update, multiplies by this row's
 * query, and multiplies by the next row's key. That last sum adds its terms in the same order as the first sum in
 * delta_columns, so the bits do not depend on where a run of rows begins. */
INLINE void delta_step(const delta_run *run, float *state, size_t column, uint32_t row, const bool has_next,
                       vf recalled[DELTA_VECTORS]) {
    const size_t dim = run->dim;
    float *query = run->inputs + 3 * dim * row, *key = query + dim, *value = key + dim + column;
    const vf decay = vf_splat(run->decays[row]);
    vf change[DELTA_VECTORS], read[DELTA_VECTORS];
    EACH_DELTA_VECTOR(v) {
        change[v] = (vf_load(value + v * LANES) - recalled[v] * decay) * run->strengths[row];
        read[v] = recalled[v] = (vf){0};
    }
    for (size_t i = 0; i < dim; i++, state += PANEL) {
        const vf k = vf_splat(key[i]), q = vf_splat(query[i]), next_k = has_next ? vf_splat(key[3 * dim + i]) : k;
        EACH_DELTA_VECTOR(v) {
            if (!has_next && v * LANES % 16 == 0) __builtin_prefetch(state + dim * PANEL + v * LANES);
            vf cell = vf_fma(k, change[v], vf_load(state + v * LANES) * decay);
            vf_store(state + v * LANES, cell);
            read[v] = vf_fma(q, cell, read[v]);
            if (has_next) recalled[v] = vf_fma(next_k, cell, recalled[v]);
        }
    }
    EACH_DELTA_VECTOR(v) vf_store(value + v * LANES, read[v]);
}

INLINE void delta_columns(const delta_run *run, size_t column) {
    float *state = run->state + column / PANEL * run->dim * PANEL + column % PANEL;
    const float *key = run->inputs + run->dim;
    vf recalled[DELTA_VECTORS] = {0};
    for (size_t i = 0; i < run->dim; i++) EACH_DELTA_VECTOR(v)
    recalled[v] = vf_fma(vf_splat(key[i]), vf_load(state + i * PANEL + v * LANES), recalled[v]);
    for (uint32_t row = 0; row + 1 < run->rows; row++) delta_step(run, state, column, row, true, recalled);
    delta_step(run, state, column, run->rows - 1, false, recalled);
}

static void advance_delta(const delta_run *run) {
    for (size_t column = 0; column < run->dim; column += DELTA_VECTORS * LANES) delta_columns(run, column);
}
