/* Engines that share one pool of threads: the order of their steps, and what each learns about its own speed.
 *
 * The linker replaces the clock with one that only passes advance, so every count here is exact on any machine. */
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/mem.h"
#include "draft/lookup/lookup.h"
#include "support/engine_rig.h"
#include "support/test.h"

enum { MOST_PASSES = 600, UBATCH = 512, MS = 1000000, SECOND = 1000 * MS };

static _Atomic int64_t now_ns = SECOND;

/* The linker sends every call of clock_gettime here. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *out);

int __wrap_clock_gettime(clockid_t clock, struct timespec *out) {
    (void)clock;
    int64_t ns = now_ns;
    *out = (struct timespec){ns / SECOND, ns % SECOND};
    return 0;
}

/* An engine whose passes have a known cost, and are recorded. */
typedef struct {
    char name;
    int64_t pass_ns, row_ns;
    engine_rig *rig;
    void (*gate)(void *rig, const batch *rows);
    uint32_t pass_count, rows[MOST_PASSES];
} timed_engine;

/* The name of each pass's engine. Only the pool's lock guards it, which ThreadSanitizer then checks. */
static char order[2 * MOST_PASSES + 1];
static pl_token prompt[2000];
static reply got;

static void record_pass(void *user, const batch *rows) {
    timed_engine *e = user;
    e->gate(e->rig, rows);
    now_ns += e->pass_ns + e->row_ns * rows->row_count;
    if (e->pass_count == MOST_PASSES) return;
    e->rows[e->pass_count++] = rows->row_count;
    order[strlen(order)] = e->name;
}

/* `beside` may be NULL, for an engine with threads of its own. */
static void start(timed_engine *e, const timed_engine *beside, rig_options options) {
    options.ubatch_size = UBATCH;
    options.beside = beside ? &beside->rig->config : NULL;
    e->rig = rig_create(options);
    e->gate = e->rig->model->before_pass;
    e->rig->model->before_pass = record_pass;
    e->rig->model->user = e;
}

static int set_up(void **state) {
    (void)state;
    memset(order, 0, sizeof order);
    rig_prompt(prompt, COUNT_OF(prompt), 0, 0);
    return 0;
}

static engine_request *submit(const timed_engine *e, uint32_t prompt_count, uint32_t max_tokens) {
    request_spec spec = rig_spec(prompt, prompt_count, max_tokens);
    spec.cache_prompt = false;
    return rig_submit(e->rig, &spec);
}

/* The engine stops inside its first pass, with the threads, until rig_resume. */
static engine_request *submit_and_hold(const timed_engine *e, uint32_t prompt_count, uint32_t max_tokens) {
    rig_hold(e->rig);
    engine_request *r = submit(e, prompt_count, max_tokens);
    rig_advance(e->rig, 0);
    return r;
}

static void await_waiters(pool_lock *lock, uint64_t count) {
    for (int tries = 0; pool_lock_count_waiters(lock) < count; tries++) {
        assert_true(tries < 60000);
        poll(NULL, 0, 1);
    }
}

static void engines_take_one_step_each_in_order_of_arrival(void **state) {
    (void)state;
    timed_engine a = {.name = 'a'}, b = {.name = 'b'}, c = {.name = 'c'};
    start(&a, NULL, (rig_options){0});
    start(&b, &a, (rig_options){0});
    start(&c, &a, (rig_options){0});
    engine_request *first = submit_and_hold(&a, 5, 4), *second = submit(&c, 5, 6);
    await_waiters(&a.rig->threads_lock, 1);
    engine_request *third = submit(&b, 5, 2);
    await_waiters(&a.rig->threads_lock, 2);
    rig_resume(a.rig);
    rig_finish(a.rig, first, &got);
    rig_finish(c.rig, second, &got);
    rig_finish(b.rig, third, &got);
    assert_string_equal(order, "acbacbacaccc");
    rig_destroy(c.rig);
    rig_destroy(b.rig);
    rig_destroy(a.rig);
}

static void a_long_prompt_takes_short_steps_only_while_another_engine_waits(void **state) {
    (void)state;
    enum { STREAMED = 8 };
    timed_engine streams = {.name = 's'}, reads = {'r', .pass_ns = 10LL * MS, .row_ns = MS};
    start(&streams, NULL, (rig_options){0});
    start(&reads, &streams, (rig_options){0});
    engine_request *stream = submit_and_hold(&streams, 5, STREAMED), *long_prompt = submit(&reads, 2000, 1);
    await_waiters(&streams.rig->threads_lock, 1);
    rig_resume(streams.rig);
    rig_finish(reads.rig, long_prompt, &got);
    rig_finish(streams.rig, stream, &got);

    /* 90 rows take 100 ms. */
    for (uint32_t i = 0; i < STREAMED; i++) assert_in_range(reads.rows[i], i < 2 ? 1 : 80, 90);
    assert_int_equal(reads.rows[STREAMED], UBATCH);
    rig_destroy(reads.rig);
    rig_destroy(streams.rig);
}

