/* What choosing a token takes, on the host (sample/sampler.h) or on a device (OP_PICK). */
#pragma once

#include "options/sample_params.h"
#include "paceline/drafter.h"

/* The prompt, then the output so far, whose length is the counter of the noise. */
typedef struct {
    const pl_token *tokens;
    uint32_t prompt_count, count;
} sample_history;

/* A device keeps some tokens in numbered slots, so that a pass can use what an earlier one chose before the host has
 * seen it. Where a token may be a slot, these values stand for the slots' contents. */
static inline pl_token token_in_slot(uint32_t slot) {
    return -1 - (pl_token)slot;
}

static inline uint32_t slot_of_token(pl_token token) {
    return (uint32_t)(-1 - token);
}

enum { PICK_MAX_TAIL = PL_DRAFT_MAX_DEPTH, PICK_NO_SLOT = -1 };

/* The choice to make from one row of logits. */
typedef struct {
    const sample_params *params; /* NULL skips the row */
    sample_history history;
    const pl_token *tail; /* more output, after the history. Each may be a slot; ids past the vocabulary only count */
    uint32_t tail_count;
    int32_t slot; /* where to leave the token too, or token 0 if there is none */
    bool wants_candidates;
} pick;

typedef struct {
    float max;      /* of the logits after bias and penalties, or NaN if they hold one. Unless finite, all is void */
    pl_token token; /* as sampler_choose */
    float logprob;  /* as sampler_score, but only close to it */
    pl_token ids[PL_DRAFT_CANDIDATES]; /* with wants_candidates: as sampler_top */
    float logits[PL_DRAFT_CANDIDATES];
} pick_result;
