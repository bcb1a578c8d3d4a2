/* Matrix products of one tile of rows, for weights in the layout of packed.h. Each lane computes one output, and adds
 * its blocks in order. Within a block the sum is of integers, which is exact in any order. The code is instantiated for
 * each weight type and row count, so those are compile-time constants. */
#pragma once

#include "kernels/generic/unpack.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_COLUMN(c) UNROLLED for (int c = 0; c < COLUMNS; c++)
#define EACH_CELL(r, c) UNROLLED for (int r = 0; r < rows; r++) EACH_COLUMN(c)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef vi int_tile[TILE_ROWS][COLUMNS];
typedef vf float_tile[TILE_ROWS][COLUMNS];

/* Whether a product reads a type's codes as signed bytes, which need no centring. */
INLINE bool reads_signed(packed_format format) {
    return format.zero == 128 && (SIGNED_CODES || CODE_BITS < 8);
}

/* What is left to subtract from a code after it is read. */
INLINE int code_zero(packed_format format) {
    return reads_signed(format) ? 0 : (int)format.zero;
}

INLINE vu quad_codes(packed_format format, const uint8_t *run, int quad, int column) {
    vu codes = stored_quad(format, run, quad, column);
    if (!format.lookup) return reads_signed(format) ? codes ^ BYTES(128) : codes;
    if (format.recoded_header_bytes) return vu_lookup(codes, format.codes);
    uint8_t table[16];
    UNROLLED for (int i = 0; i < 16; i++) table[i] = (uint8_t)(packed_values_of(format)[i] + code_zero(format));
    return vu_lookup(codes, table);
}

INLINE bool has_small_sums(packed_format format) {
    return format.input == INPUT_SUPER && format.bits <= 4 && format.has_min;
}

/* totals += scales * (quads `first` to first + count - 1 of a run, times each row's inputs). No scales means 1. */
INLINE void dot_quads(packed_format format, const uint8_t *run, int first, int count, const vi *scales,
                      const int8_t *inputs, const int rows, int_tile totals) {
    const bool wide = code_bits(format) > CODE_BITS, small = has_small_sums(format);
    /* NOLINTNEXTLINE(bugprone-branch-clone): some instruction sets give both the same value */
    const int step = wide ? 1 : MIN(count, small ? SMALL_QUADS : DOT_QUADS(code_bits(format)));
    int_tile partials = {0};
    UNROLLED for (int quad = first; quad < first + count; quad++) {
        vu codes[COLUMNS];
        EACH_COLUMN(c) codes[c] = quad_codes(format, run, quad, c);
        EACH_CELL(r, c) {
            const int8_t *row = inputs + r * input_bytes(format.input);
            if (!scales && CODE_BITS == 8) {
                totals[r][c] = dot_quad(totals[r][c], codes[c], row, quad);
                continue;
            }
            partials[r][c] = wide          ? dot_wide_quad(codes[c], vu_magnitudes(codes[c]), row, quad)
                             : quad % step ? dot_quad(partials[r][c], codes[c], row, quad)
                                           : dot_first_quad(codes[c], row, quad);
        }
        if ((scales || CODE_BITS < 8) && (quad + 1) % step == 0) EACH_CELL(r, c)
        totals[r][c] = dot_add_scaled(totals[r][c], partials[r][c], scales ? scales[c] : vi_splat(1), small);
    }
}

/* The same for one part of a super block, where a partial sum for every row would not fit in the registers beside the
 * totals, so that half of the rows go at a time. Their sums start centred, and if they are `narrow` are scaled in 16
 * bits. */
INLINE void dot_part_in_turns(packed_format format, const uint8_t *planes, int run, int half, const vi *scales,
                              bool narrow, const super_input *in, const int all_rows, int_tile totals) {
    const int quads = format.halved ? RUN_QUADS / 2 : RUN_QUADS, rows = all_rows / 2;
    UNROLLED for (int turn = 0; turn < 2; turn++, in += rows, totals += rows) {
        if (!format.halved) __asm__("" : "+r"(planes)); /* unpacking a whole run again is faster than spilling it */
        int_tile sums;
        EACH_CELL(r, c) {
            const int32_t start = format.halved ? in[r].minus_sums16[2 * run + half] : in[r].minus_sums32[run];
            sums[r][c] = format.zero ? (vi)vu_held((vu)vi_splat(start)) >> (7 - __builtin_ctz(format.zero)) : (vi){0};
        }
        UNROLLED for (int quad = half * quads; quad < (half + 1) * quads; quad++) {
            vu codes[COLUMNS];
            EACH_COLUMN(c) codes[c] = quad_codes(format, planes, quad, c);
            EACH_CELL(r, c)
            sums[r][c] = !format.zero && quad % quads == 0 ? dot_first_quad(codes[c], in[r].q + run * RUN, quad)
                                                           : dot_quad(sums[r][c], codes[c], in[r].q + run * RUN, quad);
        }
        if (__builtin_expect(narrow, true)) EACH_CELL(r, c)
        totals[r][c] = dot_add_scaled(totals[r][c], sums[r][c], format.has_min ? scales[c] : scales[c] & 0xFFFF, true);
        else EACH_CELL(r, c) totals[r][c] = dot_add_scaled(totals[r][c], sums[r][c], scales[c], false);
    }
}

