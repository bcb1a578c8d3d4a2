/* What speculation keeps for one request. */
#pragma once

#include "draft/guide.h"
#include "draft/odds.h"
#include "draft/tally.h"
#include "sample/sampler.h"
#include "sched/sched.h"

typedef enum {
    SEAT_OUT,      /* has no row, and may join */
    SEAT_HELD,     /* has a row */
    SEAT_DETACHED, /* for the rest of the request */
} seat_state;

/* A request's standing with one drafter. */
typedef struct {
    seat_state state;
    uint32_t row;
    uint32_t processed;
    uint32_t captured_pages; /* whole ones */
    odds_tally record;

    /* This step's. */
    bool in_round, previewed;
    bool queued; /* `tokens` are slots until the pass is over */
    uint32_t asked, offered;
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    float confidence[PL_DRAFT_MAX_DEPTH];
    uint8_t sources[PL_DRAFT_MAX_DEPTH];
} draft_seat;

enum { CHOSE_FILL = MAX_DRAFTERS };

/* The caller sets the first five, zeroes the rest, and points sequence->draft here. */
typedef struct draft_request {
    sched_sequence *sequence;
    const sample_params *sampling;
    guide *guide;
    uint32_t max_count; /* prompt plus the longest output */
    spec_tally tally;   /* zeroed if there is no drafter */

    draft_seat seats[MAX_DRAFTERS];
    uint32_t chosen; /* the drafter whose proposals this step verifies, or CHOSE_FILL */
    draft_chain chain;

    /* Where this step's rows are; set after the pass. */
    uint32_t first_row, position;
    uint32_t pending_at; /* past `position` by the rows of fill */
    const pl_draft_verified *verified;
    uint32_t verified_count;
} draft_request;
