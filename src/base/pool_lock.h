/* Shares one thread pool among several engines.
 *
 * Only one thread at a time may give a pool work, so each user holds the pool's lock while it does. The lock is handed
 * on in order of arrival, which a mutex does not promise: a user that yields it after each piece of work waits for one
 * piece of each other user, and no longer. */
#pragma once

#include "base/pool.h"

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t released;
    uint64_t requests, releases; /* request number n, counting from 0, holds the lock once there are n releases */
    int64_t acquired_us;         /* only the holder uses it */
} pool_lock;

void pool_lock_init(pool_lock *lock);
void pool_lock_destroy(pool_lock *lock);

void pool_lock_acquire(pool_lock *lock);
void pool_lock_release(pool_lock *lock);

/* Lets everyone who waits go first, and takes the lock again. The caller rejoins the queue as it lets go, so the next
 * holder always sees it waiting. */
void pool_lock_yield(pool_lock *lock);

/* How many users the holder is keeping waiting. */
uint64_t pool_lock_count_waiters(pool_lock *lock);

/* ---- For loading ----
 * These act on the lock that the calling thread holds, if it holds one, so that the lock need not be passed through the
 * loader and the backends. */

/* As pool_for, for a job that may take seconds, such as reading a tensor. It runs a few dozen tasks for each thread at
 * a time, and in between yields the lock if that has been held for 50 ms. */
void pool_for_yielding(pool *p, uint32_t count, pool_task task, void *context);

/* Put these around slow work that does not use the pool. Pass the first one's result, which may be NULL, to the
 * second. */
pool_lock *pool_lock_suspend(void);
void pool_lock_resume(pool_lock *suspended);
