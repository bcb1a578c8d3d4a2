/* The engine thread's loop. Other threads leave new, cancelled and released requests in an inbox, which the loop
 * empties between steps. The step itself is in step.c. */
#include "engine/engine.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/os.h"
#include "engine/disk_tier.h"
#include "engine/step.h"

/* What other threads have asked for since the last step. */
typedef struct {
    engine_request *arrivals, *last_arrival;
    engine_request *released;
    bool cancellations, disk_io_ended, stop;
} inbox;

struct engine_core {
    stepper stepper;
    pthread_t thread;
    bool started;
    int event_fd;

    pthread_mutex_t lock; /* guards the rest, and is never held across a step */
    pthread_cond_t wake;
    inbox inbox;
    uint32_t unfinished;        /* requests, in the inbox too */
    uint32_t unfinished_groups; /* those of them that are the first of their group */
    sched_load load;
    kv_usage usage;
    uint64_t steps;
    uint64_t weight_bytes_left;
    bool loading_failed;
    pl_expert_stats experts;
};

/* ---- The engine thread ---- */

static void wait_for_inbox(engine_core *e) {
    pthread_mutex_lock(&e->lock);
    const inbox *in = &e->inbox;
    while (!in->arrivals && !in->cancellations && !in->disk_io_ended && !in->stop)
        pthread_cond_wait(&e->wake, &e->lock);
    pthread_mutex_unlock(&e->lock);
}

static inbox take_inbox(engine_core *e) {
    pthread_mutex_lock(&e->lock);
    inbox taken = e->inbox;
    e->inbox = (inbox){0};
    pthread_mutex_unlock(&e->lock);
    return taken;
}

/* Makes the results of a step visible to other threads. The counts are updated before PL_EVENT_DONE is sent, so that a
 * caller who has read that event can submit another request without finding the queue full. */
static void publish(engine_core *e) {
    stepper *s = &e->stepper;
    pthread_mutex_lock(&e->lock);
    for (const engine_request *r = s->finished; r; r = r->next_finished) {
        e->unfinished--;
        e->unfinished_groups -= r->is_first_in_group;
    }
    e->load = sched_get_load(s->scheduler);
    e->usage = kv_get_usage(s->cache);
    e->steps = s->steps;
    e->weight_bytes_left = s->loading.bytes_left;
    e->loading_failed = s->loading.has_failed || s->experts_failed;
    e->experts = s->experts;
    pthread_mutex_unlock(&e->lock);
    for (; s->finished; s->finished = s->finished->next_finished) request_emit_done(s->finished);
    if (s->has_new_events) os_event_signal(e->event_fd);
    s->has_new_events = false;
}

static void handle_inbox(engine_core *e, const inbox *in) {
    for (engine_request *r = in->arrivals; r; r = r->next_arrival) stepper_add(&e->stepper, r);
    if (!in->cancellations) return;
    stepper_finish_cancelled(&e->stepper);
    publish(e);
    for (engine_request *r = in->released, *next; r; r = next) {
        next = r->next_released;
        request_destroy(r, e->stepper.cache);
    }
    publish(e);
}

/* Runs one step, if any request can advance. Returns false if nothing more can be done until something arrives in the
 * inbox. */
static bool step(engine_core *e) {
    stepper *s = &e->stepper;
    disk_tier_exchange(s->store, s->scheduler);
    if (stepper_is_idle(s)) return false;
    stepper_plan(s);
    publish(e);
    if (!s->plan->batch.row_count) return disk_tier_exchange(s->store, s->scheduler); /* all wait for the disk */
    stepper_run(s);
    publish(e);
    return true;
}

/* Runs a step, or loads a slice of the weights. Returns false if there was nothing to do. */
static bool work(engine_core *e) {
    background_load *loading = &e->stepper.loading;
    if (!background_load_is_due(loading, false) && step(e)) return true;
    if (!background_load_is_due(loading, true)) return false;
    background_load_advance(loading);
    publish(e);
    return true;
}

/* The engine holds the pool whenever it is awake, and goes to the back of the pool's queue after each step. A step
 * reads the clock only once it has the pool, so a wait for another engine is in none of the costs that it measures. */
static void *engine_main(void *argument) {
    engine_core *e = argument;
    pool_lock *threads = e->stepper.config.threads_lock;
    for (inbox in = {0}; !in.stop;) {
        if (!background_load_is_due(&e->stepper.loading, true)) wait_for_inbox(e);
        pool_lock_acquire(threads);
        for (;; pool_lock_yield(threads)) {
            in = take_inbox(e);
            handle_inbox(e, &in);
            if (in.stop || !work(e)) break;
        }
        pool_lock_release(threads);
    }
    return NULL;
}

/* ---- Other threads ---- */

static void unlock_and_wake(engine_core *e) {
    pthread_cond_signal(&e->wake);
    pthread_mutex_unlock(&e->lock);
}

static void on_disk_io_ended(void *user) {
    engine_core *e = user;
    pthread_mutex_lock(&e->lock);
    e->inbox.disk_io_ended = true;
    unlock_and_wake(e);
}

