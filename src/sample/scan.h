/* Passes over one row of logits, spread over the pool in chunks of a fixed size and merged in chunk order, so that the
 * number of threads changes nothing. */
#pragma once

#include "base/half.h"
#include "base/pool.h"
#include "kernels/vocab.h"

/* A logit and its token as one number: greater is likelier, and of equal logits the lower id is greater. Every way of
 * truncating a distribution keeps the tokens at or above some rank. */
typedef uint64_t rank;

static inline rank rank_of(float logit, uint32_t token) {
    uint32_t bits = float_bits(logit + 0.0f); /* the addition turns -0 into 0 */
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~token;
}

static inline float rank_logit(rank r) {
    uint32_t bits = (uint32_t)(r >> 32);
    return float_from_bits(bits >> 31 ? bits ^ 1u << 31 : ~bits);
}

static inline uint32_t rank_token(rank r) {
    return ~(uint32_t)r;
}

/* The rank that every token with at least this logit reaches. */
static inline rank rank_floor(float logit) {
    return rank_of(logit, UINT32_MAX);
}

typedef struct scan scan;

pl_status scan_create(const vocab_kernels *kernels, pool *threads, uint32_t vocab_size, scan **out, pl_error *error);
void scan_destroy(scan *s);

/* Starts on a row, which must not change until the next start. Returns its largest logit, or NaN if it holds one. The
 * functions below need that to be finite. */
float scan_start(scan *s, const float *logits);

rank scan_best(const scan *s);

/* The `count` best ranks, from 1 to the vocabulary's size, with the worst of them last. Valid until the next call. */
rank *scan_top(scan *s, uint32_t count);

/* The sum of exp(logit - largest) over the tokens at or above `cutoff`. */
double scan_mass(scan *s, rank cutoff);

/* Of the tokens at or above `cutoff`, which must leave the best, the one with most logit / temperature + noise. */
rank scan_draw(scan *s, rank cutoff, float temperature, uint64_t noise_key);
