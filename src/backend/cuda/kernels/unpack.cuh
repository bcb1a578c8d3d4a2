/* Unpacks one lane's weights of a tile into halves. ../repack.c does the inverse. */
#pragma once

#include "backend/cuda/kernels/common.cuh"

DEVICE constexpr uint32_t twice(uint32_t half) {
    return half * 0x10001u;
}

/* Bytes 2 * which and the next, each in a half. */
DEVICE uint32_t spread_bytes(uint32_t word, int which) {
    return choose_bytes(word, 0, which ? 0x4342 : 0x4140);
}

/* Returns those bytes minus `offset`, as halves. It relies on the last bit of a half near 1024 being worth exactly
 * 1. */
DEVICE uint32_t bytes_as_halves(uint32_t word, int which, uint32_t offset) {
    return halves_add(choose_bytes(word, 0x64, which ? 0x4342 : 0x4140), twice(0xE400 + offset));
}

/* Two runs' scales, side by side. */
struct run_scales {
    uint32_t steps, bases;
};

template <int BITS, scale_kind SCALES> DEVICE run_scales scales_of(const uint32_t *tile, uint32_t lane, int which) {
    uint32_t own = tile[lane_word_place(BITS, lane, 2 * BITS)], steps = own;
    if (SCALES == SCALES_STEP_BASE) return {steps, tile[lane_word_place(BITS, lane, 2 * BITS + 1)]};
    if (SCALES >= SCALES_NESTED) {
        uint32_t outer = tile[lane_words(BITS, SCALES) * WARP + lane / 4];
        uint32_t bytes = SCALES == SCALES_NIBBLES_16 ? own & 0x0F0F0F0F : own;
        steps = halves_mul(bytes_as_halves(bytes, which, SCALES == SCALES_NESTED_16 ? 128 : 0), half_twice(outer, 0));
        if (SCALES == SCALES_NIBBLES_16)
            return {steps, halves_mul(spread_bytes(own >> 4 & 0x0F0F0F0F, which), half_twice(outer, 1))};
        if (SCALES == SCALES_NESTED) return {steps, halves_mul(spread_bytes(own, 1), half_twice(outer, 1))};
    }
    return {steps, halves_mul(steps, twice(0x8000 | 1 << (BITS - 1)))};
}

/* A pair of codes, and whether they stand at the format's second place, to the left of bit 0. */
struct code_pair {
    uint32_t codes;
    bool raised;
};

template <int BITS> DEVICE code_pair pair_of(const uint32_t *words, int pair) {
    if (BITS == 4) return {words[pair / 4] >> (pair & 2) * 4 & twice(pair & 1 ? 0xF0 : 0xF), (pair & 1) != 0};
    if (BITS == 8) return {spread_bytes(words[pair / 2], pair % 2), false};
    if (BITS == 5) { /* five words hold three pairs each, and a bit of the sixteenth */
        const uint32_t *run = words + pair / 16 * 5;
        int place = pair % 16;
        if (place < 15)
            return {run[place / 3] >> (place % 3 == 2 ? 10 : 0) & twice(place % 3 == 1 ? 0x3E0 : 0x1F), place % 3 == 1};
        uint32_t codes = 0;
        UNROLL_FULLY
        for (int bit = 0; bit < 5; bit++) codes = mask_and_set(run[bit] >> (15 - bit), twice(1 << bit), codes);
        return {codes, false};
    }
    /* Three words hold two pairs each at their ends, and two more in their middles. */
    const uint32_t *run = words + pair / 8 * 3;
    int place = pair % 8;
    if (place < 6) return {run[place / 2] >> place % 2 * 10 & twice(0x3F), false};
    return {mask_and_set(run[2] >> (place == 6 ? 2 : 4), twice(0x30), run[place - 6] & twice(0x3C0)), true};
}

/* Calls use(i, pairs) for each eight of the lane's weights, in order. */
template <int BITS, scale_kind SCALES, typename F> DEVICE void unpack(const uint8_t *bytes, uint32_t lane, F use) {
    const uint32_t *tile = (const uint32_t *)bytes;
    if constexpr (SCALES == SCALES_NONE) {
        UNROLL_FULLY
        for (int i = 0; i < 8; i++) use(i, ((const uint4 *)tile)[i * WARP + lane]);
    } else {
        uint32_t words[2 * BITS];
        UNROLL_FULLY
        for (int i = 0; i < BITS / 2; i++) {
            uint4 four = ((const uint4 *)tile)[i * WARP + lane];
            words[4 * i] = four.x, words[4 * i + 1] = four.y, words[4 * i + 2] = four.z, words[4 * i + 3] = four.w;
        }
        UNROLL_FULLY
        for (int i = BITS / 2 * 4; i < 2 * BITS; i++) words[i] = tile[lane_word_place(BITS, lane, i)];

        constexpr int RUNS = SCALES >= SCALES_NESTED_16 ? 4 : 2;
        run_scales scales[2] = {scales_of<BITS, SCALES>(tile, lane, 0), scales_of<BITS, SCALES>(tile, lane, RUNS / 4)};
        UNROLL_FULLY
        for (int i = 0; i < 8; i++) {
            int run = i * RUNS / 8;
            run_scales own = scales[run / 2];
            uint32_t lowered = halves_mul(own.steps, twice(BITS == 5 ? 0x2800 : 0x2C00)), pairs[4]; /* 1/32, 1/16 */
            UNROLL_FULLY
            for (int p = 0; p < 4; p++) {
                code_pair pair = pair_of<BITS>(words, 4 * i + p);
                pairs[p] = halves_fma(pair.codes, half_twice(pair.raised ? lowered : own.steps, run % 2),
                                      half_twice(own.bases, run % 2));
            }
            use(i, uint4{pairs[0], pairs[1], pairs[2], pairs[3]});
        }
    }
}

DEVICE void unpack_all(uint32_t format, const uint8_t *tile, uint32_t lane, uint4 (&weights)[8]) {
    switch (format) {
    default:
#define UNPACK(bits, scales)                                                                                           \
    case TILE_FORMAT(bits, scales):                                                                                    \
        unpack<bits, scales>(tile, lane, [&](int i, uint4 pairs) { weights[i] = pairs; });                             \
        break;
        EACH_TILE_FORMAT(UNPACK)
    }
}
