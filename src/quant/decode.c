/* Decodes floats and quantized blocks to f32. The codebook types are in codebooks.c. */
#include <math.h>

#include "quant/codecs.h"
#include "quant/codes.h"

void decode_f32(const void *restrict blocks, float *restrict values, size_t count) {
    memcpy(values, blocks, count * sizeof *values);
}

void decode_f16(const void *restrict blocks, float *restrict values, size_t count) {
    const uint16_t *halves = blocks;
    FOR_EACH_VALUE(i, count, values[i] = half_to_float(halves[i]));
}

void decode_bf16(const void *restrict blocks, float *restrict values, size_t count) {
    const uint16_t *halves = blocks;
    FOR_EACH_VALUE(i, count, values[i] = bf16_to_float(halves[i]));
}

/* Value i of 32 in a run of split nibbles. */
static int nibble(const uint8_t q[16], int i) {
    return q[i % 16] >> i / 16 * 4 & 15;
}

static int five_bits(const uint8_t q[16], const uint8_t high[4], int i) {
    return nibble(q, i) | (high[i / 8] >> i % 8 & 1) << 4;
}

void decode_q8_0(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q8_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = half_to_float(b->d);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)b->q[i];
    }
}

void decode_q4_0(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q4_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = half_to_float(b->d);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)(nibble(b->q, i) - 8);
    }
}

void decode_q4_1(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q4_1 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = half_to_float(b->d), m = half_to_float(b->m);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)nibble(b->q, i) + m;
    }
}

void decode_q5_0(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q5_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = half_to_float(b->d);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)(five_bits(b->q, b->high, i) - 16);
    }
}

void decode_q5_1(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q5_1 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = half_to_float(b->d), m = half_to_float(b->m);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)five_bits(b->q, b->high, i) + m;
    }
}

void decode_iq4_nl(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q4_0 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = half_to_float(b->d);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)iq4_values[nibble(b->q, i)];
    }
}

void decode_mxfp4(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_mxfp4 *b = blocks; count; b++, values += BLOCK_VALUES, count -= BLOCK_VALUES) {
        float d = ldexpf(1, b->exponent - 128);
        for (int i = 0; i < BLOCK_VALUES; i++) values[i] = d * (float)mxfp4_values[nibble(b->q, i)];
    }
}

void decode_nvfp4(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_nvfp4 *b = blocks; count; b++, count -= NVFP4_VALUES) {
        for (int run = 0; run < 4; run++) {
            float scale = block_nvfp4_scale(b->scales[run]);
            for (int i = 0; i < 16; i++)
                *values++ = scale * (float)mxfp4_values[b->q[run * 8 + i % 8] >> i / 8 * 4 & 15];
        }
    }
}

void decode_scaled_nvfp4(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_scaled_nvfp4 *b = blocks; count; b++, values += NVFP4_VALUES, count -= NVFP4_VALUES) {
        decode_nvfp4(&b->unscaled, values, NVFP4_VALUES);
        for (int i = 0; i < NVFP4_VALUES; i++) values[i] *= float_from_bits(file_word(b->scale));
    }
}

/* For the types whose weights are d * (step * code - 1). */
ALWAYS_INLINE void decode_small(quant_type type, int block_values, size_t block_bytes, const uint8_t *block,
                                float *values, size_t count) {
    const int step = type == QUANT_Q1_0 ? 2 : 1;
    for (; count; block += block_bytes, count -= (size_t)block_values) {
        float d = half_to_float((uint16_t)file_short(block + file_layout_of(type).d, 0));
        for (int quad = 0; quad < block_values / 4; quad++) {
            uint32_t codes = file_quad(type, block, quad / 8, quad % 8);
            for (int i = 0; i < 4; i++) *values++ = d * (float)(step * (int)(codes >> 8 * i & 255) - 1);
        }
    }
}

void decode_q1_0(const void *restrict blocks, float *restrict values, size_t count) {
    decode_small(QUANT_Q1_0, Q1_0_VALUES, sizeof(block_q1_0), blocks, values, count);
}

void decode_q2_0(const void *restrict blocks, float *restrict values, size_t count) {
    decode_small(QUANT_Q2_0, Q2_0_VALUES, sizeof(block_q2_0), blocks, values, count);
}