/* Runs a stream that mostly repeats itself, so that lookup drafts, and a long prompt that is paced beside it. Returns
 * the long prompt's statistics. */
static pl_stats run_stream_and_prompt(timed_engine *e, bool beside_slow_engine) {
    enum { OPENING = 20, STREAMED = 400 };
    static pl_token script[STREAMED];
    for (uint32_t i = 0; i < STREAMED; i++) script[i] = i % 23 ? prompt[i % OPENING] : prompt[i];
    pl_drafter lookup;
    pl_error error;
    assert_ok(lookup_drafter_create(&lookup, &error), &error);
    start(e, NULL, (rig_options){.proposal_rows = SPECULATOR_ROWS, .speculation = {&lookup, 1}});
    e->rig->model->script = script;
    e->rig->model->script_start = OPENING;
    e->rig->model->script_length = STREAMED;
    timed_engine slow = {'s', .pass_ns = 10LL * SECOND};
    start(&slow, e, (rig_options){0});

    engine_request *stream = submit_and_hold(e, OPENING, STREAMED), *long_prompt = submit(e, 600, 1);
    engine_request *other = beside_slow_engine ? submit(&slow, 5, STREAMED) : NULL;
    await_waiters(&e->rig->threads_lock, beside_slow_engine);
    rig_resume(e->rig);
    rig_finish(e->rig, stream, &got);
    assert_true(e->pass_count < STREAMED / 2); /* so proposals were made and kept */
    if (other) rig_finish(slow.rig, other, &got);
    rig_finish(e->rig, long_prompt, &got);
    rig_destroy(slow.rig);
    rig_destroy(e->rig);
    lookup_drafter_destroy(&lookup);
    return got.stats;
}

static void waiting_for_another_engine_changes_neither_pace_nor_draft_depth(void **state) {
    (void)state;
    timed_engine alone = {'a', .pass_ns = 10LL * MS, .row_ns = 2LL * MS}, sharing = alone;
    pl_stats alone_stats = run_stream_and_prompt(&alone, false), stats = run_stream_and_prompt(&sharing, true);
    assert_int_equal(sharing.pass_count, alone.pass_count);
    assert_memory_equal(sharing.rows, alone.rows, sizeof alone.rows);

    /* The wait is reported as time in the queue. */
    assert_true(stats.prefill_wall_ms + stats.embed_ms == alone_stats.prefill_wall_ms + alone_stats.embed_ms);
    assert_true(stats.queue_ms > alone_stats.queue_ms + 10000);
}

/* ---- Loading ---- */

enum { LOAD_TASKS = 1000 };

typedef struct {
    pool_lock lock;
    uint32_t tasks_done, tasks_done_at_handover;
    bool in_order;
} load;

static void spend_a_millisecond(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    load *l = context;
    l->in_order &= task == l->tasks_done++;
    now_ns += MS;
}

static void *take_lock_once(void *argument) {
    load *l = argument;
    pool_lock_acquire(&l->lock);
    l->tasks_done_at_handover = l->tasks_done;
    pool_lock_release(&l->lock);
    return NULL;
}

static void a_long_job_lets_a_waiting_engine_in_after_50_ms(void **state) {
    (void)state;
    pool *threads;
    pl_error error;
    assert_ok(pool_create(1, &threads, &error), &error);
    load l = {.in_order = true};
    pool_lock_init(&l.lock);
    pool_lock_acquire(&l.lock);
    pthread_t waiter;
    assert_int_equal(pthread_create(&waiter, NULL, take_lock_once, &l), 0);
    await_waiters(&l.lock, 1);
    pool_for_yielding(threads, LOAD_TASKS, spend_a_millisecond, &l);
    pool_lock_release(&l.lock);
    pthread_join(waiter, NULL);
    assert_true(l.in_order && l.tasks_done == LOAD_TASKS);
    assert_in_range(l.tasks_done_at_handover, 50, 100);
    pool_lock_destroy(&l.lock);
    pool_destroy(threads);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(engines_take_one_step_each_in_order_of_arrival),
        TEST(a_long_prompt_takes_short_steps_only_while_another_engine_waits),
        TEST(waiting_for_another_engine_changes_neither_pace_nor_draft_depth),
        TEST(a_long_job_lets_a_waiting_engine_in_after_50_ms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
