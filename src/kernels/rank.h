/* Packs a logit and its token into one integer, a *rank*, so that sorting and cutting off tokens need one
 * comparison. */
#pragma once

#include "base/half.h"

/* A greater rank is a likelier token. Of equal logits, the lower id has the greater rank. Top-k, top-p and min-p all
 * keep the tokens at or above some rank. */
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

/* Returns the lowest rank that a token with this logit can have. */
PORTABLE rank rank_floor(float logit) {
    return rank_of(logit, UINT32_MAX);
}
