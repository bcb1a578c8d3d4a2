#pragma once

#include "base/half.h"

/* A logit and its token as one number: greater is likelier, and of equal logits the lower id is greater. Every way of
 * truncating a distribution keeps the tokens at or above some rank. */
typedef uint64_t rank;

PORTABLE rank rank_of(float logit, uint32_t token) {
    uint32_t bits = float_bits(logit + 0.0f); /* the addition turns -0 into 0 */
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~token;
}

PORTABLE float rank_logit(rank r) {
    uint32_t bits = (uint32_t)(r >> 32);
    return float_from_bits(bits >> 31 ? bits ^ 1u << 31 : ~bits);
}

PORTABLE uint32_t rank_token(rank r) {
    return ~(uint32_t)r;
}

/* The rank that every token with at least this logit reaches. */
PORTABLE rank rank_floor(float logit) {
    return rank_of(logit, UINT32_MAX);
}
