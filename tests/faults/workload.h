/* A few requests that run as one batch on a tiny model, in a small pool: with lookup and a draft model,
 * a schema, a prediction, a tool call, a shared prefix and a sibling. */
#pragma once

#include "paceline/paceline.h"

enum { WORKLOAD_REQUESTS = 5 };

typedef struct {
    pl_status status; /* PL_OK if it ran to its end, PL_ERR_CANCELLED, or why it failed */
    pl_error error;
    char said[4096]; /* every event, as text */
    pl_stats stats;
} outcome;

/* `cache_dir` may be NULL. */
pl_status workload_open(const char *model, const char *cache_dir, pl_engine **engine, pl_error *error);

/* Runs the first `count`. An inject_arm takes effect with their submission, and FAULT_STEP cancels request `victim`. */
void workload_run(pl_engine *engine, size_t count, size_t victim, outcome out[WORKLOAD_REQUESTS]);

/* Until no request runs. No page may then be in use. */
void workload_wait(pl_engine *engine);
