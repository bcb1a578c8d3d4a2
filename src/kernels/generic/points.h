/* Loads indices, points and scales into vectors, from a block in the layout of recoded.h. */
#pragma once

#include "kernels/generic/unpack.h"

#define EVEN_BYTES 0x00FF00FFu

typedef struct {
    const uint8_t *runs, *header;
    size_t stream_bytes;
} recoded_block;

INLINE recoded_block recoded_block_at(quant_type type, const packed_matrix *matrix, size_t block) {
    return (recoded_block){packed_run(matrix, block * BLOCK_RUNS),
                           packed_header(matrix, packed_format_of(type), GROUP, block), matrix->stream_bytes};
}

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

/* Fills in every pair of indices of a block. */
INLINE void index_pairs(quant_type type, recoded_block in, int column, vu *pairs) {
    const recoded_layout layout = recoded_layout_of(type);
    UNROLLED for (uint32_t word = 0; word < layout.coded_runs * layout.low_words; word++) {
        pairs[2 * word] = index_pair(type, in, 2 * word, column);
        pairs[2 * word + 1] = index_pair(type, in, 2 * word + 1, column);
    }
}

/* Replaces pairs of indices with the words for those pairs of points, by loading each point. */
INLINE void load_points(const recoded_tables *tables, uint32_t *pairs, const uint32_t count) {
    UNROLLED for (uint32_t i = 0; i < count; i++) {
        uint32_t word = tables->first[pairs[i] & 0xFFFF] | tables->second[pairs[i] >> 16];
        __asm__("" : "+r"(word)); /* gathering them into a vector is slower than storing each */
        pairs[i] = word;
    }
}

static __attribute__((noinline)) void load_vectors_of_points(const recoded_tables *tables, vu *pairs, size_t count) {
    for (size_t i = 0; i < count; i++) load_points(tables, (uint32_t *)&pairs[i], LANES);
}

/* Plane j of a run, with codes of 4 bits. `points` has the run's pairs of points, unless it is plain. */
INLINE vu expanded_plane(quant_type type, recoded_block in, uint32_t run, uint32_t j, const vu *points, int column) {
    const recoded_layout layout = recoded_layout_of(type);
    const uint8_t *words = in.runs + run * in.stream_bytes;
    if (layout.coded_runs < BLOCK_RUNS && run >= layout.coded_runs)
        return j < 3 ? plane_at(words, j, column)
                     : plane_at(in.header, layout.fourths - layout.scales + run - layout.coded_runs, column);
    vu signs = codebook_shape_of(type).shares_sign
                   ? (vu)((vi)(recoded_word(layout, in, layout.signs, column) >> 4 * run << (31 - j)) >> 31)
                   : plane_at(words, layout.low_words, column) << (3 - j);
    /* Points of four digits leave the signs' bits clear. */
    return layout.low_words == 2 ? points[j] | (signs & BYTES(0x88))
                                 : vu_merge(BYTES(0x88), signs, points[j / 2] >> j % 2 * 2);
}

/* The scales as bytes, four in a word. */
INLINE vu expanded_scales(recoded_layout layout, recoded_block in, uint32_t word, int column) {
    return (shifted_left(recoded_word(layout, in, layout.scales + word / 2, column), word % 2 ? -3 : 1) & BYTES(30)) |
           BYTES(1);
}

INLINE vf expanded_d(quant_type type, recoded_block in, int column) {
    vf d = vf_load_half(recoded_halves(recoded_layout_of(type), in, 0, column));
    return type == QUANT_TQ1_0 ? d : d * codebook_shape_of(type).unit;
}
