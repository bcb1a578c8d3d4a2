/* Unpacks a slab of weights into plain bytes, which every quantized type then shares one product for. A *slab* is
 * SLAB_COLUMNS vectors of outputs by 256 inputs, and fits in L1. */
#pragma once

#include "kernels/generic/unpack.h"

/* 1 if a slab holds centred codes as they are. */
#ifndef SLAB_SIGNED
#define SLAB_SIGNED SIGNED_CODES
#endif

enum { SLAB_RUNS = SUPER_BLOCK_VALUES / RUN, SLAB_QUADS = SLAB_RUNS * RUN_QUADS, SLAB_PARTS = 2 * SLAB_RUNS };

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_SLAB_COLUMN(c) UNROLLED for (int c = 0; c < SLAB_COLUMNS; c++)
#define EACH_SLAB_CELL(r, c) UNROLLED for (int r = 0; r < SLAB_ROWS; r++) EACH_SLAB_COLUMN(c)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A *part* is the inputs that share a scale: a run, or half of one. */
typedef struct {
    packed_format format;
    int runs;                           /* fewer than SLAB_RUNS at the end of a row */
    vu codes[SLAB_QUADS][SLAB_COLUMNS]; /* centred, plus slab_zero */
    vi scales[SLAB_PARTS][SLAB_COLUMNS], mins[SLAB_PARTS][SLAB_COLUMNS];
    vf d[SLAB_PARTS][SLAB_COLUMNS], m[SLAB_RUNS][SLAB_COLUMNS]; /* by part, or once for a super block */
} slab;

/* The rows of inputs that a slab meets at once. */
typedef struct {
    size_t first;
    const int8_t *const *inputs;      /* by row, its first block for this slab. The next SLAB_ROWS follow */
    const vf (*before)[SLAB_COLUMNS]; /* by row, the sums over the slabs to the left */
    vf (*after)[SLAB_COLUMNS];        /* may be `before` */
} slab_rows;

INLINE const block_input *block_of(const slab_rows *rows, int row, size_t run) {
    return (const block_input *)rows->inputs[row] + run * TILE_ROWS;
}

INLINE const super_input *super_of(const slab_rows *rows, int row) {
    return (const super_input *)rows->inputs[row];
}

/* Called for each run, this fetches the inputs and the sums of the next rows from L2, a few lines at a time. */
INLINE void prefetch_next_rows(const slab_rows *rows, size_t at, size_t run) {
    enum { SHARE = SLAB_ROWS * sizeof *rows->after / SLAB_RUNS };
    UNROLLED for (int r = 0; r < SLAB_ROWS; r++) __builtin_prefetch(rows->inputs[SLAB_ROWS + r] + at);
    UNROLLED for (size_t line = 0; line < SHARE; line += CACHE_LINE)
        __builtin_prefetch((const char *)(rows->after + SLAB_ROWS) + run * SHARE + line);
}

/* What a slab adds to centred codes: a number that the inputs have their sums multiplied by, or else the type's own
 * zero. Without any, the codes are signed. */
INLINE int slab_zero(packed_format format) {
    if (SLAB_SIGNED || code_bits(format) > CODE_BITS) return 0;
    if (format.input == INPUT_BLOCK && format.halved) return 16;
    if (CODE_BITS == 8) return 128;
    return format.input == INPUT_BLOCK && format.zero ? MAX(8, (int)format.zero) : (int)format.zero;
}

INLINE int slab_parts(packed_format format) {
    return format.halved ? SLAB_PARTS : SLAB_RUNS;
}

typedef uint8_t vb __attribute__((vector_size(4 * LANES)));

INLINE void unpack_run(packed_format format, const packed_matrix *matrix, const uint8_t *planes, int column, int run,
                       int to, slab *s) {
    const int zero = slab_zero(format);
    uint8_t table[16];
    if (format.lookup && !format.recoded_header_bytes)
        UNROLLED for (int i = 0; i < 16; i++) table[i] = (uint8_t)(packed_values_of(format)[i] + zero);
    vu codes[RUN_QUADS]; /* all are read before any is written, since the compiler fears that they overlap */
    UNROLLED for (int q = 0; q < RUN_QUADS; q++) {
        vu stored = stored_quad(format, planes, q, column);
        if (format.recoded_header_bytes) stored = vu_lookup(stored, matrix->tables->codes);
        codes[q] = format.lookup && !format.recoded_header_bytes
                       ? vu_lookup(stored, table)
                       : (vu)((vb)stored + (uint8_t)(zero - (int)format.zero));
    }
    UNROLLED for (int q = 0; q < RUN_QUADS; q++) s->codes[run * RUN_QUADS + q][to] = codes[q];
}

