/* Reads the quantized codes out of a file's blocks, for backends that repack them. A *run* is 32 values, and a *quad*
 * is 4. */
#pragma once

#include <stddef.h>
#include <string.h>

#include "quant/blocks.h"
#include "quant/type.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define BYTES(value) (0x01010101u * (value)) /* in each byte of a word */

ALWAYS_INLINE uint32_t file_word(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

ALWAYS_INLINE uint32_t file_short(const uint8_t *bytes, size_t index) {
    return bytes[2 * index] | (uint32_t)bytes[2 * index + 1] << 8;
}

/* Where a file's block keeps its fields. */
typedef struct {
    size_t codes, high, scales, d;
} file_layout;

ALWAYS_INLINE file_layout file_layout_of(quant_type type) {
    switch (type) {
    case QUANT_Q4_1:
        return (file_layout){.codes = offsetof(block_q4_1, q)};
    case QUANT_Q5_0:
        return (file_layout){.codes = offsetof(block_q5_0, q), .high = offsetof(block_q5_0, high)};
    case QUANT_Q5_1:
        return (file_layout){.codes = offsetof(block_q5_1, q), .high = offsetof(block_q5_1, high)};
    case QUANT_Q2_K:
        return (file_layout){.codes = offsetof(block_q2_k, q), .d = offsetof(block_q2_k, d)};
    case QUANT_Q3_K:
        return (file_layout){offsetof(block_q3_k, q), 0, offsetof(block_q3_k, scales), offsetof(block_q3_k, d)};
    case QUANT_Q4_K:
        return (file_layout){.codes = offsetof(block_q4_k, q), .scales = offsetof(block_q4_k, scales)};
    case QUANT_Q5_K:
        return (file_layout){offsetof(block_q5_k, q), offsetof(block_q5_k, high), offsetof(block_q5_k, scales), 0};
    case QUANT_Q6_K:
        return (file_layout){0, offsetof(block_q6_k, high), offsetof(block_q6_k, scales), offsetof(block_q6_k, d)};
    case QUANT_IQ4_XS:
        return (file_layout){.codes = offsetof(block_iq4_xs, q), .scales = offsetof(block_iq4_xs, scales_low)};
    case QUANT_MXFP4:
        return (file_layout){.codes = offsetof(block_mxfp4, q)};
    case QUANT_NVFP4:
    case QUANT_SCALED_NVFP4:
        return (file_layout){.codes = offsetof(block_nvfp4, q)};
    case QUANT_TQ1_0:
        return (file_layout){.d = offsetof(block_tq1_0, d)};
    case QUANT_TQ2_0:
        return (file_layout){.d = offsetof(block_tq2_0, d)};
    default:
        return (file_layout){.codes = offsetof(block_q4_0, q)};
    }
}

/* Bit i of a nibble goes to the lowest bit of byte i. */
ALWAYS_INLINE uint32_t spread_nibble(uint32_t nibble) {
    return (nibble & 15) * 0x00204081u & BYTES(1);
}

/* The quad of TQ1_0 that starts at value `first`. Multiplying a fraction by 3 drops its first digit. */
ALWAYS_INLINE uint32_t ternary_quad(const uint8_t *codes, int first) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    const int start = first < 160 ? 0 : first < 240 ? 160 : 240, bytes = first < 160 ? 32 : first < 240 ? 16 : 4;
    const uint32_t word = file_word(codes + start / 5 + (first - start) % bytes);
    const uint32_t power = powers[(first - start) / bytes], even = 0x00FF00FF;
    return (((word & even) * power & even) * 3 >> 8 & even) | (((word >> 8 & even) * power & even) * 3 & ~even);
}

/* A quad's codes as unsigned bytes, from a block as its file holds it. */
ALWAYS_INLINE uint32_t file_quad(quant_type type, const uint8_t *block, int run, int quad) {
    const file_layout layout = file_layout_of(type);
    const uint8_t *codes = block + layout.codes, *high = block + layout.high;
    if (type == QUANT_Q8_0) return file_word(codes + 4 * quad) ^ BYTES(128);
    if (type == QUANT_Q1_0) return spread_nibble(file_word(codes + 4 * run) >> 4 * quad);
    if (type == QUANT_TQ1_0) return ternary_quad(codes, 32 * run + 4 * quad);
    if (type == QUANT_Q2_0) {
        uint32_t pairs = codes[8 * run + quad];
        return (pairs | pairs << 6 | pairs << 12 | pairs << 18) & BYTES(3);
    }
    if (type == QUANT_NVFP4 || type == QUANT_SCALED_NVFP4)
        return file_word(codes + run * 16 + quad / 4 * 8 + quad % 2 * 4) >> (quad / 2 % 2 * 4) & BYTES(15);
    if (type == QUANT_Q2_K || type == QUANT_Q3_K || type == QUANT_TQ2_0) {
        uint32_t low = file_word(codes + run / 4 * 32 + 4 * quad) >> (run % 4 * 2) & BYTES(3);
        return type != QUANT_Q3_K ? low : low | (file_word(high + 4 * quad) >> run & BYTES(1)) << 2;
    }
    if (type == QUANT_Q6_K) {
        uint32_t low = file_word(codes + run / 4 * 64 + run % 2 * 32 + 4 * quad) >> (run / 2 % 2 * 4) & BYTES(15);
        return low | (file_word(high + run / 4 * 32 + 4 * quad) >> (run % 4 * 2) & BYTES(3)) << 4;
    }
    if (type == QUANT_Q4_K || type == QUANT_Q5_K) {
        uint32_t low = file_word(codes + run / 2 * 32 + 4 * quad) >> (run % 2 * 4) & BYTES(15);
        return type == QUANT_Q4_K ? low : low | (file_word(high + 4 * quad) >> run & BYTES(1)) << 4;
    }
    uint32_t low = file_word(codes + run * 16 + quad % 4 * 4) >> (quad / 4 * 4) & BYTES(15);
    if (type != QUANT_Q5_0 && type != QUANT_Q5_1) return low;
    return low | spread_nibble(file_word(high) >> 4 * quad) << 4;
}
