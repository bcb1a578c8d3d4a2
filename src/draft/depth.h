/* Depth control: which proposals of a batch are worth a row, and which drafts are worth making. Pure.
 *
 * It maximises the tokens that a round is expected to emit over what the round costs. Costs are in plain passes. */
#pragma once

#include "draft/cost.h"
#include "paceline/drafter.h"

/* One stream of the round. */
typedef struct {
    uint32_t length;
    float survival[PL_DRAFT_MAX_DEPTH]; /* of the proposals in hand: the chance that each is accepted, never rising */

    /* For depth_plan_draft. */
    float acceptance; /* of the drafter's next proposal */
    uint32_t room;    /* the most that it may be asked for */

    uint32_t depth; /* the result */
    bool redrafted; /* scratch */
} depth_stream;

typedef struct {
    float pass[COST_MAX_EXTRA + 1]; /* by extra rows */
    uint32_t most_rows;             /* at most COST_MAX_EXTRA */
    float spent;                    /* on drafting so far in this round */
} depth_terms;

/* A gain under this is lost in noise and in costs that are not measured. */
#define DEPTH_LEAST_GAIN 0.03f

float depth_expected_tokens(const float *survival, uint32_t length);

/* Sets how many proposals each stream verifies. */
void depth_allocate(depth_stream *streams, uint32_t count, const depth_terms *terms);

/* The same without regard to cost: the likeliest `most_rows` proposals. */
void depth_allocate_all(depth_stream *streams, uint32_t count, uint32_t most_rows);

/* Sets how many proposals to ask of a drafter whose call costs call_cost[depth], for depths from 1 to `deepest`. All
 * are 0 unless the round would gain `least_gain` over the proposals in hand. */
void depth_plan_draft(depth_stream *streams, uint32_t count, const depth_terms *terms, const float *call_cost,
                      uint32_t deepest, float least_gain);
