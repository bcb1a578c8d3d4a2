/* The speculator's private state. A round has two halves that share it: propose.c before the pass, and speculator.c
 * after it. */
#pragma once

#include "draft/budget.h"
#include "draft/config.h"
#include "draft/depth.h"
#include "draft/group.h"

/* All that the speculator keeps for one drafter. */
typedef struct {
    draft_group group;
    uint32_t first_tap;
    odds_table odds;
    draft_budget budget;

    /* The rest describes the current step. */
    int64_t call_ns, follow_ns;
    uint32_t longest_offer;
    uint32_t backlog; /* the tokens that its call had to compute first, where a sequence had more than a few */
    bool was_asked, was_previewed;
    bool is_queued; /* its drafts are computed on the device, so their time is hidden in the wait for the pass */
} drafter_state;

typedef struct speculator {
    speculation_config config;
    speculator_parts parts;
    drafter_state drafters[MAX_DRAFTERS];
    uint32_t *tap_layers, tap_count;
    pass_cost cost;

    /* A pass that is queued behind drafts cannot be timed by itself. The drafts are charged whatever the round takes
     * beyond the pass's expected time. To keep that expectation fresh, now and then a round runs without them. */
    uint32_t timed_rounds_due, untimed_rounds;
    bool follows_prompt; /* the device may still be running a drafter over the last step's prompts */

    /* The rest describes the current step. */
    const sched_plan *plan;
    draft_request **requests; /* those that decode */
    depth_stream *streams;    /* one for each of `requests` */
    uint32_t stream_count;
    bool has_prompt_rows;
    uint32_t queued_count; /* how many drafters have is_queued */
    bool has_slot_offers;
    const pick *picks;
    depth_terms terms;
    pl_draft_verified *verified; /* by logit row */
    int64_t mark_ns;             /* the end of the last phase */
    int64_t phase_ns[ROUND_PHASES];
} speculator;

/* NOLINTBEGIN(bugprone-macro-parentheses): `ds` is being declared */
#define EACH_DRAFTER(s, ds)                                                                                            \
    for (drafter_state *ds = (s)->drafters; ds < (s)->drafters + (s)->config.drafter_count; ds++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void end_phase(speculator *s, round_phase ended) {
    int64_t now_ns = s->config.now_ns();
    s->phase_ns[ended] = now_ns - s->mark_ns;
    s->mark_ns = now_ns;
}

/* When phases are timed, waits for the device so that its work counts in the right phase, and returns true. A failure
 * is ignored: it is a drafter's, and can only spoil guesses. */
static inline bool await_boundary(const speculator *s) {
    if (!s->config.phase_timing || !s->config.slots.count) return false;
    (void)s->parts.model->wait(s->parts.model, NULL);
    return true;
}

static inline float in_plain_passes(const speculator *s, int64_t ns) {
    return s->cost.plain_us > 0 ? (float)((double)ns / 1000 / s->cost.plain_us) : 0;
}

static inline odds_claim claim_of(const draft_request *r, const draft_member *member, uint32_t i) {
    return (odds_claim){member->confidence[i], member->sources[i], r->sampling->temperature > 0};
}
