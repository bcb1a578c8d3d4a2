/* The step: plan, draft, one forward pass, then sample, cut and commit for each request. Only the engine thread is
 * here. */
#pragma once

#include "engine/request.h"

typedef struct {
    engine_config config;
    kv_cache *cache;
    scheduler *scheduler;
    sampler *sampler;
    speculator *speculator;
    store *store;        /* NULL without a disk tier */
    pick *picks;         /* by logit row; NULL unless the runner picks */
    uint32_t *kept_rows; /* by span: the proposals that were accepted */

    const sched_plan *plan;
    int64_t began_us, drafted_us;

    /* For the caller to take. Finished requests have left the scheduler, but have not been sent PL_EVENT_DONE. */
    engine_request *finished;
    bool has_news; /* an event was sent */
    uint64_t steps;
} stepper;

/* stepper_free is due after a failure too. */
pl_status stepper_init(stepper *s, const engine_config *config, pl_error *error);
void stepper_free(stepper *s);

bool stepper_is_idle(const stepper *s);
void stepper_add(stepper *s, engine_request *r);
void stepper_finish_cancelled(stepper *s);

/* The two halves of a step, when not idle. The second is left out if the plan has no rows. */
void stepper_plan(stepper *s);
void stepper_run(stepper *s);
