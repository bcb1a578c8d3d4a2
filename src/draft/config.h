/* How an engine speculates, and the parts of the engine that the speculator works with. */
#pragma once

#include "draft/cost.h"
#include "sample/sampler.h"
#include "sched/sched.h"

/* The most rows that speculation adds to a batch. A runner needs this many rows and logit rows beyond the
 * scheduler's. */
enum { SPECULATOR_ROWS = SCHED_MAX_PROPOSALS };
_Static_assert((int)SPECULATOR_ROWS <= COST_MAX_EXTRA, "every count of proposals needs a cost");

typedef struct {
    const pl_drafter *drafters; /* borrowed; the cheapest first */
    uint32_t drafter_count;     /* at most MAX_DRAFTERS; 0 turns speculation off */
    uint32_t depth;             /* 0 leaves it to depth control */
    bool phase_timing;
    int64_t (*now_ns)(void); /* the clock that depth control measures with; NULL is the real one */
    device_slots slots;      /* none, or speculator_slot_count slots in which proposals stay on the device */
    bool fill;
} speculation_config;

static inline uint32_t speculator_rows(const speculation_config *config) {
    return config->drafter_count || config->fill ? SPECULATOR_ROWS : 0;
}

/* Enough slots for one pl_draft_buffer for each drafter, and one more for speculator_amend_picks. */
static inline uint32_t speculator_slot_count(uint32_t drafter_count, uint32_t max_running) {
    return drafter_count * max_running * PL_DRAFT_MAX_DEPTH + 1;
}

/* The speculator borrows all of these. */
typedef struct {
    runner *model;
    kv_cache *cache;
    scheduler *scheduler;
    sampler *sampler;
    uint32_t max_running;
} speculator_parts;
