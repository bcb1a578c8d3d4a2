/* Turns the confidence that a drafter states into the chance that has been seen. Pure. Everything starts from {0}. */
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

/* The chance of a proposal being right if those before it are. `row` is the drafter's record on this request. */
float odds_chance(const odds_table *table, const odds_tally *row, odds_claim claim);

/* The same for a proposal that has not been made yet. */
float odds_acceptance(const odds_table *table, const odds_tally *row);

void odds_note(odds_table *table, odds_tally *row, odds_claim claim, bool hit);

/* For a preview, which states no confidence. */
void odds_note_guess(odds_table *table, odds_tally *row, bool hit);
