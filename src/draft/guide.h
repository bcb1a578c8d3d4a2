/* What a request knows of its output in advance: its grammar and its prediction. With fill, forced tokens take no pass
 * of their own, and those that the prediction or the reply's layout suggests are verified as a draft would be. */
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

/* Zeroed, it allows everything and knows nothing. */
typedef struct {
    matcher *matcher;
    matcher_cursor at;
    echo echo;
    reply_outline outline;
    bool fills;
    bool waits; /* forced tokens need logprobs, so they enter as proposals that cannot fail */

    pl_fill_stats stats;
    uint32_t *span_lens;
    pl_origin last_origin;
} guide;

/* A stream's proposals. */
typedef struct {
    uint32_t length;
    uint32_t forced; /* a bit for each that fill put in */
    bool is_outline; /* it comes from the reply's layout */
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    float survival[PL_DRAFT_MAX_DEPTH];
} draft_chain;

/* Copies the prediction. guide_free is due after a failure too. */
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

/* Fill's own chain: the prediction's or the outline's, whichever promises more. */
void guide_propose(guide *g, uint32_t room, draft_chain *out);

/* A pass verified `proposed` of fill's own guesses. */
void guide_note_check(guide *g, uint32_t proposed);

/* Completes `stats`, whose other counts are final. It then points into the guide. */
void guide_finish(guide *g, pl_stats *stats);
