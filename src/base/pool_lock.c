/* The first-come, first-served lock by which engines share a thread pool. */
#include "base/pool_lock.h"

#include "base/clock.h"
#include "base/mem.h"

enum { SLICE_TASKS_PER_THREAD = 32, YIELD_AFTER_US = 50000 };

static _Thread_local pool_lock *held;

void pool_lock_init(pool_lock *lock) {
    *lock = (pool_lock){0};
    pthread_mutex_init(&lock->mutex, NULL);
    pthread_cond_init(&lock->released, NULL);
}

void pool_lock_destroy(pool_lock *lock) {
    pthread_cond_destroy(&lock->released);
    pthread_mutex_destroy(&lock->mutex);
}

/* Call these two with the mutex held. */

static void wait_in_queue(pool_lock *lock) {
    for (uint64_t place = lock->requests++; lock->releases != place;) pthread_cond_wait(&lock->released, &lock->mutex);
    lock->acquired_us = clock_now_us();
    held = lock;
}

static void hand_on(pool_lock *lock) {
    held = NULL;
    lock->releases++;
    pthread_cond_broadcast(&lock->released);
}

void pool_lock_acquire(pool_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    wait_in_queue(lock);
    pthread_mutex_unlock(&lock->mutex);
}

void pool_lock_release(pool_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    hand_on(lock);
    pthread_mutex_unlock(&lock->mutex);
}

void pool_lock_yield(pool_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    hand_on(lock);
    wait_in_queue(lock);
    pthread_mutex_unlock(&lock->mutex);
}

uint64_t pool_lock_count_waiters(pool_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    uint64_t users = lock->requests - lock->releases;
    pthread_mutex_unlock(&lock->mutex);
    return users ? users - 1 : 0;
}

/* The tasks of a job from `first` on. */
typedef struct {
    pool_task task;
    void *context;
    uint32_t first;
} job_slice;

static void run_in_slice(void *context, uint32_t task, uint32_t thread) {
    const job_slice *slice = context;
    slice->task(slice->context, slice->first + task, thread);
}

void pool_for_yielding(pool *p, uint32_t count, pool_task task, void *context) {
    for (job_slice slice = {task, context, 0}; slice.first < count;) {
        if (held && clock_now_us() - held->acquired_us >= YIELD_AFTER_US) pool_lock_yield(held);
        uint32_t tasks = MIN(count - slice.first, pool_threads(p) * SLICE_TASKS_PER_THREAD);
        pool_for(p, tasks, run_in_slice, &slice);
        slice.first += tasks;
    }
}

pool_lock *pool_lock_suspend(void) {
    pool_lock *suspended = held;
    if (suspended) pool_lock_release(suspended);
    return suspended;
}

void pool_lock_resume(pool_lock *suspended) {
    if (suspended) pool_lock_acquire(suspended);
}
