/* Turns keys, values and queries into the codes of integer_kv.h, and weighted sums back. */
#pragma once

#include "kernels/generic/lanes.h"

/* A key's largest code is 16 times a value's, so that a latent's top byte is a value under the same scale. */
enum { VALUE_MAX = 127, KEY_MAX = 16 * VALUE_MAX, QUERY_MAX = 8191, WEIGHT_MAX = 255 };
_Static_assert((int64_t)KEY_CHUNK *KEY_MAX *QUERY_MAX <= INT32_MAX, "a chunk's product fits");

/* gain * 2^x for x up to 127, with a relative error of 1e-4. It is exact at 0, and stops falling at -100. */
INLINE vf vf_exp2_times(vf x, float gain) {
    x = vf_max(vf_splat(-100), x);
    vf shifted = x + (ROUNDER + 127), fraction = x - (shifted - (ROUNDER + 127));
    vf sum = vf_fma(vf_splat(0.05500876f * gain), fraction, vf_splat(0.24221138f * gain)); /* minimax */
    sum = vf_fma(vf_fma(sum, fraction, vf_splat(0.69328299f * gain)), fraction, vf_splat(gain));
    return sum * (vf)((vu)shifted << 23);
}

/* A scale is stored as the top 16 bits of the largest magnitude. Read as a fixed-point number, those are close to its
 * logarithm, and this gives that of a *bound*, which is up to 7% above it. What is not finite gives NaN. */
enum { LEAST_SCALE = (127 - 30) << 7, INFINITE_SCALE = (127 + 100) << 7 };

INLINE vf log2_of_bounds(vi scales) {
    vf logs = vf_fma(vf_from_int(scales), vf_splat(1.0f / 128), vf_splat(0.1f - 127));
    return (vf)((vi)logs | (scales >= INFINITE_SCALE));
}

/* The transform works on blocks of the largest power of two that divides `dim`. Done twice, it multiplies by that. */
INLINE size_t hadamard_block(size_t dim) {
    return dim & -dim;
}

INLINE vf hadamard_of_lanes(vf x) {
    UNROLLED for (int round = 0; round < LANE_BITS; round++) {
        vf signs = (vf)((vu)vf_splat(1) | (vu)lane_numbers() >> round << 31);
        x = vf_fma(x, signs, vf_swap_lanes(x, 1 << round));
    }
    return x;
}

/* Does the first rounds, for each `count` vectors, in registers. */
INLINE void hadamard_of_vectors(float *values, size_t dim, const int count) {
    for (const float *end = values + dim; values < end; values += (size_t)count * LANES) {
        vf x[8];
        UNROLLED for (int i = 0; i < count; i++) x[i] = hadamard_of_lanes(vf_load(values + i * LANES));
        UNROLLED for (int round = 0; round < __builtin_ctz(count); round++) {
            UNROLLED for (int i = 0; i < count; i++) {
                if (i >> round & 1) continue;
                vf a = x[i], b = x[i | 1 << round];
                x[i] = a + b;
                x[i | 1 << round] = a - b;
            }
        }
        UNROLLED for (int i = 0; i < count; i++) vf_store(values + i * LANES, x[i]);
    }
}

static void hadamard(float *values, size_t dim) {
    const size_t vectors = MIN(hadamard_block(dim) / LANES, 8);
    if (vectors == 8 || LANES <= 4)
        hadamard_of_vectors(values, dim, 8);
    else if (vectors == 4 || LANES == 8)
        hadamard_of_vectors(values, dim, 4);
    else
        hadamard_of_vectors(values, dim, 2);
    for (size_t half = vectors * LANES; half < hadamard_block(dim); half *= 2) {
        for (float *pair = values; pair < values + dim; pair += 2 * half) {
            for (size_t i = 0; i < half; i += LANES) {
                vf a = vf_load(pair + i), b = vf_load(pair + half + i);
                vf_store(pair + i, a + b);
                vf_store(pair + half + i, a - b);
            }
        }
    }
}

/* Transforms `values`, and returns their stored scale. */
static uint16_t turn(float *values, size_t dim) {
    hadamard(values, dim);
    vi largest = {0};
    for (size_t i = 0; i < dim; i += LANES) largest = vi_max(largest, (vi)vf_load(values + i) & INT32_MAX);
    int32_t scale = vi_max_of_lanes(largest) >> 16;
    return (uint16_t)MIN(MAX(scale, LEAST_SCALE), INFINITE_SCALE);
}

