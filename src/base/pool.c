#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/os.h"

/* A waiting thread spins at first, then yields its core, and at last sleeps. It stays awake long enough to span the
 * gap between two engine steps, because waking a core costs tens of microseconds. */
enum { SPIN_NS = 20000, SLEEP_AFTER_NS = 1000000, CACHE_LINE_PAIR = 128 };

/* A word that threads can wait on. It counts those that sleep, so that waking costs a system call only if there are
 * any. */
typedef struct {
    alignas(CACHE_LINE_PAIR) _Atomic uint32_t value;
    _Atomic uint32_t sleepers;
} futex;

typedef struct {
    /* The tasks that nobody has claimed yet. The low half is the first of them, and the high half is their end. */
    alignas(CACHE_LINE_PAIR) _Atomic uint64_t range;
    pool *owner;
    pthread_t id;
} worker;

struct pool {
    futex generation; /* goes up by one for each job, which wakes the workers */
    pool_task task;   /* read only after claiming a task, when the job cannot change */
    void *context;
    _Atomic bool stopping;
    futex unfinished; /* how many of the job's tasks are not done */
    alignas(CACHE_LINE_PAIR) uint32_t threads;
    uint32_t started;
    placement where;
    worker workers[];
};

static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static uint32_t futex_await_change(futex *f, uint32_t old) {
    int64_t start = 0;
    for (;;) {
        for (int spin = 0; spin < 32; spin++) {
            uint32_t value = atomic_load_explicit(&f->value, memory_order_acquire);
            if (value != old) return value;
            cpu_relax();
        }
        int64_t now = clock_now_ns();
        if (!start) start = now;
        if (now - start > SLEEP_AFTER_NS) {
            atomic_fetch_add(&f->sleepers, 1);
            os_futex_wait(&f->value, old);
            atomic_fetch_sub(&f->sleepers, 1);
        } else if (now - start > SPIN_NS) {
            sched_yield();
        }
    }
}

static void futex_wake(futex *f) {
    if (atomic_load(&f->sleepers)) os_futex_wake_all(&f->value);
}

/* Claims one task from the range of `w`. Its owner takes from the front and other threads from the back, so that the
 * owner keeps reading memory in order. */
static bool claim(worker *w, bool from_front, uint32_t *task) {
    uint64_t range = atomic_load_explicit(&w->range, memory_order_relaxed);
    for (;;) {
        uint32_t first = (uint32_t)range, end = (uint32_t)(range >> 32);
        if (first >= end) return false;
        *task = from_front ? first : end - 1;
        if (atomic_compare_exchange_weak(&w->range, &range, from_front ? range + 1 : range - ((uint64_t)1 << 32)))
            return true;
    }
}

static void work(pool *p, uint32_t thread) {
    for (uint32_t i = 0; i < p->threads; i++) {
        uint32_t task, done = 0;
        for (; claim(&p->workers[(thread + i) % p->threads], i == 0, &task); done++) p->task(p->context, task, thread);
        if (done && atomic_fetch_sub(&p->unfinished.value, done) == done) {
            futex_wake(&p->unfinished);
            return;
        }
    }
}

static void *worker_main(void *argument) {
    worker *w = argument;
    pool *p = w->owner;
    for (uint32_t seen = 0;;) {
        seen = futex_await_change(&p->generation, seen);
        if (atomic_load(&p->stopping)) return NULL;
        work(p, (uint32_t)(w - p->workers));
    }
}

void pool_for(pool *p, uint32_t count, pool_task task, void *context) {
    if (count <= 1 || p->threads == 1) {
        for (uint32_t i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    p->task = task;
    p->context = context;
    atomic_store_explicit(&p->unfinished.value, count, memory_order_relaxed);
    for (uint64_t t = 0; t < p->threads; t++) {
        uint64_t first = ceil_div(count * t, p->threads), end = ceil_div(count * (t + 1), p->threads);
        atomic_store_explicit(&p->workers[t].range, end << 32 | first, memory_order_release);
    }
    atomic_fetch_add(&p->generation.value, 1);
    futex_wake(&p->generation);
    work(p, 0);
    for (uint32_t left = atomic_load(&p->unfinished.value); left;) left = futex_await_change(&p->unfinished, left);
}

static size_t pool_bytes(uint32_t threads) {
    return sizeof(pool) + threads * sizeof(worker);
}

int thread_start(pthread_t *id, void *(*main)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(id, NULL, main, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

pl_status pool_create(uint32_t threads, pool **out, pl_error *error) {
    if (threads < 1 || threads > POOL_MAX_THREADS)
        return error_set(error, PL_ERR_INVALID, "threads must be from 1 to %d, not %u", POOL_MAX_THREADS, threads);
    pool *p = mem_map(pool_bytes(threads));
    if (!p) return error_no_memory(error);
    p->threads = threads;
    for (p->started = 1; p->started < threads; p->started++) {
        worker *w = &p->workers[p->started];
        w->owner = p;
        int failure = thread_start(&w->id, worker_main, w);
        if (!failure) continue;
        pool_destroy(p);
        return error_set(error, PL_ERR_MEMORY, "cannot start %u threads: %s", threads, strerror(failure));
    }
    *out = p;
    return PL_OK;
}

void pool_destroy(pool *p) {
    if (!p) return;
    atomic_store(&p->stopping, true);
    atomic_fetch_add(&p->generation.value, 1);
    futex_wake(&p->generation);
    for (uint32_t t = 1; t < p->started; t++) pthread_join(p->workers[t].id, NULL);
    mem_unmap(p, pool_bytes(p->threads));
}

uint32_t pool_threads(const pool *p) {
    return p->threads;
}

void pool_place(pool *p, const placement *where) {
    p->where = *where;
    for (uint32_t t = 1; t < p->threads; t++) pool_place_thread(p, p->workers[t].id);
}

void pool_place_thread(const pool *p, pthread_t thread) {
    if (p->where.cores_left_out) os_confine_thread(thread, &p->where.cpus);
}

void *pool_map(const pool *p, size_t bytes) {
    void *pages = mem_map(bytes);
    if (pages && p->where.node_count) os_interleave_pages(pages, bytes, &p->where.nodes);
    return pages;
}
