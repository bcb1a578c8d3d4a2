/* Many requests in one engine: batching, the prefix cache, pressure, cancellation and statistics. */
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "support/engine_rig.h"
#include "support/test.h"

enum { CROWD = 16 };

static reply got, alone[CROWD];
static pl_token prompts[CROWD][1100];

static void run_alone(const request_spec *specs, uint32_t count) {
    engine_rig *rig = rig_create((rig_options){.ubatch_size = 512});
    for (uint32_t i = 0; i < count; i++) {
        request_spec spec = specs[i];
        spec.cache_prompt = false;
        rig_run(rig, &spec, &alone[i]);
        assert_int_equal(alone[i].stats.cached_tokens, 0);
    }
    rig_destroy(rig);
}

/* Queues them all during one pass, and compares each reply with the one that it gets alone. Returns the tokens that
 * they took from the cache. */
static uint32_t run_together(engine_rig *rig, const request_spec *specs, uint32_t count) {
    engine_request *requests[CROWD];
    rig_hold(rig);
    for (uint32_t i = 0; i < count; i++) requests[i] = rig_submit(rig, &specs[i]);
    rig_resume(rig);
    uint32_t cached = 0;
    for (uint32_t i = 0; i < count; i++) {
        rig_finish(rig, requests[i], &got);
        assert_int_equal(got.output.count, specs[i].max_tokens);
        assert_true(reply_parts_equal(&got.output, &alone[i].output));
        assert_true(reply_parts_equal(&got.prompt, &alone[i].prompt));
        cached += got.stats.cached_tokens;
    }
    return cached;
}

static void replies_are_the_same_alone_batched_cached_and_rechunked(void **state) {
    (void)state;
    request_spec specs[CROWD];
    uint32_t reusable = 0;
    for (uint32_t i = 0; i < CROWD; i++) {
        rig_prompt(prompts[i], 200, 9 * i, i);
        specs[i] = rig_spec(prompts[i], 20 + 11 * i, 40);
        reusable += specs[i].prompt_count - 1;
        if (i % 2) {
            sample_params *p = &specs[i].sampling;
            p->seed = i, p->temperature = 0.9f, p->top_k = 50, p->top_p = 0.9f, p->min_p = 0.01f;
            p->repeat_penalty = 1.1f, p->repeat_last_n = 30, p->presence_penalty = 0.5f, p->frequency_penalty = 0.1f;
        }
    }
    run_alone(specs, CROWD);
    for (uint32_t ubatch_size = 1; ubatch_size < 100; ubatch_size *= 7) {
        engine_rig *rig = rig_create((rig_options){.ubatch_size = ubatch_size});
        run_together(rig, specs, CROWD);
        assert_int_equal(run_together(rig, specs, CROWD), reusable);
        rig_destroy(rig);
    }
}

static void one_system_prompt_is_computed_once(void **state) {
    (void)state;
    request_spec specs[4];
    for (uint32_t i = 0; i < 4; i++) {
        rig_prompt(prompts[i], 1028, 1000, i);
        specs[i] = rig_spec(prompts[i], 1028, 5);
    }
    run_alone(specs, 4);
    engine_rig *rig = rig_create((rig_options){0});
    assert_int_equal(run_together(rig, specs, 4), 3000);
    assert_int_equal(rig->model->rows_computed, 1000 + 4 * (28 + 4));
    rig_destroy(rig);
}

static void requests_that_do_not_fit_together_all_finish(void **state) {
    (void)state;
    request_spec specs[4];
    for (uint32_t i = 0; i < 4; i++) {
        rig_prompt(prompts[i], 40, 0, i);
        specs[i] = rig_spec(prompts[i], 40, 10 * PAGE_TOKENS - 40);
        specs[i].prompt_logprobs = i % 2;
    }
    run_alone(specs, 4);
    engine_rig *rig = rig_create((rig_options){.pages = 10});
    assert_int_equal(run_together(rig, specs, 4), 0);
    pl_engine_load load = engine_get_load(rig->engine);
    assert_true(load.preemptions >= 3);
    assert_int_equal(load.running + load.waiting + load.kv_tokens_live, 0);
    rig_destroy(rig);
}

static void await_empty_cache(engine_rig *rig) {
    for (int tries = 0; engine_get_load(rig->engine).kv_tokens_cached; tries++) {
        assert_true(tries < 60000);
        poll(NULL, 0, 1);
    }
}

