/* Decodes the types whose weights are points of a codebook. */
#include "quant/codebooks.h"

#include "quant/codecs.h"
#include "quant/points.h"
#include "quant/quant.h"

const uint16_t *codebook_points(quant_type type) {
    static const uint16_t *const points[QUANT_TYPE_END] = {
        [QUANT_IQ1_S] = iq1_points,     [QUANT_IQ1_M] = iq1_points,   [QUANT_IQ2_XXS] = iq2_xxs_points,
        [QUANT_IQ2_XS] = iq2_xs_points, [QUANT_IQ2_S] = iq2_s_points, [QUANT_IQ3_XXS] = iq3_xxs_points,
        [QUANT_IQ3_S] = iq3_s_points,
    };
    return points[type];
}

ALWAYS_INLINE void decode_points(quant_type type, const uint8_t *block, float *values, size_t count) {
    const codebook_shape shape = codebook_shape_of(type);
    const uint16_t *points = codebook_points(type);
    const size_t block_bytes = quant_traits_of(type)->block_bytes;
    for (; count; count -= SUPER_BLOCK_VALUES, block += block_bytes) {
        float d = half_to_float(codebook_d(type, block)) * shape.unit;
        for (size_t i = 0; i < SUPER_BLOCK_VALUES / 8; i++) {
            codebook_eight e = codebook_eight_at(type, block, i);
            uint32_t digits = points[e.indices[0]] | (shape.digit_bits == 3 ? (uint32_t)points[e.indices[1]] << 12 : 0);
            float step = d * (float)(2 * e.scale + 1);
            for (size_t n = 0; n < 8; n++, digits >>= shape.digit_bits, e.signs >>= 1)
                *values++ = step * (float)shape.levels[(digits & ((1u << shape.digit_bits) - 1)) | (e.signs & 1) << 3];
        }
    }
}

#define DEFINE_DECODER(name, type)                                                                                     \
    void decode_##name(const void *restrict blocks, float *restrict values, size_t count) {                            \
        decode_points(type, blocks, values, count);                                                                    \
    }

DEFINE_DECODER(iq1_s, QUANT_IQ1_S)
DEFINE_DECODER(iq1_m, QUANT_IQ1_M)
DEFINE_DECODER(iq2_xxs, QUANT_IQ2_XXS)
DEFINE_DECODER(iq2_xs, QUANT_IQ2_XS)
DEFINE_DECODER(iq2_s, QUANT_IQ2_S)
DEFINE_DECODER(iq3_xxs, QUANT_IQ3_XXS)
DEFINE_DECODER(iq3_s, QUANT_IQ3_S)
