#include "support/test.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "base/pool.h"

enum { MAX_TASKS = 200, MAX_THREADS = 7, JOBS = 1500, PATIENCE_MS = 60000 };

static void sleep_ms(long ms) {
    nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}

/* The plain fields are shared without atomics, so that ThreadSanitizer checks the pool's ordering. */
typedef struct {
    uint32_t threads, input;
    uint32_t output[MAX_TASKS];
    _Atomic bool busy[MAX_THREADS], broken;
} job;

static void add_input(void *context, uint32_t task, uint32_t thread) {
    job *j = context;
    if (thread >= j->threads || task >= MAX_TASKS ||
        atomic_exchange_explicit(&j->busy[thread], true, memory_order_relaxed)) {
        j->broken = true;
        return;
    }
    if (task == 0 && j->input % 50 == 0) sched_yield();
    j->output[task] += j->input;
    atomic_store_explicit(&j->busy[thread], false, memory_order_relaxed);
}

static void every_task_runs_once(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (uint32_t threads = 1; threads <= MAX_THREADS; threads += threads < 3 ? 1 : 4) {
        pool *p;
        pl_error error;
        assert_ok(pool_create(threads, &p, &error), &error);
        for (uint32_t round = 1; round <= JOBS; round++) {
            job j = {.threads = threads, .input = round};
            uint32_t count = test_random_below(&seed, round % 2 ? 2 * threads + 1 : MAX_TASKS + 1);
            if (round % 100 == 0) sleep_ms(2); /* long enough for the workers to fall asleep */
            pool_for(p, count, add_input, &j);
            assert_false(j.broken);
            for (uint32_t task = 0; task < MAX_TASKS; task++)
                assert_int_equal(j.output[task], task < count ? round : 0);
        }
        pool_destroy(p);
    }
}

static void first_waits_for_the_rest(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    _Atomic uint32_t *done = context;
    for (int waited = 0; task == 0 && *done < MAX_TASKS - 1; waited++) {
        if (waited == PATIENCE_MS) return;
        sleep_ms(1);
    }
    ++*done;
}

static void sleeping_threads_wake_and_take_a_stuck_one_s_tasks(void **state) {
    (void)state;
    pool *p;
    pl_error error;
    assert_ok(pool_create(2, &p, &error), &error);
    sleep_ms(20);
    _Atomic uint32_t done = 0;
    pool_for(p, MAX_TASKS, first_waits_for_the_rest, &done);
    assert_int_equal(done, MAX_TASKS);
    pool_destroy(p);
}

static void pools_end_at_any_moment(void **state) {
    (void)state;
    pool *p;
    pl_error error;
    for (uint32_t round = 0; round < 100; round++) {
        assert_ok(pool_create(3, &p, &error), &error);
        if (round % 2) pool_for(p, 3, add_input, &(job){.threads = 3, .input = 1});
        pool_destroy(p);
    }
    assert_fails(pool_create(0, &p, &error), &error, PL_ERR_INVALID, "threads must be");
    assert_fails(pool_create(POOL_MAX_THREADS + 1, &p, &error), &error, PL_ERR_INVALID, "threads must be");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(sleeping_threads_wake_and_take_a_stuck_one_s_tasks),
        cmocka_unit_test(pools_end_at_any_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
