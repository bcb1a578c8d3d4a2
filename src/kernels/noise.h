/* The Gumbel noise of one sample: a pure function of the seed, the output index and the token id.
 *
 * Gumbel noise is -log of an exponential. Tokens come in blocks, and each block first draws the least of its
 * exponentials and the token that has it; the others exceed it by an exponential of their own. They are still
 * independent exponentials, but one draw now bounds the noise of a whole block. */
#pragma once

#include "base/exact_math.h"
#include "base/mix.h"

enum { NOISE_BLOCK = 256 };

typedef struct {
    uint64_t key;
    double least;      /* exponential */
    uint32_t luckiest; /* the token with the most noise */
} block_noise;

PORTABLE uint64_t noise_key(uint64_t seed, uint32_t output_index) {
    return mix_bits(mix_bits(seed) + output_index);
}

/* Uses the top 52 bits, for a uniform strictly between 0 and 1. */
PORTABLE double noise_exponential(uint64_t bits) {
    return -exact_log(((double)(bits >> 12) + 0.5) * 0x1p-52);
}

PORTABLE block_noise noise_of_block(uint64_t key, uint32_t block) {
    uint64_t bits = mix_bits(key ^ mix_bits(block));
    return (block_noise){bits, noise_exponential(bits) / NOISE_BLOCK,
                         block * NOISE_BLOCK + (uint32_t)(bits % NOISE_BLOCK)};
}

PORTABLE double noise_of_token(const block_noise *block, uint32_t token) {
    if (token == block->luckiest) return -exact_log(block->least);
    return -exact_log(block->least + noise_exponential(mix_bits(block->key + token)));
}
