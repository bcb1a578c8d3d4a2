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

/* What thousands of engines can share, where the load itself is not being tested. The caller releases both. */
typedef struct {
    const char *path;
    pl_model *model;
    pl_runtime *runtime;
} workload_parts;

workload_parts workload_open_parts(const char *model);

/* The same engine as workload_open gives, sooner. */
pl_engine *workload_start(const workload_parts *parts, const char *cache_dir);

/* Runs the first `count`. An inject_arm takes effect with their submission, and FAULT_STEP cancels request `victim`. */
void workload_run(pl_engine *engine, size_t count, size_t victim, outcome out[WORKLOAD_REQUESTS]);

/* Until no request runs. No page may then be in use. */
void workload_wait(pl_engine *engine);
