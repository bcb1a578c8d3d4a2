#include "server/workers.h"

#include <pthread.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/mem.h"
#include "base/os.h"

TAILQ_HEAD(job_list, worker_job);

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct job_list waiting, finished;
    bool large_running, stopping;

    int finished_fd;
    struct event *finished_event;
    pthread_t *threads;
    unsigned thread_count;
};

static worker_job *next_job(workers *w) {
    worker_job *job = TAILQ_FIRST(&w->waiting);
    while (job && job->large && w->large_running) job = TAILQ_NEXT(job, link);
    return job;
}

static void *work(void *user) {
    workers *w = user;
    pthread_mutex_lock(&w->lock);
    for (worker_job *job; (job = next_job(w)) || !w->stopping;) {
        if (!job) {
            pthread_cond_wait(&w->wake, &w->lock);
            continue;
        }
        TAILQ_REMOVE(&w->waiting, job, link);
        job->started = true;
        w->large_running |= job->large;
        pthread_mutex_unlock(&w->lock);

        cancel_watch(&job->cancelled);
        job->run(job->user);
        cancel_watch(NULL);

        pthread_mutex_lock(&w->lock);
        if (job->large) w->large_running = false;
        TAILQ_INSERT_TAIL(&w->finished, job, link);
        os_event_signal(w->finished_fd);
    }
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

static void report_finished(workers *w) {
    for (;;) {
        pthread_mutex_lock(&w->lock);
        worker_job *job = TAILQ_FIRST(&w->finished);
        if (job) TAILQ_REMOVE(&w->finished, job, link);
        pthread_mutex_unlock(&w->lock);
        if (!job) return;
        job->done(job->user);
    }
}

static void on_finished(evutil_socket_t fd, short what, void *user) {
    (void)what;
    os_event_clear(fd);
    report_finished(user);
}

pl_status workers_create(struct event_base *base, unsigned count, workers **out, pl_error *error) {
    workers *w = mem_zalloc(1, sizeof *w);
    if (!w) return error_no_memory(error);
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->wake, NULL);
    TAILQ_INIT(&w->waiting);
    TAILQ_INIT(&w->finished);
    w->finished_fd = os_event_open();
    if (w->finished_fd >= 0) w->finished_event = event_new(base, w->finished_fd, EV_READ | EV_PERSIST, on_finished, w);
    if (w->finished_event && event_add(w->finished_event, NULL) == 0) w->threads = mem_alloc(count, sizeof *w->threads);
    while (w->threads && w->thread_count < count && pthread_create(&w->threads[w->thread_count], NULL, work, w) == 0)
        w->thread_count++;
    if (w->thread_count < count) {
        workers_destroy(w);
        return error_set(error, PL_ERR_MEMORY, "cannot start %u threads for requests (--threads-http)", count);
    }
    *out = w;
    return PL_OK;
}

void workers_destroy(workers *w) {
    if (!w) return;
    pthread_mutex_lock(&w->lock);
    w->stopping = true;
    pthread_cond_broadcast(&w->wake);
    pthread_mutex_unlock(&w->lock);
    for (unsigned i = 0; i < w->thread_count; i++) pthread_join(w->threads[i], NULL);
    report_finished(w);
    if (w->finished_event) event_free(w->finished_event);
    if (w->finished_fd >= 0) close(w->finished_fd);
    pthread_cond_destroy(&w->wake);
    pthread_mutex_destroy(&w->lock);
    mem_free(w->threads);
    mem_free(w);
}

void workers_submit(workers *w, worker_job *job) {
    pthread_mutex_lock(&w->lock);
    job->started = false;
    TAILQ_INSERT_TAIL(&w->waiting, job, link);
    pthread_mutex_unlock(&w->lock);
    pthread_cond_signal(&w->wake);
}

bool workers_withdraw(workers *w, worker_job *job) {
    pthread_mutex_lock(&w->lock);
    job->cancelled = true;
    bool waiting = !job->started;
    if (waiting) TAILQ_REMOVE(&w->waiting, job, link);
    pthread_mutex_unlock(&w->lock);
    return waiting;
}
