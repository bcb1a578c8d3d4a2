/* Multiplies a slab by SLAB_ROWS rows of inputs with dot products, for many_rows.h. */
#pragma once

#include "kernels/generic/slab.h"

typedef vi slab_ints[SLAB_ROWS][SLAB_COLUMNS];

typedef struct {
    slab slab;
    part_pairs min_pairs;
    part_pairs zero_pairs;                      /* the scales times minus the zero, unless sums start centred */
    vi narrow_scales[SLAB_PARTS][SLAB_COLUMNS]; /* with clear high halves */
    vu magnitudes[CODE_BITS < 8 ? SLAB_QUADS : 1][SLAB_COLUMNS]; /* of wide codes */
    int narrow_reach;
} ready_slab;

static void make_ready(ready_slab *w) {
    const slab *s = &w->slab;
    const packed_format format = s->format;
    const int parts = slab_parts(format);
    for (int q = 0; CODE_BITS < 8 && code_bits(format) > CODE_BITS && q < s->runs * RUN_QUADS; q++)
        EACH_SLAB_COLUMN(c) w->magnitudes[q][c] = vu_magnitudes(s->codes[q][c]);
    if (format.input != INPUT_SUPER) return;
    if (format.has_min) pair_as_sums(parts, s->mins, 1, w->min_pairs);
    if (!STARTS_CENTRED) {
        if (slab_zero(format)) pair_as_sums(parts, s->scales, -slab_zero(format), w->zero_pairs);
        return;
    }
    w->narrow_reach = narrow_reach(format);
    for (int i = 0; i < parts; i++) EACH_SLAB_COLUMN(c) w->narrow_scales[i][c] = s->scales[i][c] & 0xFFFF;
}

/* totals += scales * the product of some quads of `bits`-bit codes with each row's inputs, which are `at` bytes on. No
 * scales means 1. */
INLINE void dot_slab_quads(const int bits, const ready_slab *w, size_t first, const int quads, const vi *scales,
                           const slab_rows *rows, size_t at, slab_ints totals) {
    const int step = bits > CODE_BITS ? 1 : MIN(quads, DOT_QUADS(bits));
    const bool in_place = CODE_BITS == 8 && !scales;
    slab_ints partials = {0};
    UNROLLED for (int q = 0; q < quads; q++) {
        vu held[SLAB_COLUMNS], magnitudes[SLAB_COLUMNS];
        EACH_SLAB_COLUMN(c) {
            held[c] = vu_held((w->slab.codes + first)[q][c]);
            if (bits > CODE_BITS) magnitudes[c] = (w->magnitudes + first)[q][c];
        }
        EACH_SLAB_CELL(r, c) {
            const int8_t *inputs = rows->inputs[r] + at;
            if (in_place) {
                totals[r][c] = dot_quad(totals[r][c], held[c], inputs, q);
                continue;
            }
            partials[r][c] = bits > CODE_BITS ? dot_wide_quad(held[c], magnitudes[c], inputs, q)
                             : q % step       ? dot_quad(partials[r][c], held[c], inputs, q)
                                              : dot_first_quad(held[c], inputs, q);
            if ((q + 1) % step == 0)
                totals[r][c] = dot_add_scaled(totals[r][c], partials[r][c], scales ? scales[c] : vi_splat(1), false);
        }
    }
}

INLINE void multiply_blocks(const int bits, bool has_min, const ready_slab *w, const slab_rows *rows) {
    const slab *s = &w->slab;
    const int zero = slab_zero(s->format), centring = (zero > 8) + (zero > 16);
    const bool has_zero = STARTS_CENTRED || (!SIGNED_CODES && bits <= CODE_BITS && !has_min);
    vf sums[SLAB_ROWS][SLAB_COLUMNS];
    EACH_SLAB_CELL(r, c) sums[r][c] = rows->before[r][c];
    for (size_t run = 0, runs = s->runs, at = 0; run < runs; run++, at += TILE_ROWS * sizeof(block_input)) {
        prefetch_next_rows(rows, at, run);
        slab_ints totals;
        EACH_SLAB_CELL(r, c) totals[r][c] = vi_splat(has_zero ? block_of(rows, r, run)->minus_sum[centring] : 0);
        dot_slab_quads(bits, w, run * RUN_QUADS, RUN_QUADS, NULL, rows, at, totals);
        EACH_SLAB_CELL(r, c)
        sums[r][c] = add_block_part(s, has_min, run, c, block_of(rows, r, run), totals[r][c], sums[r][c]);
    }
    EACH_SLAB_CELL(r, c) rows->after[r][c] = sums[r][c];
}

