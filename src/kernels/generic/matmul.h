/* Matrix products over the layout of packed.h. Each lane owns one output and adds its blocks in order; inside a block
 * the sum is of integers, so its order is free. The type and the row count are constants in every instance. */
#pragma once

#include "kernels/generic/vector.h"

enum { PLANE = 4 * LANES, CACHE_LINE = 64, PREFETCH_AHEAD = 4096 };

#define EACH_ROW(r) UNROLLED for (int r = 0; (r) < rows; (r)++) /* NOLINT(bugprone-macro-parentheses) */
#define BYTES(value) (0x01010101u * (value))

INLINE void prefetch_weights(const uint8_t *at, size_t bytes) {
    UNROLLED for (size_t line = 0; line < bytes; line += CACHE_LINE)
        __builtin_prefetch(at + PREFETCH_AHEAD + line, 0, 2);
}

INLINE vu plane_at(const uint8_t *planes, int index) {
    return vu_load(planes + index * PLANE);
}

INLINE vu stored_quad(packed_format format, const uint8_t *run, int quad) {
    if (format.bits == 8) return plane_at(run, quad);
    if (format.bits == 6) {
        const uint8_t *three = run + quad / 4 * 3 * PLANE;
        if (quad % 4 < 3) return plane_at(three, quad % 4) & BYTES(63);
        return (plane_at(three, 0) >> 6 & BYTES(3)) | (plane_at(three, 1) >> 4 & BYTES(12)) |
               (plane_at(three, 2) >> 2 & BYTES(48));
    }
    vu low = plane_at(run, quad / 2) >> (quad % 2 * 4) & BYTES(15);
    if (format.bits == 4) return low;
    vu fifth = quad < 4 ? plane_at(run, 4) << (4 - quad) : plane_at(run, 4) >> (quad - 4);
    return low | (fifth & BYTES(16));
}

INLINE bool needs_two_digits(packed_format format) {
    return (format.bits == 8 || format.lookup) && CODE_BITS < 8;
}

INLINE int digit_bits(packed_format format) {
    return needs_two_digits(format) ? 4 : format.lookup ? 8 : (int)format.bits;
}

/* A quad's codes: whole, or their low or high nibbles if they need two digits. */
INLINE vu quad_digit(packed_format format, const uint8_t *run, int quad, int digit) {
    vu codes = stored_quad(format, run, quad);
    if (!format.lookup) return needs_two_digits(format) ? codes >> (4 * digit) & BYTES(15) : codes;
    uint8_t table[16];
    UNROLLED for (int i = 0; i < 16; i++) {
        int code = iq4_values[i] + 128;
        table[i] = (uint8_t)(needs_two_digits(format) ? code >> (4 * digit) & 15 : code);
    }
    return vu_lookup(codes, table);
}

/* totals[r] += scale * (quads `first` to first + count - 1 of a run, times row r's inputs). No scale means 1. */
INLINE void dot_quads(packed_format format, const uint8_t *run, int first, int count, const vi *scale,
                      const int8_t *inputs, const int rows, vi *totals) {
    bool small = format.bits == 4 && format.has_min && scale;
    int step = MIN(count, small ? SMALL_QUADS : DOT_QUADS(digit_bits(format)));
    UNROLLED for (int digit = 0; digit <= (int)needs_two_digits(format); digit++) {
        UNROLLED for (int start = first; start < first + count; start += step) {
            vi partials[TILE_ROWS];
            EACH_ROW(r) partials[r] = (vi){0};
            UNROLLED for (int quad = start; quad < start + step; quad++) {
                vu codes = quad_digit(format, run, quad, digit);
                EACH_ROW(r) partials[r] = dot_quad(partials[r], codes, inputs + r * input_bytes(format.input), quad);
            }
            vi factor = (scale ? *scale : vi_splat(1)) * (digit ? 16 : 1);
            EACH_ROW(r) {
                totals[r] = scale || digit ? dot_add_scaled(totals[r], partials[r], factor, small)
                                           : dot_add(totals[r], partials[r]);
            }
        }
    }
}

INLINE vf float_weights(quant_type type, const uint8_t *planes, size_t col) {
    if (type == QUANT_F32) return vf_load(planes + col * PLANE);
    planes += col * PLANE / 2;
    return type == QUANT_F16 ? vf_load_half(planes) : (vf)((vu)vi_load_u16(planes) << 16);
}