INLINE void unpack_blocks(packed_format format, const packed_matrix *matrix, size_t first, int column, int to,
                          slab *s) {
    for (int run = 0; run < s->runs; run++) {
        const uint8_t *header = packed_header(matrix, format, GROUP, first + run);
        if (format.halved)
            UNROLLED for (int half = 0; half < 2; half++) s->d[2 * run + half][to] =
                header_half_d(header, half, column);
        else
            s->d[run][to] = header_d(format, header, column);
        if (format.has_min) s->m[run][to] = header_m(format, header, column);
        unpack_run(format, matrix, packed_run(matrix, first + run), column, run, to, s);
    }
}

INLINE void unpack_super_block(packed_format format, const packed_matrix *matrix, size_t block, int column, int to,
                               slab *s) {
    const uint8_t *header = packed_header(matrix, format, GROUP, block),
                  *planes = packed_run(matrix, block * SLAB_RUNS);
    size_t run_stride = matrix->stream_bytes;
    expanded_block expanded;
    if (format.recoded_header_bytes) {
        OF_SET(expand)(matrix, block, column, &expanded);
        header = (const uint8_t *)expanded.scales, planes = (const uint8_t *)expanded.runs;
        run_stride = sizeof *expanded.runs;
    }
    vu scales[4], mins[4];
    unpack_scales(format, header, column, scales, mins);
    const int parts = slab_parts(format);
    UNROLLED for (int i = 0; i < parts; i++) {
        s->scales[i][to] = scale_at(scales, i);
        if (format.has_min) s->mins[i][to] = scale_at(mins, i);
    }
    s->d[0][to] = header_d(format, header, column);
    if (format.has_min) s->m[0][to] = header_m(format, header, column);
#pragma GCC unroll 1
    for (int run = 0; run < SLAB_RUNS; run++) unpack_run(format, matrix, planes + run * run_stride, column, run, to, s);
}

/* Fills column `to` of a slab from one vector of outputs, starting at that run of its row. */
INLINE void unpack_column(packed_format format, const packed_matrix *matrix, size_t vector, size_t run, int to,
                          slab *s) {
    const size_t first_block = vector / COLUMNS * matrix->blocks;
    const int column = (int)(vector % COLUMNS);
    if (format.input == INPUT_BLOCK) unpack_blocks(format, matrix, first_block + run, column, to, s);
    if (format.input == INPUT_SUPER) unpack_super_block(format, matrix, first_block + run / SLAB_RUNS, column, to, s);
}

#define DEFINE_UNPACK(name)                                                                                            \
    static void unpack_##name(const packed_matrix *matrix, size_t vector, size_t first_run, int to, slab *s) {         \
        unpack_column(packed_format_of(QUANT_##name), matrix, vector, first_run, to, s);                               \
    }
EACH_WEIGHT_TYPE(DEFINE_UNPACK)

#define UNPACK_ENTRY(name) [QUANT_##name] = unpack_##name,
static void (*const unpackers[QUANT_TYPE_END])(const packed_matrix *, size_t, size_t, int,
                                               slab *) = {EACH_WEIGHT_TYPE(UNPACK_ENTRY)};

typedef vs part_pairs[SLAB_PARTS / 2][SLAB_COLUMNS];

/* Two parts' factors as the halves of a word. */
INLINE vs pair_of(vi low, vi high) {
    return (vs)(((vu)low & 0xFFFF) | (vu)high << 16);
}

/* Pairs the factors of a super block's parts as super_input pairs their sums. */
INLINE void pair_as_sums(int parts, const vi factors[][SLAB_COLUMNS], int times, part_pairs pairs) {
    for (int i = 0; i < parts / 2; i++) {
        const int low = i / 2 * 4 + i % 2;
        EACH_SLAB_COLUMN(c) pairs[i][c] = pair_of(factors[low][c] * times, factors[low + 2][c] * times);
    }
}

/* The sum over a super block's parts of a factor times the sum of the part's inputs. */
INLINE vi dot_part_sums(bool halved, const part_pairs pairs, int column, const super_input *in) {
    vi total = {0};
    const int count = halved ? 8 : 4;
    UNROLLED for (int i = 0; i < count; i++) total =
        dot_pair(total, pairs[i][column], (halved ? in->sums16 : in->sums32) + 2 * i);
    return total;
}

/* Adds a super block's integer total to one vector of sums. `min_pairs` is NULL for a type without mins. */
INLINE void finish_super_block(const slab *s, bool halved, const part_pairs min_pairs, const slab_rows *rows, int r,
                               int c, vi total) {
    const super_input *in = super_of(rows, r);
    vf sum = vf_fma(vf_from_int(total), s->d[0][c] * in->scale, rows->before[r][c]);
    if (min_pairs) sum = vf_fma(vf_from_int(dot_part_sums(halved, min_pairs, c, in)), s->m[0][c] * in->scale, sum);
    rows->after[r][c] = sum;
}

/* The same for a part of a type whose inputs come in runs. */
INLINE vf add_block_part(const slab *s, bool has_min, size_t part, int c, const block_input *in, vi total, vf sum) {
    sum = vf_fma(vf_from_int(total), s->d[part][c] * in->scale, sum);
    return has_min ? vf_fma(s->m[part][c], vf_splat(in->sum), sum) : sum;
}
