/* A persistent thread pool. The caller works too, as thread 0.
 *
 * A job is done when its tasks are, not when every thread has shown up, and idle threads take tasks from slow ones.
 * So a descheduled thread or a slow core delays a job by one task at most. */
#pragma once

#include <pthread.h>

#include "base/error.h"

enum { POOL_MAX_THREADS = 1024 };

typedef struct pool pool;

/* `thread` is below pool_threads, and no two tasks run under the same value at once. */
typedef void (*pool_task)(void *context, uint32_t task, uint32_t thread);

pl_status pool_create(uint32_t threads, pool **out, pl_error *error);
void pool_destroy(pool *p);
uint32_t pool_threads(const pool *p);

/* Runs tasks 0 to count - 1 and waits for them. Each thread starts with a run of neighbouring tasks, in rising order.
 * One thread at a time may call it, and a task may not. */
void pool_for(pool *p, uint32_t count, pool_task task, void *context);

/* pthread_create with every signal blocked, so that the program's own threads receive them. */
int thread_start(pthread_t *id, void *(*main)(void *), void *argument);
