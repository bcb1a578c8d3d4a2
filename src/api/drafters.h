/* Which drafters an engine has: the built-in ones, and those that the program brings. */
#pragma once

#include "api/heads.h"
#include "draft/speculator.h"
#include "loader/weight_cache.h"
#include "runner/model.h"

/* Start from {0}. */
typedef struct {
    pl_drafter list[MAX_DRAFTERS];
    speculation_config config;
    uint32_t tap_count; /* of them all */

    pl_drafter lookup, model;
    model_source *model_source; /* until its weights are loaded */
    runner *model_runner;
    head_set heads;
} drafter_set;

/* Checks the options, and opens the files of the draft model and the heads. */
pl_status drafters_choose(drafter_set *set, const pl_engine_options *options, const model_source *target,
                          backend *device, pl_error *error);

/* Adds what the draft model and the heads take to weight_bytes, kv_bytes_per_token and each running request. */
void drafters_count_memory(const drafter_set *set, kv_type kv, pl_engine_info *info, uint64_t *bytes_a_request);

/* Makes a device's slots, and loads the draft model, if there is one, beside a target that was made with `how`. */
pl_status drafters_load(drafter_set *set, backend *device, const vocab_kernels *vocab,
                        const weight_cache_options *caching, const pl_engine_info *info, model_options how,
                        pl_error *error);

/* Heads borrow from the target, so they are loaded after it. */
pl_status drafters_load_heads(drafter_set *set, runner *target, const vocab_kernels *vocab, pool *threads,
                              const pl_engine_info *info, model_options how, pl_error *error);

void drafters_free(drafter_set *set);
