/* The thread pool that runs the model's arithmetic. A job is a number of tasks, and the thread that submits it works
 * on them too, as thread 0.
 *
 * There is no barrier: a job ends when its tasks are done, even if some thread never took part, and idle threads
 * steal tasks from slow ones. So a descheduled thread or a slow core delays a job by one task at most. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/placement.h"

enum { POOL_MAX_THREADS = 1024 };

typedef struct pool pool;

/* Runs one task. `thread` is less than pool_threads, and two tasks that run at the same time never get the same
 * value, so it can index scratch memory. */
typedef void (*pool_task)(void *context, uint32_t task, uint32_t thread);

pl_status pool_create(uint32_t threads, pool **out, pl_error *error);
void pool_destroy(pool *p);
uint32_t pool_threads(const pool *p);

/* Keeps the pool's own threads to the placement's cores, and remembers it for the next two functions. */
void pool_place(pool *p, const placement *where);

/* Does the same for a thread that submits jobs. Pass only a thread that the library started, never the program's. */
void pool_place_thread(const pool *p, pthread_t thread);

/* As mem_map, for memory that all of the pool's threads use. It is placed on their nodes. */
void *pool_map(const pool *p, size_t bytes);

/* Runs tasks 0 to count - 1 and waits for them. Each thread starts with a range of neighbouring tasks, in rising
 * order. Only one thread at a time may call this, and never from inside a task. */
void pool_for(pool *p, uint32_t count, pool_task task, void *context);

/* As pthread_create, but the new thread has every signal blocked, so that signals go to the program's own threads. */
int thread_start(pthread_t *id, void *(*main)(void *), void *argument);
