/* The scheduler's policy, under a made-up cost for each step. */
#include "base/mem.h"
#include "sched/sched.h"
#include "support/test.h"

enum { LONGEST = 4224, UBATCH = 512, MOST_JOBS = 6 };

typedef struct {
    sched_sequence sequence;
    pl_token tokens[LONGEST];
    uint32_t pages[LONGEST / PAGE_TOKENS];
} job;

typedef struct {
    kv_cache *cache;
    scheduler *scheduler;
    job jobs[MOST_JOBS];
    uint32_t job_count;
    int64_t step_us, row_us; /* the cost */
    int64_t elapsed_us;      /* of the last step */
    uint32_t prompt_rows;    /* of the last step */
} bench;

static int set_up(void **state) {
    bench *b = *state = test_calloc(1, sizeof *b);
    pl_error error;
    assert_ok(kv_create(1000, &b->cache, &error), &error);
    assert_ok(sched_create(b->cache, &(sched_limits){MOST_JOBS, UBATCH, .max_logit_rows = 32}, &b->scheduler, &error),
              &error);
    return 0;
}

static int tear_down(void **state) {
    bench *b = *state;
    sched_destroy(b->scheduler);
    kv_destroy(b->cache);
    test_free(b);
    return 0;
}

/* The first `shared` tokens are the same in every job. */
static sched_sequence *add(bench *b, uint32_t count, uint32_t shared) {
    job *j = &b->jobs[b->job_count++];
    for (uint32_t i = shared; i < LONGEST; i++) j->tokens[i] = (pl_token)b->job_count;
    j->sequence = (sched_sequence){
        .tokens = j->tokens, .prompt_count = count, .known = count, .logits_from = count - 1, .kv.pages = j->pages};
    sched_add(b->scheduler, &j->sequence);
    return &j->sequence;
}

static void step(bench *b) {
    const sched_plan *plan = sched_plan_step(b->scheduler);
    for (uint32_t i = 0; i < plan->batch.span_count; i++) {
        sched_sequence *q = plan->items[i].sequence;
        sched_commit(b->scheduler, q, q->rows);
        q->known += plan->items[i].logit_count;
        q->logits_from += plan->items[i].logit_count;
    }
    b->prompt_rows = plan->batch.row_count - plan->decode_rows;
    b->elapsed_us = b->step_us + b->row_us * plan->batch.row_count;
    sched_observe(b->scheduler, b->elapsed_us);
}

static bool is_streaming(const sched_sequence *q) {
    return q->known > q->prompt_count;
}

static void with_no_stream_a_prompt_takes_full_batches(void **state) {
    bench *b = *state;
    b->row_us = 50000;
    const sched_sequence *q = add(b, 3 * UBATCH, 0);
    for (int i = 0; i < 3; i++) step(b);
    assert_true(is_streaming(q));
}

/* The gaps never pass the target, and use most of it. */
static void check_gaps(bench *b, int64_t step_us, int64_t row_us, int64_t target_us) {
    b->step_us = step_us;
    b->row_us = row_us;
    const sched_sequence *stream = add(b, 5, 0);
    step(b);
    const sched_sequence *prompt = add(b, 2000, 0);
    int64_t total_us = 0, steps = 0;
    for (; !is_streaming(prompt); steps++) {
        step(b);
        assert_int_equal(stream->rows, 1);
        assert_true(b->elapsed_us <= target_us);
        total_us += b->elapsed_us;
    }
    assert_true(total_us > steps * target_us * 3 / 4);
}

static void a_fast_model_keeps_gaps_near_100_ms(void **state) {
    check_gaps(*state, 10000, 1000, 100000);
}

static void a_slow_model_keeps_gaps_near_three_steps(void **state) {
    check_gaps(*state, 390000, 10000, 1200000);
}

static void the_budget_survives_a_small_step_and_follows_a_slowdown(void **state) {
    bench *b = *state;
    check_gaps(b, 10000, 1000, 100000);
    add(b, 1, 0);
    step(b);
    add(b, 2000, 0);
    step(b); /* times a plain step of three streams */
    step(b);
    assert_in_range(b->prompt_rows, 80, 90);
    b->row_us *= 4;
    for (int i = 0; i < 3; i++) step(b);
    assert_in_range(b->elapsed_us, 90000, 105000);
}