INLINE void add_float_block(quant_type type, const uint8_t *block, const float_input *in, const int rows, vf *sums) {
    vf partials[TILE_ROWS];
    EACH_ROW(r) partials[r] = (vf){0};
    prefetch_weights(block, packed_block_bytes(packed_format_of(type)) * LANES);
#pragma GCC unroll 4
    for (int k = 0; k < RUN; k++) {
        vf weights = float_weights(type, block, k);
        EACH_ROW(r) partials[r] = vf_fma(weights, vf_splat(in[r].values[k]), partials[r]);
    }
    EACH_ROW(r) sums[r] += partials[r];
}

INLINE void add_block(packed_format format, const uint8_t *block, const block_input *in, const int rows, vf *sums) {
    prefetch_weights(block, packed_block_bytes(format) * LANES);
    vi totals[TILE_ROWS];
    EACH_ROW(r) totals[r] = vi_splat(format.zero ? in[r].minus_sum[(format.zero > 8) + (format.zero > 16)] : 0);
    dot_quads(format, block, 0, RUN_QUADS, NULL, in->q, rows, totals);

    const uint8_t *halves = block + packed_d_offset(format) * LANES;
    vf d = vf_load_half(halves);
    EACH_ROW(r) sums[r] = vf_fma(vf_from_int(totals[r]), d * in[r].scale, sums[r]);
    if (!format.has_min) return;
    vf m = vf_load_half(halves + 2 * LANES);
    EACH_ROW(r) sums[r] = vf_fma(m, vf_splat(in[r].sum), sums[r]);
}

/* Widens a super block's scales and mins to signed bytes, four in a word. */
INLINE void unpack_scales(packed_format format, const uint8_t *planes, vu scales[4], vu mins[2]) {
    if (format.scale_planes == 4) {
        UNROLLED for (int i = 0; i < 4; i++) scales[i] = plane_at(planes, i);
    } else if (format.scale_planes == 3) {
        vu a = plane_at(planes, 0), b = plane_at(planes, 1), c = plane_at(planes, 2);
        scales[0] = a & BYTES(63);
        scales[1] = (c & BYTES(15)) | (a >> 2 & BYTES(48));
        mins[0] = b & BYTES(63);
        mins[1] = (c >> 4 & BYTES(15)) | (b >> 2 & BYTES(48));
    } else {
        vu low = plane_at(planes, 0), high = (vu)vi_load_u16(planes + PLANE);
        UNROLLED for (int i = 0; i < 2; i++, low >>= 16, high >>= 8) {
            vu nibbles = (low & 15) | (low << 4 & 0xF00) | (low << 8 & 0xF0000) | (low << 12 & 0xF000000);
            vu pairs = (high << 4 & 0x30) | (high << 10 & 0x3000) | (high << 16 & 0x300000) | (high << 22 & 0x30000000);
            scales[i] = ((nibbles | pairs) + BYTES(96)) ^ BYTES(128); /* minus 32, with no borrow between bytes */
        }
    }
}

INLINE vi scale_at(const vu *scales, int index) {
    return (vi)(scales[index / 4] << (24 - index % 4 * 8)) >> 24;
}

/* The sum of each signed byte of `words` times the sum of its inputs. */
INLINE vi dot_sums(const vu *words, int count, const int16_t *sums) {
    vi total = {0};
    UNROLLED for (int i = 0; i < count; i++) {
        total = dot_pair(total, (vs)(words[i] << 8) >> 8, sums + 4 * i);
        total = dot_pair(total, (vs)words[i] >> 8, sums + 4 * i + 2);
    }
    return total;
}

INLINE void add_super_block(packed_format format, const uint8_t *block, const super_input *in, const int rows,
                            vf *sums) {
    const int per_run = format.scale_planes == 4 ? 2 : 1, quads = RUN_QUADS / per_run;
    const size_t bytes = packed_block_bytes(format) * LANES;
    vu scales[4], mins[2];
    unpack_scales(format, block + packed_scales_offset(format) * LANES, scales, mins);
    vi totals[TILE_ROWS];
    EACH_ROW(r) {
        totals[r] = (vi){0};
        if (format.zero)
            totals[r] -= dot_sums(scales, 2 * per_run, per_run == 2 ? in[r].sums16 : in[r].sums32) * (int)format.zero;
    }
    vi run_scales[16];
    UNROLLED for (int i = 0; i < 8 * per_run; i++) run_scales[i] = scale_at(scales, i);
#pragma GCC unroll 1
    for (int run = 0; run < 8; run++) {
        prefetch_weights(block + run * (bytes / 8), bytes / 8);
        UNROLLED for (int part = 0; part < per_run; part++)
            dot_quads(format, block + run * format.bits * PLANE, part * quads, quads, &run_scales[run * per_run + part],
                      in->q + run * RUN, rows, totals);
    }

    const uint8_t *halves = block + packed_d_offset(format) * LANES;
    vf d = vf_load_half(halves);
    EACH_ROW(r) sums[r] = vf_fma(vf_from_int(totals[r]), d * in[r].scale, sums[r]);
    if (!format.has_min) return;
    vf m = -vf_load_half(halves + 2 * LANES);
    EACH_ROW(r) sums[r] = vf_fma(vf_from_int(dot_sums(mins, 2, in[r].sums32)), m * in[r].scale, sums[r]);
}