static void private_siblings_share_one_prefill_and_leave_nothing(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){.max_running = 2});
    rig_prompt(prompts[0], 200, 0, 0);
    request_spec spec = rig_spec(prompts[0], 200, 1);
    spec.cache_prompt = false;
    engine_request *first = rig_submit(rig, &spec), *siblings[4];
    spec.sibling = first;
    for (int i = 0; i < 4; i++) {
        if (i == 2) /* the later two come when it is over */
            while (request_next(first, -1)) continue;
        siblings[i] = rig_submit(rig, &spec);
    }
    for (int i = 0; i < 4; i++) {
        rig_finish(rig, siblings[i], &got);
        assert_int_equal(got.stats.cached_tokens, 199);
    }
    assert_int_equal(rig->model->rows_computed, 204);

    spec.sibling = NULL;
    rig_run(rig, &spec, &got);
    assert_int_equal(got.stats.prefix_reusable_tokens, 0);
    engine_release(rig->engine, first);
    await_empty_cache(rig);
    rig_destroy(rig);
}

static void assert_prefix(uint32_t previous, uint32_t reused) {
    assert_int_equal(got.stats.prefix_prev_cached_tokens, previous);
    assert_int_equal(got.stats.prefix_reusable_tokens, reused);
    assert_int_equal(got.stats.cached_tokens, reused);
    assert_int_equal(got.stats.prefix_tier, reused ? PL_TIER_RAM : PL_TIER_NONE);
}

static void prefix_statistics_say_where_the_prompt_diverged(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){.op_timing = true});
    rig_prompt(prompts[0], 100, 0, 0);
    rig_prompt(prompts[1], 100, 45, 1);
    request_spec spec = rig_spec(prompts[0], 100, 10), fork = rig_spec(prompts[1], 100, 10);
    rig_run(rig, &spec, &got);
    assert_prefix(0, 0);
    assert_true(got.stats.batch_prefill && got.first_op_ms == 100);
    rig_run(rig, &spec, &got);
    assert_prefix(109, 99);
    assert_true(!got.stats.batch_prefill && got.first_op_ms == 1);
    rig_run(rig, &fork, &got);
    assert_prefix(109, 45);

    spec.cache_salt = (pl_string){"tenant", 6};
    rig_run(rig, &spec, &got);
    assert_prefix(0, 0);
    rig_run(rig, &spec, &got);
    assert_prefix(109, 99);
    spec.cache_prompt = false;
    rig_run(rig, &spec, &got);
    assert_prefix(0, 0);
    rig_destroy(rig);
}

/* A wait of at least PAUSE_MS in a known place must show in that phase. As the phases tile, it is then in no other. */
static void waits_are_charged_to_the_right_phase(void **state) {
    (void)state;
    enum { PAUSE_MS = 20 };
    engine_rig *rig = rig_create((rig_options){.max_running = 1});
    request_spec spec = rig_spec(&(pl_token){'a'}, 1, 2);
    spec.t_entry_us -= 5000000;
    rig_hold(rig);
    engine_request *first = rig_submit(rig, &spec);
    rig_advance(rig, 0);
    engine_request *second = rig_submit(rig, &spec);
    poll(NULL, 0, PAUSE_MS);
    rig_advance(rig, 1);
    poll(NULL, 0, PAUSE_MS);
    rig_resume(rig);
    rig_finish(rig, first, &got);
    const pl_stats *s = &got.stats;
    assert_true(s->first_token && s->tokenize_ms >= 5000 && s->prefill_gpu_span_ms == -1 && s->op_count == 0);
    assert_true(s->prefill_wall_ms >= PAUSE_MS && s->decode_ms >= PAUSE_MS);
    double after_queue = s->kv_reset_ms + s->embed_ms + s->prefill_wall_ms + s->sample_ms;
    assert_true(s->prefill_ms > after_queue - 1e-3 && s->prefill_ms < after_queue + 1e-3);
    rig_finish(rig, second, &got);
    assert_true(s->queue_ms >= 2 * PAUSE_MS);
    rig_destroy(rig);
}

static void a_cancel_stops_work_within_a_step_and_keeps_the_prefill(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){.max_running = 1});
    rig_prompt(prompts[0], 500, 0, 0);
    request_spec spec = rig_spec(prompts[0], 500, 100);
    rig_hold(rig);
    engine_request *in_prefill = rig_submit(rig, &spec), *queued = rig_submit(rig, &spec),
                   *in_decode = rig_submit(rig, &spec);
    rig_advance(rig, 2);
    engine_cancel(rig->engine, queued);
    engine_cancel(rig->engine, in_prefill);
    rig_advance(rig, 1);
    rig_finish(rig, queued, &got);
    assert_true(got.stats.finish == PL_FINISH_CANCELLED && !got.stats.first_token && got.stats.prefill_ms == 0);
    rig_finish(rig, in_prefill, &got);
    assert_true(got.stats.finish == PL_FINISH_CANCELLED && !got.stats.first_token);

    rig_advance(rig, 5 + 2); /* the rest of the prompt, and two decode steps */
    engine_cancel(rig->engine, in_decode);
    rig_resume(rig);
    rig_finish(rig, in_decode, &got);
    assert_int_equal(got.stats.finish, PL_FINISH_CANCELLED);
    assert_int_equal(got.stats.cached_tokens, 3 * 64);
    assert_int_equal(got.output.count, 4);
    assert_int_equal(rig->model->rows_computed, 500 + 3);
    rig_destroy(rig);
}

