/* How the codebook types and TQ1_0 lie in memory. Their codes cannot be read with a shift and a mask, so a kernel first
 * *expands* a super block into codes of 4 bits (generic/expand.h), and then multiplies as for any other type.
 *
 * A lane's share of a block is a list of words, one for each plane. The first 8 * run_words are dealt out to the runs,
 * and the rest go in the header, before d. TQ1_0's words are those of its file. In the other types:
 *
 *   a run     words of the low bytes of four points' indices, in the order 0 2 1 3; then, unless a point has one sign,
 * a word whose byte i has the signs of input i: bit j for quad 2j, and bit 4 + j for quad 2j + 1 scales    a word for
 * each eight, with four in its low nibbles and four in its high ones highs     a word for each further bit of an index:
 * bit n of a byte goes with that byte of the nth word of low bytes signs     in IQ1, a word with a bit for each point
 *
 * Looking points up is what limits these types, so IQ3_S spends a tenth more memory on *plain* runs: its last three are
 * held expanded, with their fourth words in the header. Its other runs have ten words of low bytes, and a half after d
 * has the high bits of the last two. */
#pragma once

#include "quant/codebooks.h"

#define EACH_RECODED_TYPE(X) EACH_CODEBOOK_TYPE(X) X(TQ1_0)

enum { BLOCK_RUNS = 8, MOST_RECODED_WORDS = 30, MOST_POINTS = 2048 };

typedef struct {
    uint32_t run_words, low_words, coded_runs;
    uint32_t scales, highs, signs, fourths, words; /* where each field starts in the list, and where the list ends */
    uint32_t halves;
} recoded_layout;

ALWAYS_INLINE recoded_layout recoded_layout_of(quant_type type) {
    if (type == QUANT_TQ1_0) return (recoded_layout){.run_words = 1, .words = 13, .halves = 1};
    const codebook_shape shape = codebook_shape_of(type);
    recoded_layout layout = {.low_words = shape.digit_bits - 1, .coded_runs = type == QUANT_IQ3_S ? 5 : BLOCK_RUNS};
    layout.run_words = layout.low_words + !shape.shares_sign;
    layout.scales = BLOCK_RUNS * layout.run_words;
    layout.highs = layout.scales + 1 + shape.halved;
    layout.signs = layout.highs + shape.index_bits - 8;
    layout.fourths = layout.signs + shape.shares_sign;
    layout.words = layout.fourths + BLOCK_RUNS - layout.coded_runs;
    layout.halves = 1 + (type == QUANT_IQ3_S);
    return layout;
}

/* What is added to each level to make a code. 16 would do for IQ1_M too, but this way it shares a kernel. */
ALWAYS_INLINE uint32_t recoded_zero(quant_type type) {
    return type == QUANT_IQ1_S || type == QUANT_IQ3_S || type == QUANT_TQ1_0 ? 16 : 64;
}

/* A codebook in the forms that the kernels read. Points are looked up in pairs, and a pair makes one word. Its byte i
 * has digit i of each point, and if there are eight, digit 4 + i four bits higher. The second point's digits lie
 * recoded_pair_shift bits above the first's. */
typedef struct {
    _Alignas(64) uint16_t folded[MOST_POINTS]; /* a first point's low half, with its high half in the second's place */
    uint32_t first[MOST_POINTS], second[MOST_POINTS];
    uint8_t codes[16]; /* each level plus recoded_zero */
} recoded_tables;

ALWAYS_INLINE int recoded_pair_shift(quant_type type) {
    return codebook_shape_of(type).digit_bits == 3 ? 4 : 2;
}

/* They are made at the first call. Any thread may call it. */
const recoded_tables *recoded_tables_of(quant_type type);

/* Makes a lane's words and halves from a block as its file holds it. */
void recode_block(quant_type type, const recoded_tables *tables, const uint8_t *block, uint32_t *words,
                  uint16_t halves[2]);
