/* Expands a super block in the layout of recoded.h into codes of 4 bits, scales of a byte and a d that is a float. */
#pragma once

#include "kernels/generic/unpack.h"

#define EVEN_BYTES 0x00FF00FFu

typedef struct {
    const uint8_t *runs, *header;
    size_t stream_bytes;
} recoded_block;

INLINE vu recoded_word(recoded_layout layout, recoded_block in, uint32_t word, int column) {
    const uint32_t in_runs = BLOCK_RUNS * layout.run_words;
    if (word >= in_runs) return plane_at(in.header, word - in_runs, column);
    return plane_at(in.runs + word / layout.run_words * in.stream_bytes, word % layout.run_words, column);
}

INLINE const uint8_t *recoded_halves(recoded_layout layout, recoded_block in, size_t which, int column) {
    return half_plane_at(in.header, 2 * (layout.words - BLOCK_RUNS * layout.run_words) + which, column);
}

/* In this form AVX-512 needs one instruction. */
INLINE vu vu_merge(uint32_t mask, vu if_set, vu if_clear) {
    return if_clear ^ ((if_set ^ if_clear) & mask);
}

INLINE vu shifted_left(vu words, int bits) {
    return bits < 0 ? words >> -bits : words << bits;
}

/* ---- Points ---- */

/* A word of low bytes makes two pairs of 16-bit indices. This is pair n of the block. */
INLINE vu index_pair(quant_type type, recoded_block in, uint32_t n, int column) {
    const recoded_layout layout = recoded_layout_of(type);
    const uint32_t word = n / 2, shift = n % 2 * 8;
    vu pair = recoded_word(layout, in, word / layout.low_words * layout.run_words + word % layout.low_words, column);
    pair = pair >> shift & EVEN_BYTES;
    UNROLLED for (int bit = 8; bit < (int)codebook_shape_of(type).index_bits; bit++) {
        vu highs = recoded_word(layout, in, layout.highs + bit - 8, column);
        if (word >= 8) {
            highs = (vu)vi_load_u16(recoded_halves(layout, in, 1, column));
            highs |= highs << 14;
        }
        pair |= shifted_left(highs, bit - (int)(word % 8 + shift)) & 0x10001u << bit;
    }
    return pair;
}

/* Replaces each pair of indices with the word for that pair of points, by loading each point. */
static __attribute__((noinline)) void load_points(const recoded_tables *tables, vu *pairs, size_t count) {
    for (uint32_t *at = (uint32_t *)pairs, *end = at + count * LANES; at < end; at += LANES) {
        UNROLLED for (int i = 0; i < LANES; i++) {
            uint32_t word = tables->first[at[i] & 0xFFFF] | tables->second[at[i] >> 16];
            __asm__("" : "+r"(word)); /* gathering them into a vector is slower than storing each */
            at[i] = word;
        }
    }
}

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

INLINE void add_signs(quant_type type, recoded_block in, uint32_t run, const vu *points, int column,
                      expanded_block *out) {
    const recoded_layout layout = recoded_layout_of(type);
    const bool shares_sign = codebook_shape_of(type).shares_sign;
    vu signs = recoded_word(layout, in, shares_sign ? layout.signs : (run + 1) * layout.run_words - 1, column);
    UNROLLED for (uint32_t j = 0; j < 4; j++) {
        vu tops = shares_sign ? (vu)((vi)(signs << (31 - 4 * run - j)) >> 31) : signs << (3 - j);
        /* Points of four digits leave the signs' bits clear. */
        out->runs[run][j][column] = layout.low_words == 2 ? points[j] | (tops & BYTES(0x88))
                                                          : vu_merge(BYTES(0x88), tops, points[j / 2] >> j % 2 * 2);
    }
}

INLINE void expand_points(quant_type type, const recoded_tables *restrict tables, recoded_block in, int column,
                          expanded_block *restrict out) {
    const recoded_layout layout = recoded_layout_of(type);
    const uint32_t run_pairs = 2 * layout.low_words;
    vu loaded[4 * BLOCK_RUNS], points[4];
    if (!permutes(type)) {
        UNROLLED for (uint32_t run = 0; run < layout.coded_runs; run++)
            UNROLLED for (uint32_t n = run * run_pairs; n < (run + 1) * run_pairs; n++) loaded[n] =
                index_pair(type, in, n, column);
        load_points(tables, loaded, layout.coded_runs * run_pairs);
    }
    UNROLLED for (uint32_t i = 0; i < 2 * (layout.highs - layout.scales); i++) {
        vu codes = recoded_word(layout, in, layout.scales + i / 2, column);
        out->scales[i][column] = (shifted_left(codes, i % 2 ? -3 : 1) & BYTES(30)) | BYTES(1);
    }
    UNROLLED for (uint32_t run = layout.coded_runs; run < BLOCK_RUNS; run++) {
        UNROLLED for (uint32_t j = 0; j < 4; j++) out->runs[run][j][column] =
            recoded_word(layout, in, j < 3 ? 3 * run + j : layout.fourths + run - layout.coded_runs, column);
    }
    UNROLLED for (uint32_t run = 0; run < layout.coded_runs; run++) {
        UNROLLED for (uint32_t i = 0; i < run_pairs; i++) {
            const uint32_t n = run * run_pairs + i;
            points[i] = permutes(type) ? permute_points(type, tables, index_pair(type, in, n, column)) : loaded[n];
        }
        add_signs(type, in, run, points, column, out);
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
    const recoded_block in = {packed_run(matrix, block * BLOCK_RUNS),
                              packed_headers(matrix) + block * header_share * COLUMNS, matrix->stream_bytes};
    prefetch_weights(in.header + column * header_share + ahead, header_share);
    UNROLLED for (size_t i = 0; i < BLOCK_RUNS / COLUMNS; i++) prefetch_weights(
        in.runs + (column * BLOCK_RUNS / COLUMNS + i) * in.stream_bytes + ahead, layout.run_words * PLANE);
    out->d[column] = vf_load_half(recoded_halves(layout, in, 0, column));
    if (type == QUANT_TQ1_0) {
        expand_ternary(in, column, out);
        return;
    }
    out->d[column] *= codebook_shape_of(type).unit;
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