void decode_tq1_0(const void *restrict blocks, float *restrict values, size_t count) {
    decode_small(QUANT_TQ1_0, SUPER_BLOCK_VALUES, sizeof(block_tq1_0), blocks, values, count);
}

void decode_tq2_0(const void *restrict blocks, float *restrict values, size_t count) {
    decode_small(QUANT_TQ2_0, SUPER_BLOCK_VALUES, sizeof(block_tq2_0), blocks, values, count);
}

/* Value i of a run of 16 in Q2_K or Q3_K. */
static int two_bits(const uint8_t q[64], int run, int i) {
    return q[run / 8 * 32 + run % 2 * 16 + i] >> run / 2 % 4 * 2 & 3;
}

void decode_q2_k(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q2_k *b = blocks; count; b++, values += SUPER_BLOCK_VALUES, count -= SUPER_BLOCK_VALUES) {
        for (int run = 0; run < 16; run++) {
            float scale = half_to_float(b->d) * (float)(b->scales[run] & 15);
            float min = half_to_float(b->m) * (float)(b->scales[run] >> 4);
            for (int i = 0; i < 16; i++) values[run * 16 + i] = scale * (float)two_bits(b->q, run, i) - min;
        }
    }
}

void decode_q3_k(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q3_k *b = blocks; count; b++, values += SUPER_BLOCK_VALUES, count -= SUPER_BLOCK_VALUES) {
        for (int run = 0; run < 16; run++) {
            float scale = half_to_float(b->d) * (float)block_q3_k_scale(b->scales, run);
            for (int i = 0; i < 16; i++) {
                int level = two_bits(b->q, run, i) | (b->high[run % 2 * 16 + i] >> run / 2 & 1) << 2;
                values[run * 16 + i] = scale * (float)(level - 4);
            }
        }
    }
}

/* One Q4_K or Q5_K block; `high` is all zeros for Q4_K. */
static void decode_k(float d, float m, const uint8_t scales[12], const uint8_t *restrict q,
                     const uint8_t *restrict high, float *restrict values) {
    for (int run = 0; run < 8; run++) {
        float scale = d * (float)block_k_scale(scales, run), min = m * (float)block_k_min(scales, run);
        for (int i = 0; i < 32; i++) {
            int level = (q[run / 2 * 32 + i] >> run % 2 * 4 & 15) | (high[i] >> run & 1) << 4;
            values[run * 32 + i] = scale * (float)level - min;
        }
    }
}

void decode_q4_k(const void *restrict blocks, float *restrict values, size_t count) {
    static const uint8_t no_high[32];
    for (const block_q4_k *b = blocks; count; b++, values += SUPER_BLOCK_VALUES, count -= SUPER_BLOCK_VALUES)
        decode_k(half_to_float(b->d), half_to_float(b->m), b->scales, b->q, no_high, values);
}

void decode_q5_k(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q5_k *b = blocks; count; b++, values += SUPER_BLOCK_VALUES, count -= SUPER_BLOCK_VALUES)
        decode_k(half_to_float(b->d), half_to_float(b->m), b->scales, b->q, b->high, values);
}

void decode_q6_k(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_q6_k *b = blocks; count; b++, values += SUPER_BLOCK_VALUES, count -= SUPER_BLOCK_VALUES) {
        for (int run = 0; run < 16; run++) {
            int half = run / 8, start = run % 8 * 16;
            const uint8_t *low = b->q + half * 64 + start % 64, *high = b->high + half * 32 + start % 32;
            float scale = half_to_float(b->d) * (float)b->scales[run];
            for (int i = 0; i < 16; i++) {
                int level = (low[i] >> start / 64 * 4 & 15) | (high[i] >> start / 32 * 2 & 3) << 4;
                values[run * 16 + i] = scale * (float)(level - 32);
            }
        }
    }
}

void decode_iq4_xs(const void *restrict blocks, float *restrict values, size_t count) {
    for (const block_iq4_xs *b = blocks; count; b++, values += SUPER_BLOCK_VALUES, count -= SUPER_BLOCK_VALUES) {
        for (int run = 0; run < 8; run++) {
            float scale = half_to_float(b->d) * (float)block_iq4_xs_scale(b, run);
            for (int i = 0; i < 32; i++) values[run * 32 + i] = scale * (float)iq4_values[nibble(b->q + run * 16, i)];
        }
    }
}
