/* Expands a super block in the layout of recoded.h into codes of 4 bits, scales of a byte and a d that is a float. */
#pragma once

#include "kernels/generic/points.h"

/* ---- Points ---- */

/* Permuting a table that fits a few registers is faster, where the instruction set can do that. */
#ifdef PERMUTED_INDEX_BITS
INLINE bool permutes(quant_type type) {
    return codebook_shape_of(type).index_bits <= PERMUTED_INDEX_BITS;
}

INLINE vu permute_points(quant_type type, const recoded_tables *tables, vu pair) {
    const int apart = 16 - recoded_pair_shift(type);
    const uint32_t first = recoded_pair_shift(type) == 4 ? 0x0F0F : 0x3333, second = first ^ 0xFFFF;
    vu folded = vu_lookup_halves(pair, tables->folded, codebook_shape_of(type).index_bits);
    return vu_merge(first << 16, folded << apart, vu_merge(second, folded >> apart, folded));
}
#else
#define permutes(type) false
#define permute_points(type, tables, pair) (pair)
#endif

INLINE void expand_points(quant_type type, const recoded_tables *restrict tables, recoded_block in, int column,
                          expanded_block *restrict out) {
    const recoded_layout layout = recoded_layout_of(type);
    const uint32_t run_pairs = 2 * layout.low_words;
    vu points[4 * BLOCK_RUNS];
    if (!permutes(type)) {
        index_pairs(type, in, column, points);
        load_vectors_of_points(tables, points, layout.coded_runs * run_pairs);
    }
    UNROLLED for (uint32_t i = 0; i < 2 * (layout.highs - layout.scales); i++) out->scales[i][column] =
        expanded_scales(layout, in, i, column);
    UNROLLED for (uint32_t run = 0; run < BLOCK_RUNS; run++) {
        vu permuted[4] = {0};
        if (permutes(type) && run < layout.coded_runs)
            UNROLLED for (uint32_t i = 0; i < run_pairs; i++) permuted[i] =
                permute_points(type, tables, index_pair(type, in, run * run_pairs + i, column));
        UNROLLED for (uint32_t j = 0; j < 4; j++) out->runs[run][j][column] =
            expanded_plane(type, in, run, j, permutes(type) ? permuted : points + run * run_pairs, column);
    }
}

/* ---- Digits in base 3 ---- */

/* The fractions of a word's even bytes and of its odd ones, each in 16 bits. */
typedef struct {
    vu even, odd;
} fractions;

INLINE fractions fractions_of(vu word) {
    return (fractions){word & EVEN_BYTES, word >> 8 & EVEN_BYTES};
}

/* Takes two digits from each fraction, as one number below 9. */
INLINE vu take_two_digits(fractions *f) {
    vu even = (vu)((vs)f->even * 9), odd = (vu)((vs)f->odd * 9);
    *f = (fractions){even & EVEN_BYTES, odd & EVEN_BYTES};
    return vu_merge(EVEN_BYTES, even >> 8, odd);
}

/* Two neighbouring words hold the two quads of a plane, for five planes. */
INLINE void expand_ternary(recoded_block in, int column, expanded_block *out) {
    static const uint8_t low[2][16] = {{0, 0, 0, 1, 1, 1, 2, 2, 2}, {0, 1, 2, 0, 1, 2, 0, 1, 2}};
    static const uint8_t high[2][16] = {{0, 0, 0, 16, 16, 16, 32, 32, 32}, {0, 16, 32, 0, 16, 32, 0, 16, 32}};
    static const uint8_t both[16] = {0, 16, 32, 1, 17, 33, 2, 18, 34};
    const recoded_layout layout = recoded_layout_of(QUANT_TQ1_0);
    for (uint32_t word = 0; word < 12; word += 2) {
        fractions early = fractions_of(recoded_word(layout, in, word, column));
        fractions late = fractions_of(recoded_word(layout, in, word + 1, column));
        vu earlies = {0}, lates = {0};
        UNROLLED for (uint32_t n = 0; n < 5; n++) {
            const uint32_t plane = word < 8 ? 4 * n + word / 2 : 16 + 2 * n + word / 2;
            if (n % 2 == 0) earlies = take_two_digits(&early), lates = take_two_digits(&late);
            out->runs[plane / 4][plane % 4][column] = vu_lookup(earlies, low[n % 2]) | vu_lookup(lates, high[n % 2]);
        }
    }
    fractions last = fractions_of(recoded_word(layout, in, 12, column));
    for (int j = 2; j < 4; j++) out->runs[BLOCK_RUNS - 1][j][column] = vu_lookup(take_two_digits(&last), both);
    out->scales[0][column] = out->scales[1][column] = (vu){0} + BYTES(1);
}

/* ---- Blocks ---- */

/* Each column fetches its share of a later block. */
INLINE void expand_as(quant_type type, const packed_matrix *matrix, size_t block, int column, expanded_block *out) {
    const recoded_layout layout = recoded_layout_of(type);
    const size_t header_share = packed_header_bytes(packed_format_of(type)) * LANES, ahead = matrix->prefetch_ahead;
    const recoded_block in = recoded_block_at(type, matrix, block);
    prefetch_weights(in.header + column * header_share + ahead, header_share);
    UNROLLED for (size_t i = 0; i < BLOCK_RUNS / COLUMNS; i++) prefetch_weights(
        in.runs + (column * BLOCK_RUNS / COLUMNS + i) * in.stream_bytes + ahead, layout.run_words * PLANE);
    out->d[column] = expanded_d(type, in, column);
    if (type == QUANT_TQ1_0)
        expand_ternary(in, column, out);
    else
        expand_points(type, matrix->tables, in, column, out);
}

void OF_SET(expand)(const packed_matrix *matrix, size_t block, int column, expanded_block *out) {
    switch (matrix->type) {
#define EXPAND_AS(name)                                                                                                \
    case QUANT_##name:                                                                                                 \
        expand_as(QUANT_##name, matrix, block, column, out);                                                           \
        break;
        EACH_CODEBOOK_TYPE(EXPAND_AS)
    default:
        expand_as(QUANT_TQ1_0, matrix, block, column, out);
    }
}
