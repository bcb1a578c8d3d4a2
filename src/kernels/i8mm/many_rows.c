/* The matrix product for many rows with Arm's i8mm, whose instruction takes 2 rows by 2 outputs by 8 inputs.
 *
 * Its operands are *octets*: 8 bytes of one row or output, then 8 of the next. Its result is a *square*: the first
 * row's two sums, then the second's. Squares are scaled as they are, and sorted into rows only for the float steps. */
#include "kernels/neon/primitives.h"

#define STAGES_INPUTS
#include "kernels/generic/slab.h"

enum { OCTETS = SLAB_QUADS / 2, ROW_PAIRS = SLAB_ROWS / 2, OUTPUT_PAIRS = SLAB_COLUMNS * LANES / 2 };

_Static_assert(SLAB_ROWS % 2 == 0 && MANY_ROWS % SLAB_ROWS == 0, "the staged inputs are whole products");

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define EACH_SQUARE(r, o) UNROLLED for (int r = 0; r < ROW_PAIRS; r++) UNROLLED for (int o = 0; o < OUTPUT_PAIRS; o++)

typedef vi squares[ROW_PAIRS][OUTPUT_PAIRS];

typedef struct {
    slab slab;
    part_pairs min_pairs;
    int8x16_t codes[OCTETS][OUTPUT_PAIRS];
    vi scales[SLAB_PARTS][OUTPUT_PAIRS]; /* as squares */
    int8x16_t inputs[MANY_ROWS / SLAB_ROWS][OCTETS][ROW_PAIRS];
} ready_slab;

/* The first halves of two vectors, or their second halves. */
INLINE vi join_halves(vi a, vi b, int half) {
    return (vi)(half ? vzip2q_s64((int64x2_t)a, (int64x2_t)b) : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

static void stage_inputs(ready_slab *w, const int8_t *const *inputs, size_t rows) {
    const size_t run_stride = w->slab.format.input == INPUT_SUPER ? RUN : TILE_ROWS * sizeof(block_input);
    for (size_t r = 0; r < rows; r += 2) {
        for (size_t octet = 0; octet < (size_t)w->slab.runs * 4; octet += 2) {
            const size_t at = octet / 4 * run_stride + octet % 4 * 8;
            const vi first = (vi)vu_load(inputs[r] + at), second = (vi)vu_load(inputs[r + 1] + at);
            UNROLLED for (int half = 0; half < 2; half++) w->inputs[r / SLAB_ROWS][octet + half][r % SLAB_ROWS / 2] =
                (int8x16_t)join_halves(first, second, half);
        }
    }
}

static void make_ready(ready_slab *w) {
    const slab *s = &w->slab;
    for (int octet = 0; octet < s->runs * 4; octet++) {
        EACH_SLAB_COLUMN(c) {
            const uint32x4_t early = (uint32x4_t)s->codes[2 * octet][c], late = (uint32x4_t)s->codes[2 * octet + 1][c];
            w->codes[octet][2 * c] = (int8x16_t)vzip1q_u32(early, late);
            w->codes[octet][2 * c + 1] = (int8x16_t)vzip2q_u32(early, late);
        }
    }
    if (s->format.input != INPUT_SUPER) return;
    const int parts = slab_parts(s->format);
    if (s->format.has_min) pair_as_sums(parts, s->mins, 1, w->min_pairs);
    for (int part = 0; part < parts; part++)
        UNROLLED for (int o = 0; o < OUTPUT_PAIRS; o++) w->scales[part][o] =
            join_halves(s->scales[part][o / 2], s->scales[part][o / 2], o % 2);
}

INLINE void multiply_part(bool halved, const ready_slab *w, const slab_rows *rows, int part, squares sums) {
    const int octets = halved ? 2 : 4;
    const int8x16_t(*inputs)[ROW_PAIRS] = w->inputs[rows->first / SLAB_ROWS] + part * octets;
    const int8x16_t(*codes)[OUTPUT_PAIRS] = w->codes + part * octets;
    EACH_SQUARE(r, o) sums[r][o] = (vi){0};
    UNROLLED for (int i = 0; i < octets; i++) EACH_SQUARE(r, o) sums[r][o] =
        (vi)vmmlaq_s32((int32x4_t)sums[r][o], inputs[i][r], codes[i][o]);
}

INLINE vi cell_of(squares sums, int row, int column) {
    return join_halves(sums[row / 2][2 * column], sums[row / 2][2 * column + 1], row % 2);
}

INLINE void multiply_super_block(bool halved, const ready_slab *w, const slab_rows *rows) {
    const int parts = halved ? SLAB_PARTS : SLAB_RUNS;
    squares totals = {0};
#pragma GCC unroll 1
    for (int part = 0; part < parts; part++) {
        squares sums;
        multiply_part(halved, w, rows, part, sums);
        EACH_SQUARE(r, o) totals[r][o] += sums[r][o] * w->scales[part][o];
    }
    __asm__ volatile("" ::: "memory"); /* or else gcc loads what follows before the loop, and spills */
    if (w->slab.format.has_min)
        EACH_SLAB_CELL(r, c) finish_super_block(&w->slab, halved, w->min_pairs, rows, r, c, cell_of(totals, r, c));
    else
        EACH_SLAB_CELL(r, c) finish_super_block(&w->slab, halved, NULL, rows, r, c, cell_of(totals, r, c));
}

INLINE void multiply_blocks(bool halved, bool has_min, const ready_slab *w, const slab_rows *rows) {
    vf sums[SLAB_ROWS][SLAB_COLUMNS];
    EACH_SLAB_CELL(r, c) sums[r][c] = rows->before[r][c];
    for (int part = 0; part < w->slab.runs << halved; part++) {
        squares totals;
        multiply_part(halved, w, rows, part, totals);
        EACH_SLAB_CELL(r, c)
        sums[r][c] = add_block_part(&w->slab, has_min, part, c, block_of(rows, r, part >> halved),
                                    cell_of(totals, r, c), sums[r][c]);
    }
    EACH_SLAB_CELL(r, c) rows->after[r][c] = sums[r][c];
}

static __attribute__((noinline)) void multiply_slab(const ready_slab *w, const slab_rows *restrict rows) {
    const packed_format *format = &w->slab.format;
    if (format->input == INPUT_SUPER && format->halved)
        multiply_super_block(true, w, rows);
    else if (format->input == INPUT_SUPER)
        multiply_super_block(false, w, rows);
    else if (format->halved)
        multiply_blocks(true, false, w, rows);
    else if (format->has_min)
        multiply_blocks(false, true, w, rows);
    else
        multiply_blocks(false, false, w, rows);
}

#include "kernels/generic/many_rows.h"

void i8mm_matmul_many(const matmul_tile *tile, size_t tile_bytes, void *space) {
    multiply_many_rows(tile, tile_bytes, space);
}
