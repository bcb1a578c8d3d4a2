/* Kernels for scanning logits. Every instruction set gives the same bits. Inputs may hold -INFINITY. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    /* The largest value, or NaN if any value is NaN. count > 0. */
    float (*max)(const float *values, size_t count);

    /* The sum of exp((value - shift) * scale), for value <= shift and scale > 0. Also stores each term, if `terms` is
     * not NULL. Terms under 2^-120 or so are 0. */
    float (*exp_sum)(const float *values, size_t count, float shift, float scale, float *terms);

    /* Stores the rising indices of the values that are at least `floor`, and returns how many. `indices` has room for
     * `count`. */
    size_t (*select)(const float *values, size_t count, float floor, uint32_t *indices);
} vocab_kernels;
