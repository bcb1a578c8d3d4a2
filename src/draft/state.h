/* What the two halves of a round share: propose.c before the pass, speculator.c after it. */
#pragma once

#include "draft/depth.h"
#include "draft/group.h"
#include "draft/ledger.h"
#include "draft/speculator.h"

typedef struct {
    draft_group group;
    uint32_t first_tap;
    odds_table odds;
    ledger ledger;

    /* This step's. */
    int64_t call_ns, follow_ns;
    uint32_t longest_offer;
    bool was_asked, was_previewed;
    bool is_queued; /* its call's work runs on the device, inside the pass's wait */
} draft_unit;

struct speculator {
    speculation_config config;
    speculator_parts parts;
    draft_unit units[MAX_DRAFTERS];
    uint32_t *tap_layers, tap_count;
    pass_cost cost;

    /* A pass behind queued drafts cannot be timed alone. Their cost is what the round takes beyond the expected pass,
     * so now and then a round goes without them, to keep that expectation fresh. */
    uint32_t timed_rounds_due, untimed_rounds;
    bool follows_prompt; /* the device may still be running a drafter over the last step's prompts */

    /* This step's. */
    const sched_plan *plan;
    draft_request **requests; /* those that decode */
    depth_stream *streams;    /* beside them */
    uint32_t stream_count;
    bool has_prompt_rows;
    uint32_t queued_count; /* of the units */
    bool has_slot_offers;
    const pick *picks;
    depth_terms terms;
    pl_draft_verified *verified; /* by logit row */
    int64_t mark_ns;             /* the end of the last phase */
    int64_t phase_ns[ROUND_PHASES];
};

#define EACH_UNIT(s, u)                                                                                                \
    for (draft_unit *u = (s)->units; (u) < (s)->units + (s)->config.drafter_count; (u)++) /* NOLINT(*-parentheses) */

static inline void end_phase(speculator *s, round_phase ended) {
    int64_t now_ns = s->config.now_ns();
    s->phase_ns[ended] = now_ns - s->mark_ns;
    s->mark_ns = now_ns;
}

/* With phase_timing a boundary waits for the device. A failure there is a drafter's, which can only spoil guesses. */
static inline bool await_boundary(const speculator *s) {
    if (!s->config.phase_timing || !s->config.slots.count) return false;
    (void)s->parts.model->wait(s->parts.model, NULL);
    return true;
}

static inline float in_plain_passes(const speculator *s, int64_t ns) {
    return s->cost.plain_us > 0 ? (float)((double)ns / 1000 / s->cost.plain_us) : 0;
}

static inline odds_claim claim_of(const draft_request *r, const draft_seat *seat, uint32_t i) {
    return (odds_claim){seat->confidence[i], seat->sources[i], r->sampling->temperature > 0};
}
