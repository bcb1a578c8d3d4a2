/* Gives drafters the noise that the sampler uses, through the public pl_draft_noise. */
#include "kernels/noise.h"

#include "paceline/drafter.h"

double pl_draft_noise(uint64_t seed, uint32_t step, pl_token token) {
    block_noise block = noise_of_block(noise_key(seed, step), (uint32_t)token / NOISE_BLOCK);
    return noise_of_token(&block, (uint32_t)token);
}