static void store_outputs(const matmul_tile *tile, size_t group, const vf *sums) {
    float *out = tile->out + group * LANES;
    for (uint32_t r = 0; r < tile->rows; r++, out += tile->out_stride) {
        vf result = tile->bias ? sums[r] + vf_load(tile->bias + group * LANES) : sums[r];
        vf_store(out, tile->add ? vf_load(out) + result : result);
    }
}

INLINE void multiply_rows(quant_type type, const matmul_tile *tile, const int rows) {
    const packed_format format = packed_format_of(type);
    const uint8_t *block = tile->weights;
    for (size_t group = 0; group < tile->groups; group++) {
        vf sums[TILE_ROWS], results[TILE_ROWS];
        EACH_ROW(r) sums[r] = (vf){0};
        const char *in = tile->inputs;
        for (size_t left = tile->blocks; left; left--) {
            if (format.input == INPUT_FLOAT) add_float_block(type, block, (const float_input *)in, rows, sums);
            if (format.input == INPUT_BLOCK) add_block(format, block, (const block_input *)in, rows, sums);
            if (format.input == INPUT_SUPER) add_super_block(format, block, (const super_input *)in, rows, sums);
            block += packed_block_bytes(format) * LANES;
            in += TILE_ROWS * input_bytes(format.input);
        }
        EACH_ROW(r) results[r] = sums[r]; /* a copy, so that the sums can stay in registers */
        store_outputs(tile, group, results);
    }
}

INLINE bool multiply_if_fits(quant_type type, const matmul_tile *tile, const int rows) {
    if (rows > TILE_ROWS || tile->rows > (uint32_t)rows) return false;
    multiply_rows(type, tile, rows);
    return true;
}

/* Row counts between these sizes compute a few rows that are not stored. */
INLINE void multiply(quant_type type, const matmul_tile *tile) {
    (void)(multiply_if_fits(type, tile, 1) || multiply_if_fits(type, tile, 2) || multiply_if_fits(type, tile, 3) ||
           multiply_if_fits(type, tile, 4) || multiply_if_fits(type, tile, 6) || multiply_if_fits(type, tile, 8) ||
           multiply_if_fits(type, tile, 12));
}

static void decode_row(quant_type type, const uint8_t *block, uint32_t lane, size_t cols, float *out) {
    const packed_format format = packed_format_of(type);
    if (format.input == INPUT_FLOAT) {
        for (size_t col = 0; col < cols; col++) out[col] = float_weights(type, block, col)[lane];
        return;
    }
    for (const float *end = out + cols; out < end; block += packed_block_bytes(format) * LANES) {
        const uint8_t *halves = block + packed_d_offset(format) * LANES;
        float d = vf_load_half(halves)[lane], m = format.has_min ? vf_load_half(halves + 2 * LANES)[lane] : 0;
        vu scales[4], mins[2];
        if (format.scale_planes) unpack_scales(format, block + packed_scales_offset(format) * LANES, scales, mins);
        for (int quad = 0; quad < (int)input_values(format.input) / 4; quad++) {
            int run = quad / RUN_QUADS;
            uint32_t codes = stored_quad(format, block + run * format.bits * PLANE, quad % RUN_QUADS)[lane];
            float step =
                format.scale_planes ? d * (float)scale_at(scales, format.scale_planes == 4 ? quad / 4 : run)[lane] : d;
            float offset = format.scale_planes && format.has_min ? -m * (float)scale_at(mins, run)[lane] : m;
            for (int i = 0; i < 4; i++, codes >>= 8)
                *out++ =
                    step * (float)(format.lookup ? iq4_values[codes & 15] : (int)(codes & 255) - (int)format.zero) +
                    offset;
        }
    }
}

#define DEFINE_MATMUL(name)                                                                                            \
    static void matmul_##name(const matmul_tile *tile) {                                                               \
        multiply(QUANT_##name, tile);                                                                                  \
    }
EACH_WEIGHT_TYPE(DEFINE_MATMUL)
