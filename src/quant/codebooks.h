/* Reads the blocks of the types whose weights are points of a codebook, for the decoders and for backends that repack
 * them. A weight is d * unit * (2 * scale + 1) * levels[its digit of the point + 8 * its sign]. */
#pragma once

#include <stdbool.h>

#include "quant/codes.h"

#define EACH_CODEBOOK_TYPE(X) X(IQ1_S) X(IQ1_M) X(IQ2_XXS) X(IQ2_XS) X(IQ2_S) X(IQ3_XXS) X(IQ3_S)

/* A digit of 2 bits has its levels twice, so that the bit between it and the sign does not matter. In IQ1 the sign
 * moves -8, 0 and 8 down by 1 instead of up. */
static const int8_t iq1_levels[16] = {-7, 1, 9, 0, -7, 1, 9, 0, -9, -1, 7, 0, -9, -1, 7, 0};
static const int8_t iq2_levels[16] = {8, 25, 43, 0, 8, 25, 43, 0, -8, -25, -43, 0, -8, -25, -43, 0};
static const int8_t iq3_xxs_levels[16] = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
static const int8_t iq3_s_levels[16] = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};

typedef struct {
    uint32_t index_bits; /* 0 for a type that has no codebook */
    uint32_t digit_bits; /* a point has eight digits of 2 bits or four of 3, lowest first */
    const int8_t *levels;
    float unit;
    bool halved;      /* there is a scale for each 16 weights, and not for each 32 */
    bool shares_sign; /* a point has one sign for all its weights */
} codebook_shape;

ALWAYS_INLINE codebook_shape codebook_shape_of(quant_type type) {
    switch (type) {
    case QUANT_IQ1_S:
    case QUANT_IQ1_M:
        return (codebook_shape){11, 2, iq1_levels, 0.125f, .halved = type == QUANT_IQ1_M, .shares_sign = true};
    case QUANT_IQ2_XXS:
        return (codebook_shape){8, 2, iq2_levels, .unit = 0.125f};
    case QUANT_IQ2_XS:
    case QUANT_IQ2_S:
        return (codebook_shape){type == QUANT_IQ2_S ? 10 : 9, 2, iq2_levels, 0.125f, .halved = true};
    case QUANT_IQ3_XXS:
        return (codebook_shape){8, 3, iq3_xxs_levels, .unit = 0.25f};
    case QUANT_IQ3_S:
        return (codebook_shape){9, 3, iq3_s_levels, .unit = 1};
    default:
        return (codebook_shape){0};
    }
}

const uint16_t *codebook_points(quant_type type);

/* Eight neighbouring weights. Only the IQ3 types have a second point. */
typedef struct {
    uint32_t indices[2], signs, scale;
} codebook_eight;

ALWAYS_INLINE uint32_t file_field(const uint8_t *bytes, size_t index, size_t bits) {
    return bytes[index * bits / 8] >> index * bits % 8 & ((1u << bits) - 1);
}

/* Only seven of eight signs are stored. The last is chosen so that the number of negative ones is even. */
ALWAYS_INLINE uint32_t with_last_sign(uint32_t signs) {
    return (signs & 127) | (uint32_t)__builtin_parity(signs & 127) << 7;
}

/* A block starts with a half, d, except in IQ1_M. The offsets below are those of its other fields. */

ALWAYS_INLINE codebook_eight iq1_s_eight(const uint8_t *block, size_t i) {
    enum { LOW = 2, RUNS = 34 };
    uint32_t run = file_short(block + RUNS, i / 4);
    return (codebook_eight){{block[LOW + i] | (run >> i % 4 * 3 & 7) << 8}, (run >> 15) * 255, run >> 12 & 7};
}

enum { IQ1_M_SCALES = 48 };

ALWAYS_INLINE codebook_eight iq1_m_eight(const uint8_t *block, size_t i) {
    enum { HIGH = 32 };
    uint32_t high = file_field(block + HIGH, i, 4);
    return (codebook_eight){
        {block[i] | (high & 7) << 8}, (high >> 3) * 255, file_short(block + IQ1_M_SCALES, i / 8) >> i / 2 % 4 * 3 & 7};
}

/* Each run of 32 has four bytes of points, then a word of 7 signs for each, and a scale. */
ALWAYS_INLINE codebook_eight iq2_xxs_eight(const uint8_t *block, size_t i) {
    const uint8_t *run = block + 2 + i / 4 * 8;
    uint32_t word = file_word(run + 4);
    return (codebook_eight){{run[i % 4]}, with_last_sign(word >> i % 4 * 7), word >> 28};
}

ALWAYS_INLINE codebook_eight iq2_xs_eight(const uint8_t *block, size_t i) {
    enum { POINTS_AND_SIGNS = 2, SCALES = 66 };
    uint32_t both = file_short(block + POINTS_AND_SIGNS, i);
    return (codebook_eight){{both & 511}, with_last_sign(both >> 9), file_field(block + SCALES, i / 2, 4)};
}

ALWAYS_INLINE codebook_eight iq2_s_eight(const uint8_t *block, size_t i) {
    enum { LOW = 2, SIGNS = 34, HIGH = 66, SCALES = 74 };
    return (codebook_eight){
        {block[LOW + i] | file_field(block + HIGH, i, 2) << 8}, block[SIGNS + i], file_field(block + SCALES, i / 2, 4)};
}

ALWAYS_INLINE codebook_eight iq3_xxs_eight(const uint8_t *block, size_t i) {
    enum { POINTS = 2, SIGNS_AND_SCALES = 66 };
    const uint8_t *two = block + POINTS + 2 * i;
    uint32_t word = file_word(block + SIGNS_AND_SCALES + i / 4 * 4);
    return (codebook_eight){{two[0], two[1]}, with_last_sign(word >> i % 4 * 7), word >> 28};
}

ALWAYS_INLINE codebook_eight iq3_s_eight(const uint8_t *block, size_t i) {
    enum { LOW = 2, HIGH = 66, SIGNS = 74, SCALES = 106 };
    const uint8_t *two = block + LOW + 2 * i;
    uint32_t high = file_field(block + HIGH, i, 2);
    return (codebook_eight){
        {two[0] | (high & 1) << 8, two[1] | (high & 2) << 7}, block[SIGNS + i], file_field(block + SCALES, i / 4, 4)};
}

/* Weights 8i to 8i + 7 of a block. */
ALWAYS_INLINE codebook_eight codebook_eight_at(quant_type type, const uint8_t *block, size_t i) {
    switch (type) {
    case QUANT_IQ1_S:
        return iq1_s_eight(block, i);
    case QUANT_IQ1_M:
        return iq1_m_eight(block, i);
    case QUANT_IQ2_XXS:
        return iq2_xxs_eight(block, i);
    case QUANT_IQ2_XS:
        return iq2_xs_eight(block, i);
    case QUANT_IQ2_S:
        return iq2_s_eight(block, i);
    case QUANT_IQ3_XXS:
        return iq3_xxs_eight(block, i);
    default:
        return iq3_s_eight(block, i);
    }
}

/* In IQ1_M the top nibbles of the four shorts of scales make d. */
ALWAYS_INLINE uint16_t codebook_d(quant_type type, const uint8_t *block) {
    if (type != QUANT_IQ1_M) return (uint16_t)file_short(block, 0);
    uint32_t d = 0;
    for (size_t part = 0; part < 4; part++) d |= file_short(block + IQ1_M_SCALES, part) >> 12 << 4 * part;
    return (uint16_t)d;
}