static void a_stream_gets_a_token_in_every_step_of_a_long_prompt(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    rig_prompt(prompts[0], 1100, 0, 0);
    request_spec talker = rig_spec(&(pl_token){'!'}, 1, 100), reader = rig_spec(prompts[0], 1100, 1);
    rig_hold(rig);
    engine_request *stream = rig_submit(rig, &talker);
    rig_advance(rig, 0);
    engine_request *prompt = rig_submit(rig, &reader);
    for (int step = 0; step < 15; step++) {
        rig_advance(rig, 1);
        assert_non_null(request_next(stream, 0));
        assert_null(request_next(stream, 0));
        assert_null(request_next(prompt, 1));
    }
    assert_true(rig->model->rows_computed > 15 + 13 * 3);
    engine_release(rig->engine, stream);
    engine_release(rig->engine, prompt);
    rig_resume(rig);
    rig_destroy(rig);
}

/* With one page in the pool, one request runs however many places there are. */
static void a_full_queue_is_busy_until_a_request_ends(void **state) {
    (void)state;
    static const rig_options cases[] = {{.max_running = 1, .max_waiting = 2}, {.pages = 1, .max_waiting = 2}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        engine_rig *rig = rig_create(cases[c]);
        request_spec spec = rig_spec(&(pl_token){'a'}, 1, 20);
        engine_request *requests[3], *refused;
        rig_hold(rig);
        for (int i = 0; i < 3; i++) requests[i] = rig_submit(rig, &spec);
        rig_advance(rig, 1);
        pl_engine_load load = engine_get_load(rig->engine);
        assert_true(load.running == 1 && load.waiting == 2 && load.kv_tokens_live == PAGE_TOKENS);
        pl_error error;
        assert_fails(engine_submit(rig->engine, &spec, &refused, &error), &error, PL_ERR_BUSY, "2 waiting");
        rig_resume(rig);
        rig_finish(rig, requests[0], &got);
        requests[0] = rig_submit(rig, &spec);
        for (int i = 0; i < 3; i++) rig_finish(rig, requests[i], &got);
        rig_destroy(rig);
    }
}

static void the_event_fd_wakes_a_loop_for_every_event(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    struct pollfd news = {engine_event_fd(rig->engine), POLLIN, 0};
    assert_int_equal(poll(&news, 1, 0), 0);
    request_spec spec = rig_spec(&(pl_token){'a'}, 1, 300);
    engine_request *r = rig_submit(rig, &spec);
    for (memset(&got, 0, sizeof got); !got.done;) {
        assert_int_equal(poll(&news, 1, 60000), 1);
        eventfd_read(news.fd, &(eventfd_t){0});
        while (reply_add(&got, request_next(r, 0))) continue;
    }
    assert_int_equal(got.output.count, 300);
    engine_release(rig->engine, r);
    rig_destroy(rig);
}

static int64_t process_cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* CPU time, so load on the machine does not matter. */
static void an_idle_engine_sleeps(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){.threads = 3});
    request_spec spec = rig_spec(&(pl_token){'a'}, 1, 5);
    rig_run(rig, &spec, &got);
    int64_t before = process_cpu_us();
    poll(NULL, 0, 300);
    assert_true(process_cpu_us() - before < 30000);
    rig_destroy(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_the_same_alone_batched_cached_and_rechunked),
        cmocka_unit_test(one_system_prompt_is_computed_once),
        cmocka_unit_test(requests_that_do_not_fit_together_all_finish),
        cmocka_unit_test(private_siblings_share_one_prefill_and_leave_nothing),
        cmocka_unit_test(prefix_statistics_say_where_the_prompt_diverged),
        cmocka_unit_test(waits_are_charged_to_the_right_phase),
        cmocka_unit_test(a_cancel_stops_work_within_a_step_and_keeps_the_prefill),
        cmocka_unit_test(a_stream_gets_a_token_in_every_step_of_a_long_prompt),
        cmocka_unit_test(a_full_queue_is_busy_until_a_request_ends),
        cmocka_unit_test(the_event_fd_wakes_a_loop_for_every_event),
        cmocka_unit_test(an_idle_engine_sleeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
