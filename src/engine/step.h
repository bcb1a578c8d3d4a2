/* One step of an engine. It plans a batch, adds drafted tokens, and runs one forward pass. Then for each request it
 * samples, checks whether the reply has ended, and commits the tokens to the cache. It runs on the engine thread. */
#pragma once

#include "engine/background_load.h"
#include "engine/request.h"

typedef struct {
    engine_config config;
    kv_cache *cache;
    scheduler *scheduler;
    sampler *sampler;
    speculator *speculator;
    store *store;        /* NULL without a disk tier */
    pick *picks;         /* one for each row of logits; NULL unless the device samples */
    uint32_t *kept_rows; /* for each sequence in the batch, how many proposals were accepted */
    background_load loading;

    const sched_plan *plan;
    int64_t began_us, drafted_us; /* when this step began, and when its drafting ended */

    /* For the caller to take. Finished requests have left the scheduler, but have not been sent PL_EVENT_DONE. */
    engine_request *finished;
    bool has_new_events;
    uint64_t steps;
    pl_expert_stats experts;
    bool experts_failed; /* they could not be read in the last pass */
} stepper;

/* Call stepper_free after a failure too. */
pl_status stepper_init(stepper *s, const engine_config *config, pl_error *error);
void stepper_free(stepper *s);

bool stepper_is_idle(const stepper *s);
void stepper_add(stepper *s, engine_request *r);
void stepper_finish_cancelled(stepper *s);

/* The two halves of a step, for a stepper that is not idle. Skip the second if the plan has no rows. */
void stepper_plan(stepper *s);
void stepper_run(stepper *s);
