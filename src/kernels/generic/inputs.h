/* Quantizes a row of activations into the form that the matrix kernel needs for a given type of weights. */
#pragma once

#include "kernels/generic/vector.h"

/* Returns the scale that maps the largest magnitude to 127, and also gives its inverse. A NaN counts as the largest, so
 * that it reaches the output. */
INLINE float input_scale(const float *values, int count, float *inverse) {
    vi largest = {0};
    UNROLLED for (int i = 0; i < count; i += LANES) largest = vi_max(largest, (vi)vf_load(values + i) & 0x7FFFFFFF);
    float peak = float_from_bits((uint32_t)vi_max_of_lanes(largest));
    *inverse = peak > 1e-30f ? 127 / peak : 0;
    return peak / 127;
}

/* Returns the sum of the quantized values. */
INLINE int32_t quantize_values(const float *values, int count, float inverse, int8_t *q) {
    vi sum = {0};
    UNROLLED for (int i = 0; i < count; i += LANES) {
        /* Only a value that is not finite can leave the range of a byte; wrap it, so that sums cannot overflow. */
        vi rounded = (vi)((vu)vi_round(vf_load(values + i) * inverse) << 24) >> 24;
        vi_store_i8(q + i, rounded);
        sum += rounded;
    }
    return vi_sum_of_lanes(sum);
}

static void prepare_floats(const float *values, size_t count, void *out) {
    for (float_input *block = out; count; count -= RUN, values += RUN, block += TILE_ROWS)
        memcpy(block->values, values, sizeof block->values);
}

static void prepare_blocks(const float *values, size_t count, void *out) {
    for (block_input *block = out; count; count -= RUN, values += RUN, block += TILE_ROWS) {
        float inverse;
        block->scale = input_scale(values, RUN, &inverse);
        int32_t first = quantize_values(values, 16, inverse, block->q);
        int32_t sum = first + quantize_values(values + 16, 16, inverse, block->q + 16);
        block->minus_half_sum = -16 * first;
        block->sum = (float)sum * block->scale;
        block->minus_sum[0] = -8 * sum;
        block->minus_sum[1] = -16 * sum;
        block->minus_sum[2] = -128 * sum;
    }
}

INLINE int sum_slot(int index) {
    return (index & ~3) | (index & 1) << 1 | (index >> 1 & 1);
}

static void prepare_super_blocks(const float *values, size_t count, void *out) {
    for (super_input *block = out; count; count -= SUPER_BLOCK_VALUES, block += TILE_ROWS) {
        float inverse;
        block->scale = input_scale(values, SUPER_BLOCK_VALUES, &inverse);
        for (int run = 0; run < 8; run++, values += RUN) {
            int32_t first = quantize_values(values, 16, inverse, block->q + RUN * run);
            int32_t second = quantize_values(values + 16, 16, inverse, block->q + RUN * run + 16);
            block->sums16[sum_slot(2 * run)] = (int16_t)first;
            block->sums16[sum_slot(2 * run + 1)] = (int16_t)second;
            block->sums32[sum_slot(run)] = (int16_t)(first + second);
        }
    }
}
