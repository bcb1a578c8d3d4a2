/* The Gumbel noise with which a token is sampled. It is a pure function of the seed, the output index and the token id.
 *
 * Gumbel noise is -log of an exponential variable. Tokens are taken in blocks. Each block first draws the smallest of
 * its exponentials, and which token has it. Every other token exceeds that by an exponential of its own. The results
 * are still independent exponentials, but one draw now bounds the noise of a whole block, so the sampler can skip most
 * blocks. */
#pragma once

#include "base/exact_math.h"
#include "base/mix.h"

enum { NOISE_BLOCK = 256 };

typedef struct {
    uint64_t key;
    double least;      /* the block's smallest exponential */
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
