#include "backend/cuda/repack.h"

#include <math.h>

#include "base/half.h"
#include "base/mem.h"
#include "quant/codebooks.h"

/* The value of one unit of a code, when its bits are read as a subnormal half. */
#define CODE_UNIT 0x1p-24f

enum { RUN = 32, PAIRS = LANE_VALUES / 2 };

/* Narrower codes are held in 4 bits, IQ4 and MXFP4 as the bytes that their codes stand for, and all floats and NVFP4 as
 * halves.
 */
ALWAYS_INLINE tile_format format_of(quant_type type) {
    switch (type) {
    case QUANT_Q4_0:
    case QUANT_Q5_0:
        return (tile_format){type == QUANT_Q4_0 ? 4 : 5, SCALES_STEP};
    case QUANT_Q4_1:
    case QUANT_Q5_1:
        return (tile_format){type == QUANT_Q4_1 ? 4 : 5, SCALES_STEP_BASE};
    case QUANT_Q2_K:
    case QUANT_Q3_K:
        return (tile_format){4, type == QUANT_Q2_K ? SCALES_NIBBLES_16 : SCALES_NESTED_16};
    case QUANT_Q4_K:
    case QUANT_Q5_K:
        return (tile_format){type == QUANT_Q4_K ? 4 : 5, SCALES_NESTED};
    case QUANT_Q6_K:
        return (tile_format){6, SCALES_NESTED_16};
    case QUANT_Q8_0:
    case QUANT_IQ4_NL:
    case QUANT_IQ4_XS:
    case QUANT_MXFP4:
        return (tile_format){8, SCALES_STEP};
    default:
        return (tile_format){16, SCALES_NONE};
    }
}

/* The lowest types are first widened: to Q4_0, which holds them exactly, or the codebook types to Q8_0. */
static quant_type widened_type(quant_type type) {
    if (type == QUANT_Q1_0 || type == QUANT_Q2_0 || type == QUANT_TQ1_0 || type == QUANT_TQ2_0) return QUANT_Q4_0;
    return codebook_shape_of(type).levels ? QUANT_Q8_0 : type;
}

tile_format tile_format_of(quant_type type) {
    return format_of(widened_type(type));
}

/* Returns a power of two that brings `largest` to between 2^14 and 2^15. Weights that are not finite are left unscaled,
 * so that the damage shows in the output. */
static float scale_to_fit(float largest) {
    int twos;
    frexpf(largest, &twos);
    return isfinite(largest) ? ldexpf(1, MIN(15 - twos, 80)) : 1;
}

static uint32_t half_pair(float first, float second) {
    return half_from_float(first) | (uint32_t)half_from_float(second) << 16;
}

ALWAYS_INLINE void write_words(tile_format format, uint32_t lane, const uint32_t *words, uint8_t *tile) {
    for (uint32_t i = 0; i < lane_words(format.bits, format.scales); i++)
        ((uint32_t *)tile)[lane_word_place(format.bits, lane, i)] = words[i];
}

static float repack_floats(const float *values, size_t chunks, uint32_t output, uint8_t *tiles, size_t stride) {
    uint32_t largest = 0;
    for (size_t i = 0; i < chunks * CHUNK; i++) largest = MAX(largest, float_bits(values[i]) & 0x7FFFFFFF);
    float scale = scale_to_fit(float_from_bits(largest));
    for (size_t share = 0; share < chunks * 4; share++, values += LANE_VALUES) {
        uint16_t halves[LANE_VALUES];
        uint32_t words[PAIRS];
        for (size_t i = 0; i < LANE_VALUES; i++) halves[i] = half_from_float(values[i] * scale);
        memcpy(words, halves, sizeof words);
        write_words(format_of(QUANT_F16), output * 4 + share % 4, words, tiles + share / 4 * stride);
    }
    return HEADROOM / scale;
}

/* The inverse of pair_of in kernels/unpack.cuh. */
ALWAYS_INLINE void place_pair(uint32_t bits, uint32_t pair, uint32_t codes, uint32_t *words) {
    if (bits == 4) words[pair / 4] |= codes << pair % 4 * 4;
    if (bits == 8) words[pair / 2] |= ((codes | codes >> 8) & 0xFFFF) << pair % 2 * 16;
    if (bits == 5) {
        uint32_t *run = words + pair / 16 * 5, place = pair % 16;
        if (place < 15) run[place / 3] |= codes << place % 3 * 5;
        for (uint32_t bit = 0; place == 15 && bit < 5; bit++) run[bit] |= (codes >> bit & 0x10001) << 15;
    }
    if (bits == 6) {
        uint32_t *run = words + pair / 8 * 3, place = pair % 8;
        run[place < 6 ? place / 2 : place - 6] |= place < 6 ? codes << place % 2 * 10 : (codes & 0x3C003C) << 4;
        if (place >= 6) run[2] |= (codes & 0x30003) << (place == 6 ? 6 : 8);
    }
}

