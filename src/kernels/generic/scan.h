/* Mamba-2's selective scan. Each lane owns a column of the state and adds its terms in order, so the bits depend
 * neither on the width of a vector nor on how many rows are taken together. */
#pragma once

#include "kernels/generic/rowwise.h"

/* A step or a decay too small to matter becomes 0, before it makes the state subnormal and slow. */
INLINE void scan_steps(const scan_run *run, float *steps, float *decays) {
    for (size_t i = 0; i < run->rows; i += LANES) {
        vf raw = vf_load(run->steps + i), step = vf_choose(raw < -40.0f, (vf){0}, vf_softplus(raw));
        vf exponent = step * run->rate;
        vf_store(steps + i, step);
        vf_store(decays + i, vf_choose(exponent < -40.0f, (vf){0}, vf_exp_negative(exponent)));
    }
}

/* A tile is `rows` rows of `vectors` vectors of columns, which keeps at most SCAN_SUMS sums in registers. */
enum { SCAN_SUMS = 4 };

/* Loads each cell of the state once, takes it through all the tile's rows in a register, and stores it. */
INLINE void scan_tile(const scan_run *run, const float *steps, const float *decays, size_t column, size_t row,
                      const size_t rows, const size_t vectors) {
    const size_t size = run->state_size, stride = run->input_stride;
    float *state = run->state + column / SCAN_STRIP * size * SCAN_STRIP + column % SCAN_STRIP;
    const float *x = run->x + row * stride + column, *b = run->b + row * stride, *c = run->c + row * stride;
    vf decay[SCAN_SUMS], input[SCAN_SUMS], sum[SCAN_SUMS];
    UNROLLED for (size_t i = 0; i < rows * vectors; i++) {
        decay[i] = vf_splat(decays[row + i / vectors]);
        input[i] = vf_load(x + i / vectors * stride + i % vectors * LANES) * steps[row + i / vectors];
        sum[i] = (vf){0};
    }
    for (size_t n = 0; n < size; n++, state += SCAN_STRIP) {
        if (!row) __builtin_prefetch(state + size * SCAN_STRIP, 1, 2);
        UNROLLED for (size_t v = 0; v < vectors; v++) {
            vf cell = vf_load(state + v * LANES);
            UNROLLED for (size_t r = 0; r < rows; r++) {
                const size_t i = r * vectors + v;
                cell = vf_fma(cell, decay[r * vectors], input[i] * b[r * stride + n]);
                sum[i] = vf_fma(cell, vf_splat(c[r * stride + n]), sum[i]);
            }
            vf_store(state + v * LANES, cell);
        }
    }
    if (!run->gates) return;
    UNROLLED for (size_t i = 0; i < rows * vectors; i++) {
        const size_t r = i / vectors, at = i % vectors * LANES;
        float *out = run->gates + (row + r) * run->gate_stride + column + at;
        vf gate = vf_load(out), y = vf_fma(vf_load(x + r * stride + at), vf_splat(run->skip), sum[i]);
        vf_store(out, y * times_sigmoid(gate, gate));
    }
}

INLINE void scan_strip(const scan_run *run, const float *steps, const float *decays, size_t first_column, size_t row,
                       const size_t rows) {
    const size_t vectors = MIN(SCAN_SUMS / rows, SCAN_STRIP / LANES);
    for (size_t column = first_column; column < first_column + SCAN_STRIP; column += vectors * LANES)
        scan_tile(run, steps, decays, column, row, rows, vectors);
}

static void scan(const scan_run *run) {
    float steps[SCAN_ROWS], decays[SCAN_ROWS];
    scan_steps(run, steps, decays);
    for (size_t column = 0; column < run->head_dim; column += SCAN_STRIP) {
        size_t row = 0;
        for (; row + 4 <= run->rows; row += 4) scan_strip(run, steps, decays, column, row, 4);
        if (run->rows & 2) scan_strip(run, steps, decays, column, row, 2);
        if (run->rows & 1) scan_strip(run, steps, decays, column, run->rows - 1, 1);
    }
}
