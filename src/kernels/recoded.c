#include "kernels/recoded.h"

#include <pthread.h>

/* ---- Tables ---- */

#define SLOT_NAME(name) SLOT_##name,
enum { EACH_RECODED_TYPE(SLOT_NAME) SLOTS };

static recoded_tables tables_in[SLOTS];

static void make_tables(quant_type type, recoded_tables *tables) {
    static const int8_t ternary_levels[16] = {-1, 0, 1};
    const codebook_shape shape = codebook_shape_of(type);
    const int8_t *levels = shape.levels ? shape.levels : ternary_levels;
    for (int i = 0; i < 16; i++) tables->codes[i] = (uint8_t)(levels[i] + (int)recoded_zero(type));
    for (uint32_t index = 0; shape.levels && index < 1u << shape.index_bits; index++) {
        uint32_t word = 0, digits = codebook_points(type)[index];
        for (int n = 0; digits; n++, digits >>= shape.digit_bits)
            word |= (digits & ((1u << shape.digit_bits) - 1)) << (n % 4 * 8 + n / 4 * 4);
        tables->first[index] = word;
        tables->second[index] = word << recoded_pair_shift(type);
        tables->folded[index] = (uint16_t)(word | word >> 16 << recoded_pair_shift(type));
    }
}

static void make_all_tables(void) {
#define MAKE_TABLES(name) make_tables(QUANT_##name, &tables_in[SLOT_##name]);
    EACH_RECODED_TYPE(MAKE_TABLES)
}

const recoded_tables *recoded_tables_of(quant_type type) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
#define TABLES_ENTRY(name) [QUANT_##name] = &tables_in[SLOT_##name],
    static const recoded_tables *const by_type[QUANT_TYPE_END] = {EACH_RECODED_TYPE(TABLES_ENTRY)};
    if (by_type[type]) pthread_once(&once, make_all_tables);
    return by_type[type];
}

/* ---- Blocks ---- */

/* Bit i of the signs goes to bit 0 of byte i, and bit 4 + i to its bit 4. */
#define SPREAD(s) ((((s)&127u) * 0x00204081u & BYTES(0x11)) | (s) / 128u << 28)
#define SPREAD_4(s) SPREAD(s), SPREAD((s) + 1), SPREAD((s) + 2), SPREAD((s) + 3)
#define SPREAD_16(s) SPREAD_4(s), SPREAD_4((s) + 4), SPREAD_4((s) + 8), SPREAD_4((s) + 12)
#define SPREAD_64(s) SPREAD_16(s), SPREAD_16((s) + 16), SPREAD_16((s) + 32), SPREAD_16((s) + 48)
static const uint32_t spread_signs[256] = {SPREAD_64(0), SPREAD_64(64), SPREAD_64(128), SPREAD_64(192)};

#define EACH_OF_FOUR(i) _Pragma("GCC unroll 4") for (uint32_t i = 0; (i) < 4; (i)++) /* NOLINT(*-macro-parentheses) */

/* `highs` has room for a second word of IQ3_S's high bits. */
ALWAYS_INLINE void recode_run(quant_type type, uint32_t run, const codebook_eight eights[4], uint32_t *words,
                              uint32_t highs[3]) {
    const codebook_shape shape = codebook_shape_of(type);
    const recoded_layout layout = recoded_layout_of(type);
    uint32_t signs = 0;
    for (uint32_t w = 0, n = run * layout.low_words; w < layout.low_words; w++, n++) {
        uint32_t lows = 0, tops = 0;
        EACH_OF_FOUR(i) {
            uint32_t index = layout.low_words == 1 ? eights[i].indices[0] : eights[2 * w + i / 2].indices[i % 2];
            lows |= (index & 255) << (i % 2 * 16 + i / 2 * 8);
            tops |= index >> 8 << (i % 2 * 16 + i / 2 * 8);
        }
        words[run * layout.run_words + w] = lows;
        for (uint32_t bit = 0; bit + 8 < shape.index_bits; bit++)
            highs[bit + n / 8] |= (tops >> bit & BYTES(1)) << n % 8;
    }
    EACH_OF_FOUR(i) signs |= (shape.shares_sign ? eights[i].signs & 1 : spread_signs[eights[i].signs]) << i;
    if (shape.shares_sign)
        words[layout.signs] |= signs << 4 * run;
    else
        words[run * layout.run_words + layout.low_words] = signs;
}

ALWAYS_INLINE void recode_points(quant_type type, const recoded_tables *tables, const uint8_t *restrict block,
                                 uint32_t *restrict words, uint16_t halves[2]) {
    const codebook_shape shape = codebook_shape_of(type);
    const recoded_layout layout = recoded_layout_of(type);
    uint32_t highs[3] = {0};
    memset(words + layout.scales, 0, (layout.words - layout.scales) * sizeof *words);
#pragma GCC unroll 8
    for (uint32_t run = 0; run < BLOCK_RUNS; run++) {
        codebook_eight eights[4];
        EACH_OF_FOUR(i) eights[i] = codebook_eight_at(type, block, 4 * run + i);
        for (uint32_t half = 0; half <= shape.halved; half++) {
            uint32_t n = shape.halved ? 2 * run + half : run;
            words[layout.scales + n / 8] |= eights[2 * half].scale << (n % 4 * 8 + n / 4 % 2 * 4);
        }
        if (run < layout.coded_runs) {
            recode_run(type, run, eights, words, highs);
            continue;
        }
        EACH_OF_FOUR(i) {
            const codebook_eight e = eights[i];
            words[i < 3 ? run * 3 + i : layout.fourths + run - layout.coded_runs] =
                tables->first[e.indices[0]] | tables->second[e.indices[1]] | spread_signs[e.signs] << 3;
        }
    }
    memcpy(words + layout.highs, highs, (shape.index_bits - 8) * sizeof *words);
    halves[0] = codebook_d(type, block);
    halves[1] = (uint16_t)(highs[1] | highs[1] >> 14);
}

void recode_block(quant_type type, const recoded_tables *tables, const uint8_t *block, uint32_t *words,
                  uint16_t halves[2]) {
    switch (type) {
#define RECODE_AS(name)                                                                                                \
    case QUANT_##name:                                                                                                 \
        recode_points(QUANT_##name, tables, block, words, halves);                                                     \
        break;
        EACH_CODEBOOK_TYPE(RECODE_AS)
    default:
        memcpy(words, block, offsetof(block_tq1_0, d));
        memcpy(halves, block + offsetof(block_tq1_0, d), sizeof *halves);
    }
}