INLINE float bound_of(uint16_t scale) {
    return vf_exp2_times(log2_of_bounds(vi_splat(scale)), 1)[0];
}

/* Rounds PANEL values. Those that are not finite become 0, since the scale already carries their NaN. */
INLINE void round_panel(const float *values, uint16_t scale, float largest_code, int16_t codes[PANEL]) {
    typedef int16_t shorts __attribute__((vector_size(2 * LANES)));
    const vf factor = vf_splat(largest_code / bound_of(scale));
    const vi is_finite = vi_splat(scale) < INFINITE_SCALE;
    UNROLLED for (size_t i = 0; i < PANEL; i += LANES) {
        shorts rounded = __builtin_convertvector(vi_round(vf_load(values + i) * factor) & is_finite, shorts);
        memcpy(codes + i, &rounded, sizeof rounded);
    }
}

static uint16_t store_key(float *key, size_t dim, uint32_t slot, uint8_t *keys) {
    uint16_t scale = turn(key, dim);
    keys += slot * sizeof(uint32_t);
    for (size_t first = 0; first < dim; first += PANEL) {
        int16_t codes[PANEL];
        uint32_t pairs[PANEL / 8][4];
        round_panel(key + first, scale, KEY_MAX, codes);
        memcpy(pairs, codes, sizeof pairs);
        UNROLLED for (size_t i = 0; i < COUNT_OF(pairs); i++) {
            UNROLLED for (size_t row = 0; row < 3; row++) {
                uint32_t word = (pairs[i][row] << 4 & 0xFFF0FFF0) | (pairs[i][3] >> 4 * row & 0x000F000F);
                memcpy(keys, &word, sizeof word);
                keys += TILE_POSITIONS * sizeof word;
            }
        }
    }
    return scale;
}

/* Where a dimension's first word lies among a tile's values. */
INLINE size_t value_offset(size_t dim) {
    return dim / PANEL * PANEL * TILE_POSITIONS + dim % PANEL * sizeof(uint32_t);
}

static uint16_t store_value(float *value, size_t dim, uint32_t slot, uint8_t *values) {
    uint16_t scale = turn(value, dim);
    for (size_t first = 0; first < dim; first += PANEL) {
        int16_t codes[PANEL];
        uint8_t *quad = values + value_offset(first) + slot / 4 * sizeof(uint32_t[PANEL]);
        round_panel(value + first, scale, VALUE_MAX, codes);
        for (size_t i = 0; i < PANEL; i++) quad[4 * i + slot % 4] = (uint8_t)codes[i];
    }
    return scale;
}

static void store_integer_kv(integer_kv_shape shape, float *floats, uint32_t slot, uint8_t *tile) {
    uint16_t *scales = (uint16_t *)tile + slot;
    uint8_t *second = tile + integer_second_part_at(shape);
    scales[0] = store_key(floats, shape.dim, slot, tile + TILE_SCALE_BYTES);
    scales[TILE_POSITIONS] = shape.rope_dim ? store_key(floats + shape.dim, shape.rope_dim, slot, second)
                                            : store_value(floats + shape.dim, shape.dim, slot, second);
}

/* Returns what turns a product of these codes with a key's, times that key's bound, into a score. */
static float round_query(float *floats, size_t dim, float scale, int16_t *codes) {
    uint16_t stored = turn(floats, dim);
    for (size_t i = 0; i < dim; i += PANEL) round_panel(floats + i, stored, QUERY_MAX, codes + i);
    return bound_of(stored) * (scale / (INTEGER_SCORE_UNIT * QUERY_MAX * KEY_MAX * (float)hadamard_block(dim)));
}

static void prepare_integer_query(integer_kv_shape shape, float *floats, float scale, integer_query *query) {
    query->scales[0] = round_query(floats, shape.dim, scale, query->codes);
    if (shape.rope_dim)
        query->scales[1] = round_query(floats + shape.dim, shape.rope_dim, scale, query->codes + shape.dim);
}

static void restore_integer_values(integer_kv_shape shape, float *values, float gain) {
    hadamard(values, shape.dim);
    gain /= WEIGHT_MAX * VALUE_MAX * (float)hadamard_block(shape.dim);
    for (size_t i = 0; i < shape.dim; i += LANES) vf_store(values + i, vf_load(values + i) * gain);
}
