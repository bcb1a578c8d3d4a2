/* What a request knows about its output in advance, from its grammar and from its predicted output.
 *
 * *Fill* uses that knowledge to save passes. A token that the grammar forces is emitted without a pass of its own.
 * Tokens that the prediction or the reply's layout suggests are verified like a draft. */
#pragma once

#include "draft/echo.h"
#include "draft/outline.h"
#include "paceline/drafter.h"

typedef struct {
    grammar *grammar; /* may be NULL */
    const pl_token *prediction;
    uint32_t prediction_count;
    uint32_t max_tokens;
    bool fill, logprobs;
} guide_spec;

/* A zeroed guide allows every token and predicts none. */
typedef struct {
    matcher *matcher;
    matcher_cursor at;
    echo echo;
    reply_outline outline;
    bool fills;
    bool waits; /* logprobs are wanted, so forced tokens go through a pass as proposals that cannot be rejected */

    pl_fill_stats stats;
    uint32_t *span_lens;
    pl_origin last_origin;
} guide;

/* The proposals for one request. `survival` is the chance that each, and all before it, are accepted. */
typedef struct {
    uint32_t length;
    uint32_t forced; /* bit i is set if the grammar forces token i */
    bool is_outline; /* it comes from the reply's layout */
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    float survival[PL_DRAFT_MAX_DEPTH];
} draft_chain;

/* Copies the prediction. Call guide_free even if this fails. */
pl_status guide_init(guide *g, const guide_spec *spec, pl_error *error);
void guide_free(guide *g);

/* The token that must come next, or TOKEN_NONE. */
pl_token guide_forced(const guide *g);

/* The token to emit with no pass, or TOKEN_NONE. */
pl_token guide_fill(const guide *g);

/* As matcher_mask. */
pl_status guide_mask(guide *g, const uint32_t **mask, pl_error *error);

/* Takes in the last token of `output`. */
pl_status guide_take(guide *g, const pl_token *output, uint32_t length, pl_origin origin, pl_error *error);

/* Makes a chain of the guesses that the grammar allows, and of the forced tokens between them, at most `room` long.
 * `chances` are each guess's, if those before it are right. */
void guide_vet(guide *g, const pl_token *guesses, const float *chances, uint32_t count, uint32_t room,
               draft_chain *out);

/* Makes a chain without a drafter, from the prediction or from the outline, whichever has more expected tokens. */
void guide_propose(guide *g, uint32_t room, draft_chain *out);

/* Counts a pass that verified `proposed` guesses from guide_propose. */
void guide_note_check(guide *g, uint32_t proposed);

/* Adds fill's counters to `stats`, whose other counts must be final. `stats` then points into the guide. */
void guide_finish(guide *g, pl_stats *stats);
