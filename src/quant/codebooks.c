/* Decodes the types whose weights are points of a codebook. They are converted on load, and have no kernels.
 *
 * A block of 256 starts with a half, d, except in IQ1_M. The offsets below are those of its other fields. */
#include "quant/codecs.h"
#include "quant/codes.h"
#include "quant/points.h"

static uint32_t short_at(const uint8_t *bytes, size_t index) {
    return bytes[2 * index] | (uint32_t)bytes[2 * index + 1] << 8;
}

static uint32_t field_at(const uint8_t *bytes, size_t index, size_t bits) {
    return bytes[index * bits / 8] >> index * bits % 8 & ((1u << bits) - 1);
}

/* Only seven of eight signs are stored. The last is chosen so that the number of negative ones is even. */
static uint32_t with_last_sign(uint32_t signs) {
    return (signs & 127) | (uint32_t)__builtin_parity(signs & 127) << 7;
}

/* Eight weights: `scale` times the levels that the digits of `point` name, negated where `signs` has a bit. */
typedef struct {
    float scale;
    uint32_t point, signs;
    const float *levels;
} eight;

static const float iq2_levels[] = {8, 25, 43};

static float odd_scale(const uint8_t *block, uint32_t code) {
    return half_to_float((uint16_t)short_at(block, 0)) * (float)(2 * code + 1);
}

/* Each run of 32 has four bytes of points, then a word of 7 signs for each, and a scale. */
static eight iq2_xxs_eight(const uint8_t *block, size_t i) {
    const uint8_t *run = block + 2 + i / 4 * 8;
    uint32_t word = file_word(run + 4);
    return (eight){odd_scale(block, word >> 28) / 8, iq2_xxs_points[run[i % 4]], with_last_sign(word >> i % 4 * 7),
                   iq2_levels};
}

static eight iq2_xs_eight(const uint8_t *block, size_t i) {
    enum { POINTS_AND_SIGNS = 2, SCALES = 66 };
    uint32_t both = short_at(block + POINTS_AND_SIGNS, i);
    return (eight){odd_scale(block, field_at(block + SCALES, i / 2, 4)) / 8, iq2_xs_points[both & 511],
                   with_last_sign(both >> 9), iq2_levels};
}

static eight iq2_s_eight(const uint8_t *block, size_t i) {
    enum { LOW = 2, SIGNS = 34, HIGH = 66, SCALES = 74 };
    return (eight){odd_scale(block, field_at(block + SCALES, i / 2, 4)) / 8,
                   iq2_s_points[block[LOW + i] | field_at(block + HIGH, i, 2) << 8], block[SIGNS + i], iq2_levels};
}

static eight iq3_xxs_eight(const uint8_t *block, size_t i) {
    enum { POINTS = 2, SIGNS_AND_SCALES = 66 };
    static const float levels[] = {4, 12, 20, 28, 36, 44, 52, 62};
    const uint8_t *two = block + POINTS + 2 * i;
    uint32_t word = file_word(block + SIGNS_AND_SCALES + i / 4 * 4);
    return (eight){odd_scale(block, word >> 28) / 4, iq3_xxs_points[two[0]] | (uint32_t)iq3_xxs_points[two[1]] << 12,
                   with_last_sign(word >> i % 4 * 7), levels};
}

static eight iq3_s_eight(const uint8_t *block, size_t i) {
    enum { LOW = 2, HIGH = 66, SIGNS = 74, SCALES = 106 };
    static const float levels[] = {1, 3, 5, 7, 9, 11, 13, 15};
    uint32_t point = 0;
    for (size_t half = 0; half < 2; half++)
        point |= (uint32_t)iq3_s_points[block[LOW + 2 * i + half] | field_at(block + HIGH, 2 * i + half, 1) << 8]
                 << 12 * half;
    return (eight){odd_scale(block, field_at(block + SCALES, i / 4, 4)), point, block[SIGNS + i], levels};
}

/* One bit moves -1, 0 and 1 up or down by an eighth. */
static const float iq1_levels[2][3] = {{-0.875f, 0.125f, 1.125f}, {-1.125f, -0.125f, 0.875f}};

static eight iq1_s_eight(const uint8_t *block, size_t i) {
    enum { LOW = 2, RUNS = 34 };
    uint32_t run = short_at(block + RUNS, i / 4);
    return (eight){odd_scale(block, run >> 12 & 7), iq1_points[block[LOW + i] | (run >> i % 4 * 3 & 7) << 8], 0,
                   iq1_levels[run >> 15]};
}

/* The top nibbles of the four shorts of scales make d. */
static eight iq1_m_eight(const uint8_t *block, size_t i) {
    enum { HIGH = 32, SCALES = 48 };
    uint32_t d = 0, high = field_at(block + HIGH, i, 4), scale = short_at(block + SCALES, i / 8) >> i / 2 % 4 * 3 & 7;
    for (size_t part = 0; part < 4; part++) d |= short_at(block + SCALES, part) >> 12 << 4 * part;
    return (eight){half_to_float((uint16_t)d) * (float)(2 * scale + 1), iq1_points[block[i] | (high & 7) << 8], 0,
                   iq1_levels[high >> 3]};
}

ALWAYS_INLINE void decode_points(size_t block_bytes, eight (*eight_at)(const uint8_t *, size_t), uint32_t digit_bits,
                                 const uint8_t *block, float *values, size_t count) {
    for (; count; count -= SUPER_BLOCK_VALUES, block += block_bytes) {
        for (size_t i = 0; i < SUPER_BLOCK_VALUES / 8; i++) {
            eight e = eight_at(block, i);
            for (size_t n = 0; n < 8; n++) {
                float value = e.scale * e.levels[e.point >> n * digit_bits & ((1u << digit_bits) - 1)];
                *values++ = float_from_bits(float_bits(value) ^ e.signs >> n << 31);
            }
        }
    }
}

#define DEFINE_DECODER(name, block_bytes, digit_bits)                                                                  \
    void decode_##name(const void *restrict blocks, float *restrict values, size_t count) {                            \
        decode_points(block_bytes, name##_eight, digit_bits, blocks, values, count);                                   \
    }

DEFINE_DECODER(iq1_s, IQ1_S_BYTES, 2)
DEFINE_DECODER(iq1_m, IQ1_M_BYTES, 2)
DEFINE_DECODER(iq2_xxs, IQ2_XXS_BYTES, 2)
DEFINE_DECODER(iq2_xs, IQ2_XS_BYTES, 2)
DEFINE_DECODER(iq2_s, IQ2_S_BYTES, 2)
DEFINE_DECODER(iq3_xxs, IQ3_XXS_BYTES, 3)
DEFINE_DECODER(iq3_s, IQ3_S_BYTES, 3)