static void a_short_prompt_passes_a_long_one(void **state) {
    bench *b = *state;
    const sched_sequence *first = add(b, 4000, 0), *second = add(b, 3000, 0);
    step(b);
    const sched_sequence *brief = add(b, 40, 0);
    step(b);
    assert_true(is_streaming(brief));
    assert_int_equal(first->rows, UBATCH / 2);
    assert_int_equal(second->rows, UBATCH / 2 - 40);
}

static void a_common_prefix_is_computed_once(void **state) {
    bench *b = *state;
    for (int i = 0; i < 4; i++) add(b, 1040, 1030);
    uint32_t computed = 0;
    while (!is_streaming(&b->jobs[3].sequence)) {
        step(b);
        computed += b->prompt_rows;
    }
    assert_int_equal(computed, 1030 + 4 * 10);
}

static void a_few_common_tokens_are_not_waited_for(void **state) {
    bench *b = *state;
    add(b, 20, 3);
    add(b, 20, 3);
    step(b);
    assert_int_equal(b->prompt_rows, 40);
}

static void a_follower_takes_over_from_a_leader_that_leaves(void **state) {
    bench *b = *state;
    sched_sequence *leader = add(b, 2000, 1500), *follower = add(b, 2000, 1500);
    step(b);
    assert_int_equal(follower->rows, 0);
    sched_remove(b->scheduler, leader);
    step(b);
    assert_int_equal(follower->kv.length, 2 * UBATCH);
}

static void use_places(bench *b, uint32_t count) {
    sched_destroy(b->scheduler);
    pl_error error;
    assert_ok(sched_create(b->cache, &(sched_limits){count, UBATCH, .max_logit_rows = 32}, &b->scheduler, &error),
              &error);
}

static void groups_take_turns_at_a_free_place(void **state) {
    bench *b = *state;
    use_places(b, 1);
    sched_sequence *many[3];
    for (size_t i = 0; i < COUNT_OF(many); i++) (many[i] = add(b, 5, 0))->group = 1;
    step(b);
    sched_sequence *small = add(b, 5, 0);
    sched_remove(b->scheduler, many[0]);
    step(b);
    assert_true(small->running && !many[1]->running);

    sched_sequence *later = add(b, 5, 0);
    sched_remove(b->scheduler, small);
    step(b);
    assert_true(many[1]->running && !later->running);
}

static void groups_that_arrive_together_share_the_places(void **state) {
    bench *b = *state;
    use_places(b, 2);
    sched_sequence *all[MOST_JOBS];
    for (size_t i = 0; i < MOST_JOBS; i++) (all[i] = add(b, 5, 0))->group = 1 + i / 3;
    step(b);
    for (size_t i = 0; i < MOST_JOBS; i++) assert_int_equal(all[i]->running, i % 3 == 0);
}

static void costly_streams_take_turns_and_a_cheap_one_never_waits(void **state) {
    bench *b = *state;
    sched_sequence *all[5];
    for (size_t i = 0; i < COUNT_OF(all); i++) all[i] = add(b, 5, 0);
    step(b);
    for (size_t i = 0; i < 4; i++) all[i]->host_work = SCHED_HOST_WORK / 2;
    for (int i = 0; i < 10; i++) step(b);
    for (size_t i = 0; i < COUNT_OF(all); i++) assert_int_equal(all[i]->known - 6, i < 4 ? 5 : 10);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(with_no_stream_a_prompt_takes_full_batches),
        TEST(a_fast_model_keeps_gaps_near_100_ms),
        TEST(a_slow_model_keeps_gaps_near_three_steps),
        TEST(the_budget_survives_a_small_step_and_follows_a_slowdown),
        TEST(a_short_prompt_passes_a_long_one),
        TEST(a_common_prefix_is_computed_once),
        TEST(a_few_common_tokens_are_not_waited_for),
        TEST(a_follower_takes_over_from_a_leader_that_leaves),
        TEST(groups_take_turns_at_a_free_place),
        TEST(groups_that_arrive_together_share_the_places),
        TEST(costly_streams_take_turns_and_a_cheap_one_never_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
