/* Depth control decides which proposals of a batch are worth verifying, and which drafts are worth making. It is pure
 * arithmetic, with no state of its own.
 *
 * It maximises the tokens that a round is expected to emit, divided by the round's cost. Costs are in plain passes: 1
 * is the time of a decode pass with no proposals. */
#pragma once

#include "draft/cost.h"
#include "paceline/drafter.h"

/* One decoding request in the round, with the `length` proposals that it has so far. */
typedef struct {
    uint32_t length;
    float survival[PL_DRAFT_MAX_DEPTH]; /* for each proposal, the chance that it and all before it are accepted */

    /* For depth_plan_draft. */
    float acceptance; /* the chance that a new proposal of the drafter is accepted */
    uint32_t room;    /* the most proposals that may be asked for */

    uint32_t depth; /* the result */
    bool redrafted; /* scratch */
} depth_stream;

typedef struct {
    float pass[COST_MAX_EXTRA + 1]; /* the cost of the pass, by its number of extra rows */
    uint32_t most_rows;             /* at most COST_MAX_EXTRA */
    float spent;                    /* what drafting has cost so far in this round */
} depth_terms;

/* A gain under this is lost in noise and in costs that are not measured. */
#define DEPTH_LEAST_GAIN 0.03f

float depth_expected_tokens(const float *survival, uint32_t length);

/* Sets how many proposals each stream verifies. */
void depth_allocate(depth_stream *streams, uint32_t count, const depth_terms *terms);

/* Like depth_allocate, but ignores cost and takes the likeliest `most_rows` proposals. */
void depth_allocate_all(depth_stream *streams, uint32_t count, uint32_t most_rows);

/* What a draft is expected to bring. All are 0 if none is asked for. */
typedef struct {
    float saving;     /* the share of the time that it saves */
    float break_even; /* the chance that one more proposal in each stream needs, to be worth making and verifying */
} depth_plan;

/* Sets how many proposals to ask a drafter for in each stream. Its call costs call_cost[depth], for depths from 1 to
 * `deepest`. Every depth is 0 unless drafting is expected to make the round faster by the fraction `least_gain`,
 * compared with verifying the proposals that the streams already have. */
depth_plan depth_plan_draft(depth_stream *streams, uint32_t count, const depth_terms *terms, const float *call_cost,
                            uint32_t deepest, float least_gain);
