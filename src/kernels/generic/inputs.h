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

/* Quantizes 16 values. In each lane, the high half of the result sums some of them, and the low half their magnitudes,
 * so that one sum across the lanes serves both. */
INLINE vi quantize_sixteen(const float *values, float inverse, int8_t *q) {
    vi sums = {0};
    UNROLLED for (int i = 0; i < 16; i += LANES) {
        /* Only a value that is not finite can leave the range of a byte; wrap it, so that sums cannot overflow. */
        vi rounded = (vi)((vu)vi_round(vf_load(values + i) * inverse) << 24) >> 24;
        vi_store_i8(q + i, rounded);
        sums += rounded * 65536 + vi_max(rounded, -rounded);
    }
    return sums;
}

static void prepare_floats(const float *values, size_t count, void *out) {
    for (float_input *block = out; count; count -= RUN, values += RUN, block += TILE_ROWS)
        memcpy(block->values, values, sizeof block->values);
}

static void prepare_blocks(const float *values, size_t count, void *out) {
    for (block_input *block = out; count; count -= RUN, values += RUN, block += TILE_ROWS) {
        float inverse;
        block->scale = input_scale(values, RUN, &inverse);
        const vi early = quantize_sixteen(values, inverse, block->q) >> 16;
        const vi late = quantize_sixteen(values + 16, inverse, block->q + 16) >> 16;
        const int32_t both = vi_sum_of_lanes(early * 65536 + early + late), sum = (int16_t)both,
                      first = (both - sum) >> 16;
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
    for (super_input *block = out; count;
         count -= SUPER_BLOCK_VALUES, values += SUPER_BLOCK_VALUES, block += TILE_ROWS) {
        float inverse;
        block->scale = input_scale(values, SUPER_BLOCK_VALUES, &inverse);
        vi by_part[16];
        UNROLLED for (int i = 0; i < 16; i++) by_part[i] =
            quantize_sixteen(values + 16 * i, inverse, block->q + 16 * i);
        UNROLLED for (int level = 1; level <= __builtin_ctz(LANES); level++) {
            UNROLLED for (int i = 0; i < 16 >> level; i++) by_part[i] =
                vi_add_neighbours(by_part[2 * i], by_part[2 * i + 1]);
        }
        int32_t halves[16], runs[8], reach16 = 0, reach32 = 0;
        memcpy(halves, by_part, sizeof halves);
        for (int i = 0; i < 8; i++) runs[i] = halves[2 * i] + halves[2 * i + 1];
        for (int i = 0; i < 16; i++)
            block->minus_sums16[i] = -128 * (halves[i] >> 16), reach16 = MAX(reach16, halves[i] & 0xFFFF);
        for (int i = 0; i < 8; i++)
            block->minus_sums32[i] = -128 * (runs[i] >> 16), reach32 = MAX(reach32, runs[i] & 0xFFFF);
        UNROLLED for (int i = 0; i < 16; i++) block->sums16[sum_slot(i)] = (int16_t)(halves[i] >> 16);
        UNROLLED for (int i = 0; i < 8; i++) block->sums32[sum_slot(i)] = (int16_t)(runs[i] >> 16);
        block->reach16 = (int16_t)reach16;
        block->reach32 = (int16_t)reach32;
    }
}