/* `run` is within the block, and `half` within the lane. */
ALWAYS_INLINE void place_run(quant_type type, const uint8_t *block, int run, uint32_t half, uint32_t *words) {
    UNROLL_FULLY
    for (uint32_t pair = 0; pair < RUN / 2; pair++) {
        uint32_t quad = file_quad(type, block, run, (int)pair / 2) >> pair % 2 * 16;
        uint32_t first = quad & 255, second = quad >> 8 & 255;
        if (type == QUANT_Q3_K) first += 4, second += 4;
        if (type == QUANT_IQ4_NL || type == QUANT_IQ4_XS)
            first = iq4_values[first] + 128, second = iq4_values[second] + 128;
        if (type == QUANT_MXFP4) first = mxfp4_values[first] + 128, second = mxfp4_values[second] + 128;
        place_pair(format_of(type).bits, half * RUN / 2 + pair, first | second << 16, words);
    }
}

/* Half 0 of a block is its `d`, and half 1 its `m`. */
ALWAYS_INLINE float half_of(quant_type type, const uint8_t *block, size_t which) {
    if (type == QUANT_MXFP4) return ldexpf(1, ((const block_mxfp4 *)block)->exponent - 128);
    uint16_t half;
    memcpy(&half, block + file_layout_of(type).d + 2 * which, sizeof half);
    return half_to_float(half);
}

ALWAYS_INLINE bool has_nested_bases(scale_kind scales) {
    return scales == SCALES_NESTED || scales == SCALES_NIBBLES_16;
}

/* Returns an upper bound of the block's steps, and of the factors of its bases. */
ALWAYS_INLINE float reach_of(quant_type type, const uint8_t *block) {
    scale_kind scales = format_of(type).scales;
    float most = type == QUANT_Q6_K ? 128 : scales >= SCALES_NESTED || type == QUANT_IQ4_XS ? 63 : 1;
    float step = most * fabsf(half_of(type, block, 0));
    float base = has_nested_bases(scales) || scales == SCALES_STEP_BASE ? fabsf(half_of(type, block, 1)) : 0;
    return MAX(step, has_nested_bases(scales) ? base : base * CODE_UNIT);
}

ALWAYS_INLINE void place_scales(quant_type type, const uint8_t *block, int run, uint32_t half, float scale,
                                uint32_t *words) {
    const uint8_t *bytes = block + file_layout_of(type).scales;
    scale_kind scales = format_of(type).scales;
    if (scales == SCALES_NESTED) {
        words[0] |= (block_k_scale(bytes, run) | (uint32_t)block_k_min(bytes, run) << 16) << half * 8;
    } else if (scales >= SCALES_NESTED_16) {
        for (int i = 0; i < 2; i++) {
            int own = type == QUANT_Q3_K ? block_q3_k_scale(bytes, 2 * run + i) : bytes[2 * run + i];
            words[0] |= (uint32_t)(uint8_t)(scales == SCALES_NESTED_16 ? own + 128 : own) << (half * 16 + i * 8);
        }
    } else {
        float times = type == QUANT_IQ4_XS ? (float)block_iq4_xs_scale((const block_iq4_xs *)block, run) : 1;
        words[0] |= half_pair(half_of(type, block, 0) * times * scale, 0) << half * 16;
        if (scales == SCALES_STEP_BASE)
            words[1] |= half_pair(half_of(type, block, 1) * scale * CODE_UNIT, 0) << half * 16;
    }
}

