/* Joins requests and the scheduler to the store. All of it does nothing without a disk tier. */
#pragma once

#include "engine/step.h"

/* After stepper_init. The store's threads call `wake` when disk_tier_exchange can go on. */
pl_status disk_tier_open(stepper *s, void (*wake)(void *user), void *user, pl_error *error);

/* On the submitting thread, before the request is queued. */
void disk_tier_look_up(const stepper *s, engine_request *r);

/* Between passes: moves state to and from the cache. Returns whether a request has finished restoring. */
bool disk_tier_exchange(stepper *s);

void disk_tier_note_plan(stepper *s);

/* Before the request leaves the scheduler. */
void disk_tier_finish(stepper *s, engine_request *r);
