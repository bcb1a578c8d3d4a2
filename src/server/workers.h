/* A pool of threads for work that would block the event loop. Only the loop's thread may call these functions. */
#pragma once

#include <event2/event.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/error.h"

typedef struct workers workers;

/* The caller owns a job, and must not move or free it until `done` is called or the job is withdrawn. */
typedef struct worker_job {
    void (*run)(void *user);  /* on a worker */
    void (*done)(void *user); /* then on the loop's thread */
    void *user;
    bool large; /* large jobs run one at a time, which bounds their memory and leaves threads for the rest */

    bool started;
    atomic_bool cancelled;
    TAILQ_ENTRY(worker_job) link;
} worker_job;

pl_status workers_create(struct event_base *base, unsigned count, workers **out, pl_error *error);

/* Finishes every job that was submitted, `done` included. */
void workers_destroy(workers *w);

void workers_submit(workers *w, worker_job *job);

/* Takes back a job that has not started. False if it has: its work is then cancelled (base/cancel.h), and `done` will
 * still be called. */
bool workers_withdraw(workers *w, worker_job *job);
