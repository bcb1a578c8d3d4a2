/* The drafter that needs no weights: it proposes what followed the same tokens before. docs/lookup.md says how.
 *
 * Its groups share what it remembers across requests, so one thread at a time calls all of them. */
#pragma once

#include "paceline/drafter.h"

/* The values of pl_draft_round.sources. */
enum { LOOKUP_FROM_REQUEST, LOOKUP_FROM_REPLIES, LOOKUP_FROM_CANDIDATES, LOOKUP_FROM_HUNCH };

/* Fills in `drafter`. */
pl_status lookup_drafter_create(pl_drafter *drafter, pl_error *error);

/* Dispose of its groups first. Also accepts a zeroed struct. */
void lookup_drafter_destroy(pl_drafter *drafter);

bool lookup_is(const pl_drafter *drafter);

/* Asks what follows a sequence's pending token and the `count` tokens `after` it. */
typedef struct {
    pl_token pending;
    uint32_t step; /* the output index of the token after the pending one */
    const pl_token *after;
    uint32_t count, most; /* together at most PL_DRAFT_MAX_DEPTH */
    float floor;          /* the proposals stop before the product of their confidences falls below this */
} lookup_query;

/* Returns the number of proposals for sequence `index` of one of its groups, and changes nothing. */
uint32_t lookup_propose(void *group, uint32_t index, const lookup_query *query, pl_token *tokens, float *confidence,
                        uint8_t *sources);
