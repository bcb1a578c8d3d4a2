/* Tells the store how far each request has got, and tells the scheduler when a request's state has been read back. */
#include "engine/disk_tier.h"

#include "base/clock.h"
#include "draft/checkpoint.h"

_Static_assert((int)MAX_DRAFTERS <= STORE_MAX_DRAFTERS, "every drafter may have checkpoints");

pl_status disk_tier_open(const engine_config *config, kv_cache *cache, void (*wake)(void *user), void *user,
                         store **disk, pl_error *error) {
    if (!config->disk.folder) return PL_OK;
    store_parts parts = {config->runner, cache, .wake = wake, .user = user};
    for (uint32_t i = 0; i < config->speculation.drafter_count; i++) {
        const pl_drafter *d = &config->speculation.drafters[i];
        if (d->capture)
            parts.checkpoints[parts.checkpoint_count++] =
                (checkpoint_kind){checkpoint_name_space(d), d->checkpoint_bytes};
    }
    return store_create(&config->disk, &parts, disk, error);
}

void disk_tier_look_up(const store *disk, engine_request *r) {
    sched_sequence *q = &r->sequence;
    if (!disk || q->kv.salt.family) return;
    r->disk = store_look_up(disk, &q->kv.salt, r->tokens, q->prompt_count, sched_reuse_limit(q),
                            q->prompt_count + r->max_tokens);
    if (r->disk) q->stored = store_get_match(r->disk).usable;
    timeline_end_phase(&r->timeline, PHASE_KV_RESET, clock_now_us());
}

bool disk_tier_exchange(store *disk, scheduler *sched) {
    if (!disk) return false;
    bool has_restored = false;
    for (sched_sequence *q = sched_oldest(sched); q && q->running; q = q->newer) {
        engine_request *r = request_of(q);
        if (!r->disk) continue;
        if (!q->restoring) {
            store_note_progress(disk, r->disk, r->tokens, q->kv.length, false);
        } else if (store_restore(disk, r->disk, &q->kv)) {
            sched_end_restoring(sched, q);
            has_restored = true;
        }
    }
    store_work(disk);
    return has_restored;
}

void disk_tier_note_plan(store *disk, const scheduler *sched, int64_t step_began_us) {
    for (sched_sequence *q = sched_oldest(sched); disk && q; q = q->newer) {
        engine_request *r = request_of(q);
        if (q->restoring)
            timeline_note_restoring(&r->timeline, q->usable_before_restoring, store_get_match(r->disk).matched,
                                    step_began_us);
        else if (r->disk)
            store_stop_restoring(disk, r->disk); /* it may have been preempted */
    }
}

void disk_tier_finish(store *disk, engine_request *r) {
    if (!r->disk) return;
    store_note_progress(disk, r->disk, r->tokens, r->sequence.restoring ? 0 : r->sequence.kv.length, true);
    store_close_request(disk, r->disk);
    r->disk = NULL;
}