static pl_status start(engine_core *e, const engine_config *config, pl_error *error) {
    TRY(stepper_init(&e->stepper, config, error));
    e->weight_bytes_left = e->stepper.loading.bytes_left;
    TRY(disk_tier_open(config, e->stepper.cache, on_disk_io_ended, e, &e->stepper.store, error));
    e->event_fd = os_event_open();
    if (e->event_fd < 0) return error_set(error, PL_ERR_IO, "cannot open the event descriptor: %s", strerror(errno));
    int failure = thread_start(&e->thread, engine_main, e);
    if (failure) return error_set(error, PL_ERR_MEMORY, "cannot start the engine thread: %s", strerror(failure));
    e->started = true;
    pool_place_thread(config->threads, e->thread);
    return PL_OK;
}

pl_status engine_create(const engine_config *config, engine_core **out, pl_error *error) {
    engine_core *e = mem_zalloc(1, sizeof *e);
    if (!e) return error_no_memory(error);
    e->event_fd = -1;
    pthread_mutex_init(&e->lock, NULL);
    pthread_cond_init(&e->wake, NULL);
    pl_status status = start(e, config, error);
    if (status == PL_OK)
        *out = e;
    else
        engine_destroy(e);
    return status;
}

void engine_destroy(engine_core *e) {
    if (!e) return;
    if (e->started) {
        pthread_mutex_lock(&e->lock);
        e->inbox.stop = true;
        unlock_and_wake(e);
        pthread_join(e->thread, NULL);
    }
    if (e->event_fd >= 0) close(e->event_fd);
    stepper_free(&e->stepper);
    pthread_cond_destroy(&e->wake);
    pthread_mutex_destroy(&e->lock);
    mem_free(e);
}

/* Applies max_waiting; call it under the lock. A request that the next step will admit does not count as waiting.
 *
 * One large group must not shut other callers out, so a request that starts a new group competes only with the first
 * request of each other group. Further members of a group are limited separately, to twice the room. */
static pl_status check_room(const engine_core *e, bool joins_group, pl_error *error) {
    const engine_config *config = &e->stepper.config;
    uint64_t can_run = e->load.short_of_pages ? e->load.running : config->max_running;
    uint64_t room = can_run + config->max_waiting;
    if (joins_group ? e->unfinished < 2 * room : e->unfinished_groups < room) return PL_OK;
    return error_set(error, PL_ERR_BUSY, "the queue is full: the limit is %u waiting requests; try again later",
                     config->max_waiting);
}

pl_status engine_check_room(engine_core *e, bool joins_group, pl_error *error) {
    pthread_mutex_lock(&e->lock);
    pl_status status = check_room(e, joins_group, error);
    pthread_mutex_unlock(&e->lock);
    return status;
}

pl_status engine_submit(engine_core *e, const request_spec *spec, engine_request **out, pl_error *error) {
    engine_request *r = request_create(&e->stepper.config, spec);
    if (!r) return error_no_memory(error);
    timeline_end_phase(&r->timeline, PHASE_TOKENIZE, clock_now_us());
    disk_tier_look_up(e->stepper.store, r);
    pthread_mutex_lock(&e->lock);
    pl_status status = check_room(e, !r->is_first_in_group, error);
    if (status == PL_OK) {
        *(e->inbox.arrivals ? &e->inbox.last_arrival->next_arrival : &e->inbox.arrivals) = r;
        e->inbox.last_arrival = r;
        e->unfinished++;
        e->unfinished_groups += r->is_first_in_group;
        *out = r;
    }
    unlock_and_wake(e);
    if (status != PL_OK) request_destroy(r, NULL);
    return status;
}

/* Call it under the lock. */
static void mark_cancelled(engine_core *e, engine_request *r) {
    atomic_store(&r->cancelled, true);
    e->inbox.cancellations = true;
}

void engine_cancel(engine_core *e, engine_request *r) {
    pthread_mutex_lock(&e->lock);
    mark_cancelled(e, r);
    unlock_and_wake(e);
}

void engine_release(engine_core *e, engine_request *r) {
    pthread_mutex_lock(&e->lock);
    mark_cancelled(e, r);
    r->next_released = e->inbox.released;
    e->inbox.released = r;
    unlock_and_wake(e);
}

pl_engine_load engine_get_load(engine_core *e) {
    pthread_mutex_lock(&e->lock);
    pl_engine_load load = {
        .size = sizeof load,
        .running = e->load.running,
        .waiting = e->unfinished - e->load.running,
        .kv_tokens_live = (uint64_t)e->usage.live * PAGE_TOKENS,
        .kv_tokens_cached = (uint64_t)e->usage.cached * PAGE_TOKENS,
        .steps = e->steps,
        .preemptions = e->load.preemptions,
        .weight_bytes_left = e->weight_bytes_left,
        .loading_failed = e->loading_failed,
        .experts = e->experts,
    };
    pthread_mutex_unlock(&e->lock);
    return load;
}

int engine_event_fd(const engine_core *e) {
    return e->event_fd;
}

/* ---- Reading a request ---- */

const pl_event *request_next(engine_request *r, int timeout_ms) {
    return mailbox_next(&r->mailbox, timeout_ms);
}

bool request_ended_in_reasoning(const engine_request *r) {
    return r->splitter.state == REASONING_INSIDE;
}

const pl_token *request_prompt(const engine_request *r, size_t *count) {
    *count = r->sequence.prompt_count;
    return r->tokens;
}

size_t request_memory(const engine_request *r) {
    return r->memory + r->mailbox.memory;
}