INLINE void add_float_block(quant_type type, const uint8_t *run, size_t ahead, const float_input *in, const int rows,
                            float_tile sums) {
    float_tile partials;
    EACH_CELL(r, c) partials[r][c] = (vf){0};
    for (size_t k = 0; k < RUN; k += 4) {
        prefetch_weights(run + ahead + k * packed_format_of(type).bits / 8 * GROUP,
                         packed_format_of(type).bits / 2 * GROUP);
        UNROLLED for (size_t i = 0; i < 4; i++) {
            vf weights[COLUMNS];
            EACH_COLUMN(c) weights[c] = float_weights(type, run, k + i, c);
            EACH_CELL(r, c) partials[r][c] = vf_fma(weights[c], vf_splat(in[r].values[k + i]), partials[r][c]);
        }
    }
    EACH_CELL(r, c) sums[r][c] += partials[r][c];
}

INLINE void add_block(packed_format format, const uint8_t *run, size_t ahead, const uint8_t *header,
                      const block_input *in, const int rows, float_tile sums) {
    prefetch_weights(run + ahead, format.bits * PLANE);
    int_tile totals;
    if (format.halved) {
        UNROLLED for (int half = 0; half < 2; half++) {
            EACH_CELL(r, c)
            totals[r][c] = vi_splat(half ? in[r].minus_sum[1] - in[r].minus_half_sum : in[r].minus_half_sum);
            dot_quads(format, run, 4 * half, 4, NULL, in->q, rows, totals);
            EACH_CELL(r, c)
            sums[r][c] = vf_fma(vf_from_int(totals[r][c]), header_half_d(header, half, c) * in[r].scale, sums[r][c]);
        }
        return;
    }
    EACH_CELL(r, c)
    totals[r][c] = vi_splat(code_zero(format) ? in[r].minus_sum[(format.zero > 8) + (format.zero > 16)] : 0) >>
                   (format.zero == 1 ? 3 : 0);
    dot_quads(format, run, 0, RUN_QUADS, NULL, in->q, rows, totals);
    EACH_CELL(r, c) {
        sums[r][c] = vf_fma(vf_from_int(totals[r][c]), header_d(format, header, c) * in[r].scale, sums[r][c]);
        if (format.has_min) sums[r][c] = vf_fma(header_m(format, header, c), vf_splat(in[r].sum), sums[r][c]);
    }
}

/* The sum of each signed byte of `words` times the sum of its inputs. */
INLINE vi dot_sums(packed_format format, const vu *words, const super_input *in) {
    const int16_t *sums = format.halved ? in->sums16 : in->sums32;
    const int count = format.halved ? 4 : 2;
    vi total = {0};
    UNROLLED for (int i = 0; i < count; i++) {
        total = dot_pair(total, (vs)(words[i] << 8) >> 8, sums + 4 * i);
        total = dot_pair(total, (vs)words[i] >> 8, sums + 4 * i + 2);
    }
    return total;
}

_Static_assert(SUPER_BLOCK_VALUES / RUN == STREAMS, "a super block has one run in each stream");

INLINE void add_super_block(packed_format format, const uint8_t *planes, size_t stream_bytes, size_t ahead,
                            const uint8_t *header, const super_input *in, const int rows, float_tile sums) {
    const int per_run = format.halved ? 2 : 1, quads = RUN_QUADS / per_run;
    vu scales[COLUMNS][4], mins[COLUMNS][4];
    vi run_scales[16][COLUMNS];
    EACH_COLUMN(c) {
        unpack_scales(format, header, c, scales[c], mins[c]);
        UNROLLED for (int i = 0; i < 8 * per_run; i++) run_scales[i][c] = scale_at(scales[c], i);
    }
    /* Taking turns was measured to pay for Q4_K and Q6_K only. */
    const bool in_turns =
        STARTS_CENTRED && rows * COLUMNS > 8 && !format.lookup && format.bits == (format.halved ? 6 : 4);
    int room = 0; /* negative if any row's sums might not be narrow */
    UNROLLED for (int r = 0; r < rows; r++) room |=
        narrow_reach(format) - (format.halved ? in[r].reach16 : in[r].reach32);
    int_tile totals;
    EACH_CELL(r, c)
    totals[r][c] =
        code_zero(format) && !in_turns ? -(dot_sums(format, scales[c], &in[r]) * code_zero(format)) : (vi){0};
#pragma GCC unroll 1
    for (int run = 0; run < 8; run++, planes += stream_bytes) {
        if (!format.recoded_header_bytes) prefetch_weights(planes + ahead, format.bits * PLANE);
        UNROLLED for (int part = 0; part < per_run; part++) {
            const vi *part_scales = run_scales[run * per_run + part];
            if (in_turns)
                dot_part_in_turns(format, planes, run, part, part_scales, room >= 0, in, rows, totals);
            else
                dot_quads(format, planes, part * quads, quads, part_scales, in->q + run * RUN, rows, totals);
        }
    }
    EACH_CELL(r, c) {
        sums[r][c] = vf_fma(vf_from_int(totals[r][c]), header_d(format, header, c) * in[r].scale, sums[r][c]);
        if (format.has_min)
            sums[r][c] = vf_fma(vf_from_int(dot_sums(format, mins[c], &in[r])),
                                header_m(format, header, c) * in[r].scale, sums[r][c]);
    }
}

