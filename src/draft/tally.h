/* Counts a request's rounds, proposals and acceptances for its statistics. docs/statistics.md defines the counters. */
#pragma once

#include "paceline/drafter.h"

enum { MAX_DRAFTERS = 6 };

typedef enum { ROUND_DRAFT, ROUND_VERIFY, ROUND_SAMPLE, ROUND_COMMIT, ROUND_PHASES } round_phase;

typedef struct {
    pl_spec_stats stats;
    pl_drafter_stats by_drafter[MAX_DRAFTERS];
    uint32_t drafted_by_pos[PL_DRAFT_MAX_DEPTH], accepted_by_pos[PL_DRAFT_MAX_DEPTH];
    uint8_t *acceptance_lengths;
    pl_op_time phases[ROUND_PHASES];
    uint32_t draft_calls;
    double draft_ms;
} spec_tally;

/* False when out of memory. The drafters' names are borrowed. */
bool tally_init(spec_tally *t, const pl_drafter *drafters, uint32_t drafter_count, uint32_t max_tokens,
                bool phase_timing);
void tally_free(spec_tally *t);

static inline bool tally_is_armed(const spec_tally *t) {
    return t->acceptance_lengths;
}

/* Counts one pass, other than the request's first. Tokens that fill emitted are in neither `drafted` nor `accepted`. */
void tally_round(spec_tally *t, uint32_t drafter, uint32_t drafted, uint32_t accepted);

/* Fills in the speculation fields of `stats`, whose generated_tokens must be final. `stats` then points into the
 * tally. */
void tally_finish(spec_tally *t, pl_stats *stats);