ALWAYS_INLINE float repack_codes(quant_type type, const uint8_t *row, uint32_t cols, uint32_t output, uint8_t *tiles,
                                 size_t stride) {
    const tile_format format = format_of(type);
    const size_t block_bytes = quant_traits_of(type)->block_bytes;
    const uint32_t block_runs = format.scales >= SCALES_NESTED || type == QUANT_IQ4_XS ? CHUNK / RUN : 1,
                   runs = cols / RUN;
    float largest = 0;
    for (uint32_t block = 0; block < runs / block_runs; block++) {
        float reach = reach_of(type, row + block * block_bytes);
        largest = MAX(reach, largest);
    }
    float scale = scale_to_fit(largest);

    for (uint32_t share = 0; share * 2 < runs; share++) {
        uint32_t words[PAIRS] = {0};
        uint8_t *tile = tiles + share / 4 * stride;
        UNROLL_FULLY
        for (uint32_t half = 0; half < 2; half++) {
            uint32_t run = share * 2 + half;
            if (run == runs) continue;
            const uint8_t *block = row + run / block_runs * block_bytes;
            place_run(type, block, (int)(run % block_runs), half, words);
            place_scales(type, block, (int)(run % block_runs), half, scale, words + 2 * format.bits);
        }
        write_words(format, output * 4 + share % 4, words, tile);
        if (format.scales < SCALES_NESTED || share % 4) continue;
        const uint8_t *block = row + share / 4 * block_bytes;
        ((uint32_t *)tile)[lane_words(format.bits, format.scales) * WARP + output] = half_pair(
            half_of(type, block, 0) * scale, has_nested_bases(format.scales) ? -half_of(type, block, 1) * scale : 0);
    }
    return HEADROOM / (scale * CODE_UNIT);
}

static void widen_to_q4_0(const quant_traits *traits, const uint8_t *block, uint32_t cols, block_q4_0 *out) {
    const uint32_t step = traits->type == QUANT_Q1_0 ? 2 : 1;
    for (; cols; cols -= traits->block_values, block += traits->block_bytes) {
        for (int run = 0; run < (int)traits->block_values / RUN; run++, out++) {
            out->d = (uint16_t)file_short(block + file_layout_of(traits->type).d, 0);
            for (int quad = 0; quad < 4; quad++) {
                uint32_t codes =
                    file_quad(traits->type, block, run, quad) | file_quad(traits->type, block, run, 4 + quad) << 4;
                codes = codes * step + BYTES(0x77);
                memcpy(out->q + 4 * quad, &codes, sizeof codes);
            }
        }
    }
}

/* A block that Q8_0 cannot hold becomes NaNs, so that the damage shows in the output. */
static void widen_to_q8_0(const quant_traits *traits, const uint8_t *block, uint32_t cols, block_q8_0 *out) {
    const quant_traits *q8_0 = quant_traits_of(QUANT_Q8_0);
    float values[SUPER_BLOCK_VALUES];
    for (; cols; cols -= SUPER_BLOCK_VALUES, block += traits->block_bytes) {
        traits->decode(block, values, SUPER_BLOCK_VALUES);
        for (const float *run = values; run < values + SUPER_BLOCK_VALUES; run += RUN, out++) {
            if (quant_can_encode(q8_0, run, RUN))
                q8_0->encode(run, out, RUN);
            else
                *out = (block_q8_0){.d = half_from_float(NAN)};
        }
    }
}

float repack_row(const quant_traits *traits, const void *row, uint32_t cols, uint32_t output, uint8_t *tiles,
                 size_t stride, float *floats) {
    const quant_type type = widened_type(traits->type);
    if (type != traits->type) {
        if (type == QUANT_Q4_0) widen_to_q4_0(traits, row, cols, (block_q4_0 *)floats);
        if (type == QUANT_Q8_0) widen_to_q8_0(traits, row, cols, (block_q8_0 *)floats);
        row = floats;
    }
#define REPACK_AS(name)                                                                                                \
    if (type == QUANT_##name) return repack_codes(QUANT_##name, row, cols, output, tiles, stride)
    REPACK_AS(Q4_0);
    REPACK_AS(Q4_1);
    REPACK_AS(Q5_0);
    REPACK_AS(Q5_1);
    REPACK_AS(Q8_0);
    REPACK_AS(Q2_K);
    REPACK_AS(Q3_K);
    REPACK_AS(Q4_K);
    REPACK_AS(Q5_K);
    REPACK_AS(Q6_K);
    REPACK_AS(IQ4_NL);
    REPACK_AS(IQ4_XS);
    REPACK_AS(MXFP4);
    traits->decode(row, floats, cols);
    memset(floats + cols, 0, (round_up(cols, CHUNK) - cols) * sizeof *floats);
    return repack_floats(floats, ceil_div(cols, CHUNK), output, tiles, stride);
}
