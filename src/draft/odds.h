/* Calibrates a drafter: it turns the confidence that the drafter states into the chance of acceptance that has been
 * observed at that confidence. Every struct starts from {0}. */
#pragma once

#include "paceline/drafter.h"

enum { ODDS_BINS = 12 };

/* Recent proposals: how many, how many were right, and how many were expected to be. */
typedef struct {
    float trials, hits, expected;
} odds_tally;

/* One drafter's record over all requests. */
typedef struct {
    odds_tally bins[2][PL_DRAFT_SOURCES][ODDS_BINS];
    odds_tally overall;
} odds_table;

typedef struct {
    float confidence; /* from 0 to 1 */
    uint8_t source;
    bool sampled; /* above temperature 0 */
} odds_claim;

/* The chance that a proposal is right if those before it are. `request` is the drafter's record on this request. */
float odds_chance(const odds_table *table, const odds_tally *request, odds_claim claim);

/* The same for a proposal that has not been made yet. */
float odds_acceptance(const odds_table *table, const odds_tally *request);

void odds_note(odds_table *table, odds_tally *request, odds_claim claim, bool hit);

/* Like odds_note, for a preview, which states no confidence. */
void odds_note_guess(odds_table *table, odds_tally *request, bool hit);
