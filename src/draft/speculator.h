/* Speculation's part of a step: it keeps the drafters' rows in step with the scheduler, adds the proposals that are
 * worth verifying to the plan, and learns from what became of them. Only the engine thread calls it. */
#pragma once

#include "draft/cost.h"
#include "draft/request.h"

typedef struct speculator speculator;

/* What a runner needs beyond the scheduler's rows and logit rows. */
enum { SPECULATOR_ROWS = SCHED_MAX_PROPOSALS };
_Static_assert((int)SPECULATOR_ROWS <= COST_MAX_EXTRA, "every count of proposals needs a cost");

typedef struct {
    const pl_drafter *drafters; /* borrowed; the cheapest first */
    uint32_t drafter_count;     /* at most MAX_DRAFTERS; 0 turns speculation off */
    uint32_t depth;             /* 0 leaves it to depth control */
    bool phase_timing;
    int64_t (*now_ns)(void); /* steers depth; NULL is the real clock */
    device_slots slots;      /* none, or speculator_slot_count of them, for proposals to stay on the device */
    bool fill;
} speculation_config;

static inline uint32_t speculator_rows(const speculation_config *config) {
    return config->drafter_count || config->fill ? SPECULATOR_ROWS : 0;
}

/* A pl_draft_buffer for each drafter, and one slot more for speculator_amend_picks. */
static inline uint32_t speculator_slot_count(uint32_t drafter_count, uint32_t max_running) {
    return drafter_count * max_running * PL_DRAFT_MAX_DEPTH + 1;
}

/* Borrowed. */
typedef struct {
    runner *model;
    kv_cache *cache;
    scheduler *scheduler;
    sampler *sampler;
    uint32_t max_running;
} speculator_parts;

pl_status speculator_create(const speculation_config *config, const speculator_parts *parts, speculator **out,
                            pl_error *error);
void speculator_destroy(speculator *s);

/* A step is these, in order. The first comes after the plan's page copies, and changes the plan. */
void speculator_propose(speculator *s, const sched_plan *plan);
void speculator_add_taps(const speculator *s, batch *rows);
/* Only if the runner picks. `picks` are the batch's, and are borrowed for the step. */
void speculator_amend_picks(speculator *s, pick *picks);
/* From here on, no proposal is a slot. */
void speculator_note_pass(speculator *s, const batch_result *result);
/* Every item has committed its rows, and those that decode have their new tokens. */
void speculator_commit(speculator *s, const batch_result *result);
/* What the step's time would have been without its proposals, as a share. */
double speculator_plain_share(const speculator *s);

/* Takes the proposals back out of the plan, after a pass that failed. False if drafts had no part in it. */
bool speculator_withdraw(speculator *s);

/* The request has ended, and is about to leave the scheduler. */
void speculator_finish(speculator *s, draft_request *r);

/* A pass failed, so these requests' rounds cannot end. Each is finished next. */
void speculator_abandon(speculator *s);