/* Each half of a run has a d of its own. */
INLINE void multiply_half_blocks(const ready_slab *w, const slab_rows *rows) {
    vf sums[SLAB_ROWS][SLAB_COLUMNS];
    EACH_SLAB_CELL(r, c) sums[r][c] = rows->before[r][c];
    for (size_t run = 0, runs = w->slab.runs, at = 0; run < runs; run++, at += TILE_ROWS * sizeof(block_input)) {
        prefetch_next_rows(rows, at, run);
        UNROLLED for (size_t half = 0; half < 2; half++) {
            slab_ints totals;
            EACH_SLAB_CELL(r, c) {
                const block_input *in = block_of(rows, r, run);
                totals[r][c] = vi_splat(SIGNED_CODES ? 0
                                        : half       ? in->minus_sum[1] - in->minus_half_sum
                                                     : in->minus_half_sum);
            }
            dot_slab_quads(5, w, (2 * run + half) * 4, 4, NULL, rows, at + 16 * half, totals);
            EACH_SLAB_CELL(r, c)
            sums[r][c] =
                add_block_part(&w->slab, false, 2 * run + half, c, block_of(rows, r, run), totals[r][c], sums[r][c]);
        }
    }
    EACH_SLAB_CELL(r, c) rows->after[r][c] = sums[r][c];
}

/* A `narrow` part's sums are scaled as 16-bit numbers. */
INLINE void add_centred_part(bool halved, bool narrow, const ready_slab *w, size_t part, const slab_rows *rows,
                             slab_ints totals) {
    const int quads = halved ? RUN_QUADS / 2 : RUN_QUADS;
    slab_ints sums;
    EACH_SLAB_CELL(r, c)
    sums[r][c] = vi_splat((halved ? super_of(rows, r)->minus_sums16 : super_of(rows, r)->minus_sums32)[part]);
    dot_slab_quads(8, w, part * quads, quads, NULL, rows, part * quads * 4, sums);
    EACH_SLAB_CELL(r, c)
    totals[r][c] =
        dot_add_scaled(totals[r][c], sums[r][c], (narrow ? w->narrow_scales : w->slab.scales)[part][c], narrow);
}

INLINE void multiply_super_block(const int bits, bool halved, bool narrow, const ready_slab *w, const slab_rows *rows) {
    const slab *s = &w->slab;
    const int per_run = halved ? 2 : 1;
    slab_ints totals = {0};
    if (!STARTS_CENTRED && slab_zero(s->format))
        EACH_SLAB_CELL(r, c) totals[r][c] = dot_part_sums(halved, w->zero_pairs, c, super_of(rows, r));
#pragma GCC unroll 1
    for (size_t run = 0; run < SLAB_RUNS; run++) {
        prefetch_next_rows(rows, run * CACHE_LINE, run);
        UNROLLED for (int i = 0; i < per_run; i++) {
            const size_t part = run * per_run + i;
            if (STARTS_CENTRED)
                add_centred_part(halved, narrow, w, part, rows, totals);
            else
                dot_slab_quads(bits, w, part * (RUN_QUADS / per_run), RUN_QUADS / per_run, s->scales[part], rows,
                               part * (RUN / per_run), totals);
        }
    }
    __asm__ volatile("" ::: "memory"); /* or else gcc loads what follows before the loop, and spills */
    if (s->format.has_min)
        EACH_SLAB_CELL(r, c) finish_super_block(s, halved, w->min_pairs, rows, r, c, totals[r][c]);
    else
        EACH_SLAB_CELL(r, c) finish_super_block(s, halved, NULL, rows, r, c, totals[r][c]);
}

INLINE bool is_narrow(bool halved, const ready_slab *w, const slab_rows *rows) {
    int room = 0; /* negative if any row has too little */
    UNROLLED for (int r = 0; r < SLAB_ROWS; r++) room |=
        w->narrow_reach - (halved ? super_of(rows, r)->reach16 : super_of(rows, r)->reach32);
    return room >= 0;
}

INLINE void multiply_parts(const int bits, bool halved, const ready_slab *w, const slab_rows *rows) {
    if (STARTS_CENTRED && is_narrow(halved, w, rows))
        multiply_super_block(bits, halved, true, w, rows);
    else
        multiply_super_block(bits, halved, false, w, rows);
}

/* `bits` is no less than the width of the codes. */
INLINE void multiply_slab_of(const int bits, const ready_slab *w, const slab_rows *rows) {
    const packed_format *format = &w->slab.format;
    if (format->input == INPUT_SUPER && format->halved)
        multiply_parts(bits, true, w, rows);
    else if (format->input == INPUT_SUPER)
        multiply_parts(bits, false, w, rows);
    else if (format->has_min)
        multiply_blocks(bits, true, w, rows);
    else
        multiply_blocks(bits, false, w, rows);
}

static __attribute__((noinline)) void multiply_slab(const ready_slab *w, const slab_rows *restrict rows) {
    const int bits = CODE_BITS == 8 ? 8 : code_bits(w->slab.format);
    if (w->slab.format.input == INPUT_BLOCK && w->slab.format.halved)
        multiply_half_blocks(w, rows);
    else if (bits <= 4)
        multiply_slab_of(4, w, rows);
    else if (bits == 5)
        multiply_slab_of(5, w, rows);
    else if (bits == 6)
        multiply_slab_of(6, w, rows);
    else if (bits == 7)
        multiply_slab_of(7, w, rows);
    else
        multiply_slab_of(8, w, rows);
}
