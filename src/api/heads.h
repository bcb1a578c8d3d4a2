/* The trained draft heads that an engine was asked for. */
#pragma once

#include "draft/head/head_drafter.h"

/* Start from {0}. Entries go by head_kind. */
typedef struct {
    head_source *sources[HEAD_KINDS]; /* until their weights are loaded */
    draft_head *heads[HEAD_KINDS];
    pl_drafter drafters[HEAD_KINDS];
} head_set;

pl_status heads_open(head_set *set, const pl_engine_options *options, const model_source *target, backend *device,
                     pl_error *error);

/* These three tell of the heads that are open and not loaded yet. */
uint32_t heads_count(const head_set *set);
uint32_t heads_tap_count(const head_set *set);
void heads_count_memory(const head_set *set, kv_type kv, pl_engine_info *info);

/* `target` was made with `how`. `shared` has what the drafters have in common. */
pl_status heads_load(head_set *set, runner *target, head_drafter_options shared, const pl_engine_info *info,
                     model_options how, pl_error *error);

void heads_free(head_set *set);
