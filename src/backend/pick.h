/* Describes how to sample one token from a row of logits, which is called a *pick*. The host's sampler
 * (sample/sampler.h) and a device (OP_PICK) work from the same description, and choose the same token. */
#pragma once

#include "options/sample_params.h"
#include "paceline/drafter.h"

/* The prompt followed by the output so far. The length of the output selects the sampling noise. */
typedef struct {
    const pl_token *tokens;
    uint32_t prompt_count, count;
} sample_history;

/* A device keeps some tokens in numbered *slots*, so that a pass can use a token that an earlier pass chose before the
 * host has seen it. Where a slot is allowed in place of a token, it is written as a negative number. */
static inline pl_token token_in_slot(uint32_t slot) {
    return -1 - (pl_token)slot;
}

static inline uint32_t slot_of_token(pl_token token) {
    return (uint32_t)(-1 - token);
}

enum { PICK_MAX_TAIL = PL_DRAFT_MAX_DEPTH, PICK_NO_SLOT = -1 };

/* One row's sampling settings and history. */
typedef struct {
    const sample_params *params; /* NULL skips the row */
    sample_history history;
    /* More output that follows the history. Each token may be a slot. An id past the vocabulary adds to the length, but
     * is not penalised. */
    const pl_token *tail;
    uint32_t tail_count;
    /* A slot that also receives the token, or PICK_NO_SLOT. It receives 0 if no token can be chosen. */
    int32_t slot;
    bool wants_candidates;
} pick;

typedef struct {
    /* The largest logit after bias and penalties, or NaN if any is NaN. The other fields are valid only if it is
     * finite. */
    float max;
    pl_token token;                    /* exactly what sampler_choose gives */
    float logprob;                     /* close to what sampler_score gives, but not the same bits */
    pl_token ids[PL_DRAFT_CANDIDATES]; /* what sampler_top gives; only with wants_candidates */
    float logits[PL_DRAFT_CANDIDATES];
} pick_result;
