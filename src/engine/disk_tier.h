/* Connects an engine's requests to the store, the prefix cache's tier on disk. `disk` is NULL in an engine that has no
 * such tier, and these functions then do nothing. */
#pragma once

#include "engine/request.h"

/* Leaves `*disk` alone if the config names no folder. The store's threads call `wake` when a read or a write has ended,
 * so that disk_tier_exchange has more to do. */
pl_status disk_tier_open(const engine_config *config, kv_cache *cache, void (*wake)(void *user), void *user,
                         store **disk, pl_error *error);

/* Finds how much of the prompt is on disk. The submitting thread calls it before the request is queued. */
void disk_tier_look_up(const store *disk, engine_request *r);

/* Between passes, moves state from the cache to the disk and back. Returns true if a request has got all of its state
 * back and can now run. */
bool disk_tier_exchange(store *disk, scheduler *sched);

/* After a step is planned, records which requests now wait for the disk, and stops reading for the others. */
void disk_tier_note_plan(store *disk, const scheduler *sched, int64_t step_began_us);

/* Has the rest of the request's state saved. Call it before the request leaves the scheduler. */
void disk_tier_finish(store *disk, engine_request *r);
