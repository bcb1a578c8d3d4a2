/* An engine's trained draft heads: those that it was given, and the model's own. */
#pragma once

#include "draft/head/head_drafter.h"

/* The options that a head can come from. */
enum { FROM_DRAFT_MODEL, FROM_DFLASH, FROM_TARGET, HEAD_PLACES };

/* Start from {0}. Entries go by where the head comes from. */
typedef struct {
    head_source *sources[HEAD_PLACES]; /* until their weights are loaded */
    draft_head *heads[HEAD_PLACES];
    pl_drafter drafters[HEAD_PLACES];
    bool own_is_optional; /* nobody asked for the model's own head, so the engine can do without it */
    notice_sink notices;
} head_set;

/* Opens draft_model too, if that is a head. */
pl_status heads_open(head_set *set, const pl_engine_options *options, const model_source *target, backend *device,
                     pl_error *error);

/* Closes the model's own head, with a notice that gives the reason, if it is open and optional. Returns whether it did.
 */
bool heads_give_up_own(head_set *set, const char *reason);

/* These three tell of the heads that are open and not loaded yet. */
uint32_t heads_count(const head_set *set);
uint32_t heads_tap_count(const head_set *set);
void heads_count_memory(const head_set *set, kv_type kv, pl_engine_info *info);

/* `target` was made with `how`. `shared` has what the drafters have in common. */
pl_status heads_load(head_set *set, runner *target, head_drafter_options shared, const pl_engine_info *info,
                     model_options how, pl_error *error);

void heads_free(head_set *set);
