/* Matrix products over the layout of packed.h. Each lane owns one output and adds its blocks in order; inside a block
 * the sum is of integers, so its order is free. The type and the row count are constants in every instance. */
#pragma once

#include "kernels/generic/unpack.h"

enum { CACHE_LINE = 64, PREFETCH_AHEAD = 512 };

#define EACH_ROW(r) UNROLLED for (int r = 0; (r) < rows; (r)++) /* NOLINT(bugprone-macro-parentheses) */

INLINE void prefetch_weights(const uint8_t *at, size_t bytes) {
    UNROLLED for (size_t line = 0; line < bytes; line += CACHE_LINE)
        __builtin_prefetch(at + PREFETCH_AHEAD + line);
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

INLINE void dot_into(packed_format format, const uint8_t *run, int first, int count, int digit, const int8_t *inputs,
                     const int rows, bool fresh, vi *partials) {
    UNROLLED for (int quad = first; quad < first + count; quad++) {
        vu codes = quad_digit(format, run, quad, digit);
        EACH_ROW(r) {
            const int8_t *row = inputs + r * input_bytes(format.input);
            partials[r] = fresh && quad == first ? dot_first_quad(codes, row, quad) : dot_quad(partials[r], codes, row, quad);
        }
    }
}

/* totals[r] += scale * (quads `first` to first + count - 1 of a run, times row r's inputs). No scale means 1. */
INLINE void dot_quads(packed_format format, const uint8_t *run, int first, int count, const vi *scale,
                      const int8_t *inputs, const int rows, vi *totals) {
    if (!scale && CODE_BITS == 8) {
        dot_into(format, run, first, count, 0, inputs, rows, false, totals);
        return;
    }
    bool small = format.bits == 4 && format.has_min && scale;
    int step = MIN(count, small ? SMALL_QUADS : DOT_QUADS(digit_bits(format)));
    UNROLLED for (int digit = 0; digit <= (int)needs_two_digits(format); digit++) {
        if (digit) __asm__("" : "+r"(inputs), "+r"(run)); /* reading them again beats spilling them */
        UNROLLED for (int start = first; start < first + count; start += step) {
            vi partials[TILE_ROWS];
            dot_into(format, run, start, step, digit, inputs, rows, true, partials);
            vi factor = (scale ? *scale : vi_splat(1)) * (digit ? 16 : 1);
            EACH_ROW(r) totals[r] = dot_add_scaled(totals[r], partials[r], factor, small);
        }
    }
}

INLINE void add_float_block(quant_type type, const uint8_t *run, const float_input *in, const int rows, vf *sums) {
    vf partials[TILE_ROWS];
    EACH_ROW(r) partials[r] = (vf){0};
    prefetch_weights(run, packed_format_of(type).bits * PLANE);
#pragma GCC unroll 4
    for (int k = 0; k < RUN; k++) {
        vf weights = float_weights(type, run, k);
        EACH_ROW(r) partials[r] = vf_fma(weights, vf_splat(in[r].values[k]), partials[r]);
    }
    EACH_ROW(r) sums[r] += partials[r];
}

INLINE void add_block(packed_format format, const uint8_t *run, const uint8_t *halves, const block_input *in, const int rows, vf *sums) {
    prefetch_weights(run, format.bits * PLANE);
    vi totals[TILE_ROWS];
    EACH_ROW(r) totals[r] = vi_splat(format.zero ? in[r].minus_sum[(format.zero > 8) + (format.zero > 16)] : 0);
    dot_quads(format, run, 0, RUN_QUADS, NULL, in->q, rows, totals);

    vf d = vf_load_half(halves);
    EACH_ROW(r) sums[r] = vf_fma(vf_from_int(totals[r]), d * in[r].scale, sums[r]);
    if (!format.has_min) return;
    vf m = vf_load_half(halves + 2 * LANES);
    EACH_ROW(r) sums[r] = vf_fma(m, vf_splat(in[r].sum), sums[r]);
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

_Static_assert(SUPER_BLOCK_VALUES / RUN == STREAMS, "a super block has one run in each stream");

INLINE void add_super_block(packed_format format, const uint8_t *planes, size_t stream_bytes, const uint8_t *header,
                            const super_input *in, const int rows, vf *sums) {
    const int per_run = format.scale_planes == 4 ? 2 : 1, quads = RUN_QUADS / per_run;
    vu scales[4], mins[2];
    unpack_scales(format, header, scales, mins);
    vi totals[TILE_ROWS];
    EACH_ROW(r) {
        totals[r] = (vi){0};
        if (format.zero)
            totals[r] -= dot_sums(scales, 2 * per_run, per_run == 2 ? in[r].sums16 : in[r].sums32) * (int)format.zero;
    }
    vi run_scales[16];
    UNROLLED for (int i = 0; i < 8 * per_run; i++) run_scales[i] = scale_at(scales, i);
#pragma GCC unroll 1
    for (int run = 0; run < 8; run++, planes += stream_bytes) {
        prefetch_weights(planes, format.bits * PLANE);
        UNROLLED for (int part = 0; part < per_run; part++)
            dot_quads(format, planes, part * quads, quads, &run_scales[run * per_run + part],
                      in->q + run * RUN, rows, totals);
    }

    const uint8_t *halves = header + packed_d_offset(format) * LANES;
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
    const packed_matrix matrix = *tile->matrix;
    const size_t header_bytes = packed_header_bytes(format) * LANES, runs = input_values(format.input) / RUN;
    size_t block = tile->first_group * matrix.blocks;
    for (size_t group = 0; group < tile->groups; group++) {
        vf sums[TILE_ROWS], results[TILE_ROWS];
        EACH_ROW(r) sums[r] = (vf){0};
        const void *in = tile->inputs;
        for (size_t end = block + matrix.blocks; block < end; block++) {
            const uint8_t *run = packed_run(&matrix, block * runs, format.bits * PLANE);
            const uint8_t *header = packed_headers(&matrix) + block * header_bytes;
            prefetch_weights(header, header_bytes);
            if (format.input == INPUT_FLOAT) add_float_block(type, run, in, rows, sums);
            if (format.input == INPUT_BLOCK) add_block(format, run, header, in, rows, sums);
            if (format.input == INPUT_SUPER) add_super_block(format, run, matrix.stream_bytes, header, in, rows, sums);
            in = (const char *)in + TILE_ROWS * input_bytes(format.input);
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

#define DEFINE_MATMUL(name)                                                                                            \
    static void matmul_##name(const matmul_tile *tile) {                                                               \
        multiply(QUANT_##name, tile);                                                                                  \
    }
EACH_WEIGHT_TYPE(DEFINE_MATMUL)