static void store_outputs(const matmul_tile *tile, size_t group, float_tile sums) {
    for (uint32_t r = 0; r < tile->rows; r++) {
        EACH_COLUMN(c) {
            size_t output = group * GROUP + c * LANES;
            float *out = tile->out + r * tile->out_stride + output;
            vf result = sums[r][c];
            if (tile->matrix->scales_at) result *= output_scales(tile->matrix, tile->first_group * GROUP + output);
            if (tile->bias) result += vf_load(tile->bias + output);
            vf_store(out, tile->add ? vf_load(out) + result : result);
        }
    }
}

#ifdef LOADS_POINTS_AHEAD
#include "kernels/generic/points_row.h"
#else
#define multiply_points_by_one_row(tile) false
#endif

INLINE bool multiply_if_fits(quant_type type, const matmul_tile *tile, const int rows) {
    if (rows > TILE_ROWS || tile->rows > (uint32_t)rows) return false;
    packed_format format = packed_format_of(type);
    const packed_matrix matrix = *tile->matrix;
    if (format.recoded_header_bytes) format.codes = matrix.tables->codes;
    const size_t header_bytes = packed_header_bytes(format) * GROUP, runs = input_values(format.input) / RUN;
    const size_t ahead = matrix.prefetch_ahead;
    size_t block = tile->first_group * matrix.blocks;
    for (size_t group = 0; group < tile->groups; group++) {
        float_tile sums, results;
        EACH_CELL(r, c) sums[r][c] = (vf){0};
        const void *in = tile->inputs;
        for (size_t end = block + matrix.blocks; block < end; block++) {
            const uint8_t *run = packed_run(&matrix, block * runs);
            const uint8_t *header = packed_header(&matrix, format, GROUP, block);
            expanded_block expanded;
            if (format.recoded_header_bytes) {
                EACH_COLUMN(c) OF_SET(expand)(tile->matrix, block, c, &expanded);
                add_super_block(format, (const uint8_t *)expanded.runs, sizeof *expanded.runs, 0,
                                (const uint8_t *)expanded.scales, in, rows, sums);
                in = (const super_input *)in + TILE_ROWS;
                continue;
            }
            prefetch_weights(header + ahead, header_bytes);
            if (format.input == INPUT_FLOAT) add_float_block(type, run, ahead, in, rows, sums);
            if (format.input == INPUT_BLOCK) add_block(format, run, ahead, header, in, rows, sums);
            if (format.input == INPUT_SUPER)
                add_super_block(format, run, matrix.stream_bytes, ahead, header, in, rows, sums);
            in = (const char *)in + TILE_ROWS * input_bytes(format.input);
        }
        EACH_CELL(r, c) results[r][c] = sums[r][c]; /* a copy, so that the sums can stay in registers */
        store_outputs(tile, group, results);
    }
    return true;
}

/* A row count between these sizes is rounded up, and the extra row is computed but not stored. */
INLINE void multiply(quant_type type, const matmul_tile *tile) {
    if (packed_format_of(type).recoded_header_bytes && multiply_points_by_one_row(tile)) return;
    (void)(multiply_if_fits(type, tile, 1) || multiply_if_fits(type, tile, 2) || multiply_if_fits(type, tile, 3) ||
           multiply_if_fits(type, tile, 4) || multiply_if_fits(type, tile, 6) || multiply_if_fits(type, tile, 8));
}

#define DEFINE_MATMUL(name)                                                                                            \
    static void matmul_##name(const matmul_tile *tile) {                                                               \
        multiply(QUANT_##name, tile);                                                                                  \
    }
EACH_USUAL_TYPE(DEFINE_MATMUL)
EACH_SMALL_TYPE(DEFINE_MATMUL)

/* Types whose blocks expand to the same format share a kernel. */
DEFINE_MATMUL(IQ3_S)
DEFINE_MATMUL(IQ3_XXS)
DEFINE_MATMUL(IQ2_XS)
#define matmul_IQ1_S matmul_IQ3_S
#define matmul_TQ1_0 matmul_IQ3_S
#define matmul_IQ2_XXS matmul_IQ3_XXS
#define matmul_IQ1_M matmul_IQ2_XS
#define matmul_IQ2_S matmul_IQ2_XS
#define matmul_SCALED_NVFP4 matmul_NVFP4

#define MATMUL_ENTRY(name) [QUANT_##name] = matmul_##name,
const matmul_kernel OF_SET(matmul)[QUANT_TYPE_END] = {EACH_WEIGHT_TYPE(MATMUL_ENTRY)};

void OF_SET(decode_row)(const packed_matrix *matrix, uint32_t row, float *out) {
    decode_row(matrix, row, out);
}
