/* The state that speculation keeps for one request. */
#pragma once

#include "draft/guide.h"
#include "draft/odds.h"
#include "draft/tally.h"
#include "sample/sampler.h"
#include "sched/sched.h"

typedef enum {
    MEMBER_OUT,      /* not in the drafter's group, and free to join it */
    MEMBER_JOINED,   /* one of the group's sequences */
    MEMBER_DETACHED, /* kept out of the group for the rest of the request */
} member_state;

/* A request's membership in one drafter's group. */
typedef struct {
    member_state state;
    /* Its number in the group, and how many of its tokens the drafter has taken in. */
    uint32_t index;
    uint32_t processed;
    uint32_t captured_pages; /* how many whole pages of the drafter's state are in the prefix cache */
    odds_tally record;
    bool was_called;
    float forgone; /* the passes that drafts would have saved, while its backlog kept the drafter from being asked */

    /* The rest describes the current step. */
    bool in_round, previewed;
    bool queued; /* `tokens` name slots on the device until the pass is over */
    uint32_t asked, offered;
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    float confidence[PL_DRAFT_MAX_DEPTH];
    uint8_t sources[PL_DRAFT_MAX_DEPTH];
} draft_member;

enum { CHOSE_FILL = MAX_DRAFTERS };

/* The caller sets the first five fields, zeroes the rest, and points sequence->draft at this struct. */
typedef struct draft_request {
    sched_sequence *sequence;
    const sample_params *sampling;
    guide *guide;
    uint32_t max_count; /* prompt plus the longest output */
    spec_tally tally;   /* zeroed if there is no drafter */

    draft_member members[MAX_DRAFTERS];
    uint32_t chosen; /* the drafter whose proposals this step verifies, or CHOSE_FILL */
    draft_chain chain;

    /* Where the request's rows are in this step's batch. These are set after the pass. */
    uint32_t first_row, position;
    uint32_t pending_at; /* the pending token's position; tokens emitted by fill come before it */
    const pl_draft_verified *verified;
    uint32_t verified_count;
} draft_request;
