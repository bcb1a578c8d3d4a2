/* Converts f32 to the types that Paceline can write. The results are the same bytes as ggml's reference quantizers
 * give. */
#include <float.h>
#include <math.h>

#include "base/mem.h"
#include "quant/codecs.h"

/* Magnitudes sort as their bits do, and unlike floats, integers may be compared in any order. */
static int32_t magnitude_bits(float value) {
    return (int32_t)(float_bits(value) & 0x7FFFFFFF);
}

static float largest_magnitude(const float *block) {
    int32_t largest = 0;
    for (int i = 0; i < BLOCK_VALUES; i++) largest = MAX(largest, magnitude_bits(block[i]));
    return float_from_bits((uint32_t)largest);
}

bool values_are_within(float largest, const float *values, size_t count) {
    int32_t limit = magnitude_bits(largest), past = 0;
    FOR_EACH_VALUE(i, count, past |= limit - magnitude_bits(values[i]));
    return past >= 0;
}

/* A scale too small to invert is stored as 0 anyway. */
static float inverse_scale(float d) {
    return fabsf(d) < FLT_MIN ? 0 : 1 / d;
}

void encode_f32(const float *restrict values, void *restrict blocks, size_t count) {
    memcpy(blocks, values, count * sizeof *values);
}

void encode_f16(const float *restrict values, void *restrict blocks, size_t count) {
    uint16_t *halves = blocks;
    FOR_EACH_VALUE(i, count, halves[i] = half_from_float(values[i]));
}

void encode_bf16(const float *restrict values, void *restrict blocks, size_t count) {
    uint16_t *halves = blocks;
    FOR_EACH_VALUE(i, count, halves[i] = bf16_from_float(values[i]));
}

void encode_q8_0(const float *restrict values, void *restrict blocks, size_t count) {
    const float almost_half = 0x1.fffffep-2f; /* adding it and truncating rounds halves away from zero */
    for (block_q8_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = largest_magnitude(values) / 127, inverse = inverse_scale(d);
        b->d = half_from_float(d);
        for (int i = 0; i < BLOCK_VALUES; i++) {
            float scaled = values[i] * inverse;
            b->q[i] = (int8_t)(int32_t)(scaled + copysignf(almost_half, scaled));
        }
    }
}

/* The first value of the greatest magnitude, with its sign. */
static float extreme_value(const float *block) {
    uint32_t largest = float_bits(largest_magnitude(block)), positive = 0, negative = 0;
    for (int i = 0; i < BLOCK_VALUES; i++) {
        positive |= float_bits(block[i]) == largest;
        negative |= float_bits(block[i]) == (largest | 0x80000000);
    }
    if (positive != negative) return float_from_bits(largest | negative << 31);
    int first = 0;
    while ((uint32_t)magnitude_bits(block[first]) != largest) first++;
    return block[first];
}

void encode_q4_0(const float *restrict values, void *restrict blocks, size_t count) {
    for (block_q4_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = extreme_value(values) / -8, inverse = inverse_scale(d);
        b->d = half_from_float(d);
        uint8_t levels[BLOCK_VALUES];
        for (int i = 0; i < BLOCK_VALUES; i++) levels[i] = (uint8_t)(int32_t)(values[i] * inverse + 8.5f);
        for (int i = 0; i < 16; i++) b->q[i] = (uint8_t)(MIN(levels[i], 15) | MIN(levels[i + 16], 15) << 4);
    }
}

void encode_q5_0(const float *restrict values, void *restrict blocks, size_t count) {
    for (block_q5_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = extreme_value(values) / -16, inverse = inverse_scale(d);
        b->d = half_from_float(d);
        uint8_t levels[BLOCK_VALUES];
        for (int i = 0; i < BLOCK_VALUES; i++) levels[i] = (uint8_t)(int32_t)(values[i] * inverse + 16.5f);
        for (int i = 0; i < BLOCK_VALUES; i++) levels[i] = MIN(levels[i], 31);
        for (int i = 0; i < 16; i++) b->q[i] = (uint8_t)((levels[i] & 15) | (levels[i + 16] & 15) << 4);
        /* The product gathers the fifth bits of eight levels in its top byte. */
        for (size_t i = 0; i < sizeof b->high; i++) {
            uint64_t eight;
            memcpy(&eight, levels + 8 * i, sizeof eight);
            b->high[i] = (uint8_t)((eight >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56);
        }
    }
}
