#include "engine/disk_tier.h"

#include "base/clock.h"
#include "draft/checkpoint.h"

_Static_assert((int)MAX_DRAFTERS <= STORE_MAX_DRAFTERS, "every drafter may have checkpoints");

pl_status disk_tier_open(stepper *s, void (*wake)(void *user), void *user, pl_error *error) {
    if (!s->config.disk.folder) return PL_OK;
    store_parts parts = {s->config.runner, s->cache, .wake = wake, .user = user};
    for (uint32_t i = 0; i < s->config.speculation.drafter_count; i++) {
        const pl_drafter *d = &s->config.speculation.drafters[i];
        if (d->capture)
            parts.checkpoints[parts.checkpoint_count++] =
                (checkpoint_kind){checkpoint_name_space(d), d->checkpoint_bytes};
    }
    return store_create(&s->config.disk, &parts, &s->store, error);
}

void disk_tier_look_up(const stepper *s, engine_request *r) {
    sched_sequence *q = &r->sequence;
    if (!s->store || q->kv.salt.family) return;
    r->ticket = store_look_up(s->store, &q->kv.salt, r->tokens, q->prompt_count, sched_reuse_limit(q),
                              q->prompt_count + r->max_tokens);
    if (r->ticket) q->stored = store_get_match(r->ticket).usable;
    timeline_end_phase(&r->timeline, PHASE_KV_RESET, clock_now_us());
}

bool disk_tier_exchange(stepper *s) {
    if (!s->store) return false;
    bool has_restored = false;
    for (sched_sequence *q = sched_oldest(s->scheduler); q && q->running; q = q->newer) {
        engine_request *r = request_of(q);
        if (!r->ticket) continue;
        if (!q->restoring) {
            store_note_progress(s->store, r->ticket, r->tokens, q->kv.length, false);
        } else if (store_restore(s->store, r->ticket, &q->kv)) {
            sched_end_restoring(s->scheduler, q);
            has_restored = true;
        }
    }
    store_work(s->store);
    return has_restored;
}

void disk_tier_note_plan(stepper *s) {
    for (sched_sequence *q = sched_oldest(s->scheduler); s->store && q; q = q->newer) {
        engine_request *r = request_of(q);
        if (q->restoring)
            timeline_note_restoring(&r->timeline, q->usable_before_restoring, store_get_match(r->ticket).matched,
                                    s->began_us);
        else if (r->ticket)
            store_stop_restoring(s->store, r->ticket); /* it may have been preempted */
    }
}

void disk_tier_finish(stepper *s, engine_request *r) {
    if (!r->ticket) return;
    store_note_progress(s->store, r->ticket, r->tokens, r->sequence.restoring ? 0 : r->sequence.kv.length, true);
    store_close_ticket(s->store, r->ticket);
    r->ticket = NULL;
}
