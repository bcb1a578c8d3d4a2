/* Depth control: its pure parts, then the whole of it in the engine's step, by a made-up clock. */
#include <math.h>

#include "base/mem.h"
#include "draft/budget.h"
#include "draft/depth.h"
#include "support/draft_rig.h"
#include "support/test.h"

/* ---- The cost of rows ---- */

static double tiled_machine(uint32_t extra) {
    uint32_t tiles = extra / 4;
    return 1 + 0.02 * extra + 0.45 * tiles;
}

static double compute_bound_machine(uint32_t extra) {
    return 1 + 0.8 * extra;
}

/* Under noise of a third, stalls, a context that grows, and a machine whose speed halves and doubles. */
static void assert_learns(double (*machine)(uint32_t extra), float tolerance) {
    static const uint32_t used[] = {0, 1, 2, 3, 4, 7, 15, 31};
    pass_cost *c = test_calloc(1, sizeof *c);
    uint64_t random = 1;
    for (uint32_t step = 0; step < 900; step++) {
        uint32_t extra = used[test_random_below(&random, COUNT_OF(used))];
        double us = (10000 + 5 * step) * machine(extra) * (1 + test_random_float(&random) / 3) * (step / 150 % 2 + 1);
        cost_select(c, 1, step);
        cost_observe(c, extra, test_random_below(&random, 20) ? us : 6 * us, 0);
    }
    float table[COST_MAX_EXTRA + 1];
    cost_table(c, table);
    for (size_t i = 0; i < COUNT_OF(used); i++) assert_float_equal(table[used[i]] / machine(used[i]), 1, tolerance);
    for (size_t i = 0; i < COST_MAX_EXTRA; i++) assert_true(table[i + 1] > table[i]);
    assert_float_equal(c->plain_us / 29000, 1, 0.3);
    test_free(c);
}

static void the_cost_of_rows_is_learned_through_noise(void **state) {
    (void)state;
    assert_learns(tiled_machine, 0.12f);
    assert_learns(compute_bound_machine, 0.2f); /* it starts out wrong by a factor of five */
}

static void a_machine_that_slows_down_does_not_make_rows_look_dear(void **state) {
    (void)state;
    pass_cost *c = test_calloc(1, sizeof *c);
    float before[COST_MAX_EXTRA + 1], after[COST_MAX_EXTRA + 1];
    cost_select(c, 1, 100);
    cost_table(c, before);
    for (uint32_t step = 0; step < 300; step++) cost_observe(c, 3, step < 100 ? 10000 + 50 * step : 40000, 0);
    cost_table(c, after);
    assert_float_equal(after[3], before[3], 0.01);
    test_free(c);
}

/* A pass computes for 10 ms and waits about 30 ms for each row's experts. No proposal has been tried yet. */
static void a_proposal_is_charged_for_the_experts_that_it_would_read(void **state) {
    (void)state;
    for (uint32_t streams = 1; streams <= 4; streams *= 4) {
        pass_cost *c = test_calloc(1, sizeof *c);
        float resident[COST_MAX_EXTRA + 1], streamed[COST_MAX_EXTRA + 1];
        cost_select(c, streams, 100);
        cost_table(c, resident);
        for (uint32_t step = 0; step < 20; step++) {
            double waited_us = streams * (step % 2 ? 20000 : 40000);
            cost_observe(c, 0, 10000 + waited_us, waited_us);
        }
        cost_table(c, streamed);
        double plain_us = 10000 + 30000 * streams;
        assert_float_equal(c->plain_us / plain_us, 1, 0.03);
        assert_float_equal(streamed[3], (10000 * resident[3] + 30000 * (streams + 3)) / plain_us, 0.03);
        test_free(c);
    }
}

/* ---- Chances ---- */

static void confidence_is_calibrated_by_source_and_by_request(void **state) {
    (void)state;
    odds_table table = {0};
    odds_tally fresh = {0}, unlucky = {0};
    odds_claim boastful = {0.9f, 0, false}, modest = {0.3f, 1, false}, untried = {0.9f, 2, false};
    for (int i = 0; i < 300; i++) {
        odds_note(&table, &(odds_tally){0}, boastful, i % 5 == 0);
        odds_note(&table, &(odds_tally){0}, modest, i % 5 != 0);
    }
    assert_float_equal(odds_chance(&table, &fresh, boastful), 0.2, 0.05);
    assert_float_equal(odds_chance(&table, &fresh, modest), 0.8, 0.05);
    assert_float_equal(odds_chance(&table, &fresh, untried), 0.9, 0.001);
    for (int i = 0; i < 10; i++) odds_note(&table, &unlucky, modest, false);
    assert_true(odds_chance(&table, &unlucky, modest) < odds_chance(&table, &fresh, modest) - 0.25f);
    assert_true(odds_acceptance(&table, &unlucky) < 0.2f && odds_acceptance(&table, &fresh) > 0.4f);
}

/* ---- Allocation ---- */

static depth_terms terms_of(double (*machine)(uint32_t extra)) {
    depth_terms terms = {.most_rows = COST_MAX_EXTRA};
    for (uint32_t i = 0; i <= COST_MAX_EXTRA; i++) terms.pass[i] = (float)machine(i);
    return terms;
}

static depth_stream chain(float chance, uint32_t length) {
    depth_stream s = {.length = length};
    for (uint32_t i = 0; i < length; i++) s.survival[i] = powf(chance, (float)i + 1);
    return s;
}

static uint32_t depth_alone(float chance, double (*machine)(uint32_t extra)) {
    depth_stream s = chain(chance, PL_DRAFT_MAX_DEPTH);
    depth_terms terms = terms_of(machine);
    depth_allocate(&s, 1, &terms);
    return s.depth;
}

static void depth_follows_chance_and_stops_at_a_step_in_cost(void **state) {
    (void)state;
    assert_int_equal(depth_alone(0.045f, tiled_machine), 0); /* it would gain 2.5% */
    assert_int_equal(depth_alone(0.06f, tiled_machine), 1);
    assert_int_equal(depth_alone(0.7f, tiled_machine), 3);
    assert_int_equal(depth_alone(0.9f, tiled_machine), 7);
    assert_int_equal(depth_alone(0.997f, tiled_machine), 31);
    assert_int_equal(depth_alone(0.7f, compute_bound_machine), 0);
}

static void spare_rows_go_to_the_best_proposals_of_the_whole_batch(void **state) {
    (void)state;
    depth_stream streams[] = {chain(0.3f, 8), chain(0.8f, 8), chain(0.7f, 1), chain(0.5f, 0)};
    depth_terms terms = terms_of(tiled_machine);
    depth_allocate(streams, COUNT_OF(streams), &terms);
    assert_true(streams[0].depth == 0 && streams[1].depth == 2 && streams[2].depth == 1 && streams[3].depth == 0);
    depth_allocate_all(streams, COUNT_OF(streams), 7);
    assert_true(streams[0].depth == 1 && streams[1].depth == 5 && streams[2].depth == 1 && streams[3].depth == 0);
}

/* Of a pass that decodes 8 streams. */
static double batched_machine(uint32_t extra) {
    return 1 + 0.06 * extra;
}

/* The first stream's depth, when `drafted` of `count` streams have proposals. */
static uint32_t depth_in_batch(float chance, uint32_t drafted, uint32_t count) {
    depth_stream streams[8];
    for (uint32_t i = 0; i < count; i++) streams[i] = chain(chance, i < drafted ? 8 : 0);
    depth_terms terms = terms_of(batched_machine);
    depth_allocate(streams, count, &terms);
    return streams[0].depth;
}

static void a_batch_verifies_only_likely_proposals(void **state) {
    (void)state;
    assert_int_equal(depth_in_batch(0.6f, 8, 8), 0); /* it would pay only if every stream finished sooner */
    assert_int_equal(depth_in_batch(0.8f, 8, 8), 1);
    assert_int_equal(depth_in_batch(0.997f, 8, 8), 8);
}

static void one_stream_does_not_run_ahead_at_the_cost_of_many(void **state) {
    (void)state;
    assert_int_equal(depth_in_batch(0.997f, 1, 8), 0);
    assert_int_equal(depth_in_batch(0.997f, 4, 8), 8);
    assert_int_equal(depth_in_batch(0.997f, 1, 4), 8);
}

static uint32_t depth_asked(depth_stream in_hand, float acceptance, float cost_a_position) {
    float costs[9];
    for (uint32_t i = 0; i < COUNT_OF(costs); i++) costs[i] = cost_a_position * (float)i;
    in_hand.acceptance = acceptance;
    in_hand.room = 8;
    depth_terms terms = terms_of(tiled_machine);
    depth_plan_draft(&in_hand, 1, &terms, costs, 8, DEPTH_LEAST_GAIN);
    return in_hand.depth;
}

static void a_costly_draft_is_made_only_when_it_pays(void **state) {
    (void)state;
    assert_int_equal(depth_asked(chain(0, 0), 0.8f, 0.1f), 3);
    assert_int_equal(depth_asked(chain(0, 0), 0.6f, 0.35f), 1);
    assert_int_equal(depth_asked(chain(0, 0), 0.6f, 0.65f), 0);
    assert_int_equal(depth_asked(chain(0.8f, 8), 0.8f, 0.1f), 0);
}

static void one_stall_does_not_make_a_drafter_costly(void **state) {
    (void)state;
    draft_budget l = {0};
    budget_note_call(&l, 1, 5, false);
    assert_false(budget_is_cheap(&l));
    budget_note_call(&l, 1, 0.002f, true);
    budget_settle(&l, 0, 50, false);
    assert_true(budget_is_cheap(&l) && !budget_in_debt(&l));
}

/* ---- In the engine ---- */

static reply got;

/* Each call sends new prompts. Returns the made-up time that decoding took. */
static double decode_ns(draft_rig *rig, uint32_t streams, uint32_t tokens) {
    static const pl_token prompt[] = {'H', 'i'};
    engine_request *requests[8];
    for (uint32_t i = 0; i < streams; i++) {
        request_spec spec = rig_spec(prompt, COUNT_OF(prompt), tokens);
        spec.sampling.temperature = 1;
        spec.sampling.seed = rig->stepper.steps * 8 + i;
        spec.logprobs = spec.cache_prompt = false;
        requests[i] = draft_rig_submit(rig, &spec);
    }
    draft_rig_step(rig);
    int64_t began_ns = draft_rig_now_ns();
    for (uint32_t i = 0; i < streams; i++) draft_rig_finish(rig, requests[i], &got);
    return (double)(draft_rig_now_ns() - began_ns);
}

/* Against plain decoding, from a fresh start. `got` is the last reply. */
static double speed_up(draft_rig_options options, uint32_t streams, uint32_t requests, uint32_t tokens) {
    double ns[2] = {0};
    options.noise = 0.2f;
    for (int drafts = 0; drafts < 2; drafts++) {
        draft_rig *rig = draft_rig_create(drafts ? options : (draft_rig_options){.row_cost = options.row_cost});
        for (uint32_t i = 0; i < requests; i++) ns[drafts] += decode_ns(rig, streams, tokens);
        draft_rig_destroy(rig);
    }
    return ns[0] / ns[1];
}

static void on_unpredictable_text_depth_falls_to_zero(void **state) {
    (void)state;
    for (uint32_t streams = 1; streams <= 8; streams *= 2) {
        assert_true(speed_up((draft_rig_options){.lookup = true}, streams, 1, 400) > 0.97);
        assert_true(got.stats.spec_passes < got.stats.spec->rounds / 5);
        test_drafter boastful = {.confidence = 0.6f};
        assert_true(speed_up((draft_rig_options){.own = {&boastful}}, streams, 2, 400) > 0.97);
        assert_true(got.stats.spec_drafted < 5);
    }
}

static void a_drafter_that_cannot_pay_costs_little_on_long_or_short_replies(void **state) {
    (void)state;
    for (uint32_t tokens = 10; tokens <= 500; tokens *= 7) {
        test_drafter heavy = {.accuracy = 0.5f, .confidence = 0.5f, .ns_a_position = PLAIN_PASS_NS * 2 / 3};
        assert_true(speed_up((draft_rig_options){.own = {&heavy}}, 1, 1000 / tokens, tokens) > 0.97);
        test_drafter cheap = {.accuracy = 0.5f, .confidence = 0.5f};
        assert_true(speed_up((draft_rig_options){.own = {&cheap}, .row_cost = 1}, 4, 1000 / tokens, tokens) > 0.97);
    }
}

static void the_first_request_goes_deep_on_a_copy(void **state) {
    (void)state;
    test_drafter copier = {.accuracy = 1, .confidence = 0.98f};
    assert_true(speed_up((draft_rig_options){.own = {&copier}}, 1, 1, 300) > 6);
    assert_true(got.stats.spec->tokens_per_forward > 16);
    test_drafter small_model = {.accuracy = 0.8f, .confidence = 0.8f, .ns_a_position = PLAIN_PASS_NS / 8};
    assert_true(speed_up((draft_rig_options){.own = {&small_model}}, 1, 1, 300) > 1.7); /* at best 1.95 */
}

static void step_until_length(draft_rig *rig, const engine_request *r, uint32_t tokens) {
    while (r->sequence.known < tokens) draft_rig_step(rig);
}

static void a_preview_wakes_an_idle_drafter(void **state) {
    (void)state;
    test_drafter d = {.confidence = 0.8f, .ns_a_position = PLAIN_PASS_NS / 6};
    draft_rig *rig = draft_rig_create((draft_rig_options){.own = {&d}});
    request_spec spec = rig_spec((pl_token[]){'H'}, 1, 500);
    engine_request *r = draft_rig_submit(rig, &spec);
    const pl_spec_stats *stats = &r->draft.tally.stats;
    step_until_length(rig, r, 50);
    uint32_t drafted = stats->drafted;
    step_until_length(rig, r, 200);
    assert_true(stats->drafted == drafted && d.previews > 5 && d.previews < 30);
    d.accuracy = 1;
    draft_rig_finish(rig, r, &got);
    assert_true(got.stats.spec_accepted > 200);
    draft_rig_destroy(rig);
}

static void a_drafter_is_detached_while_following_costs_more_than_it_wins(void **state) {
    (void)state;
    test_drafter d = {.confidence = 0.8f, .ns_a_position = PLAIN_PASS_NS / 3, .ns_a_token_followed = PLAIN_PASS_NS / 8};
    assert_true(speed_up((draft_rig_options){.own = {&d}}, 1, 20, 50) > 0.97);
    assert_in_range(d.joins, 2, 7); /* it is given another chance now and then */
    assert_int_equal(d.finishes, 0);
}

/* How long a reply of `tokens` takes after a prompt that costs the drafter three passes, in plain passes. */
static double passes_after_long_prompt(uint32_t tokens, uint32_t stops_after) {
    test_drafter d = {.accuracy = 0.8f,
                      .confidence = 0.8f,
                      .puts_off = true,
                      .ns_a_position = PLAIN_PASS_NS / 20,
                      .ns_a_token_followed = PLAIN_PASS_NS / 100};
    draft_rig *rig = draft_rig_create((draft_rig_options){.own = {&d}});
    pl_token prompt[300];
    rig_prompt(prompt, COUNT_OF(prompt), 0, 0);
    request_spec spec = rig_spec(prompt, COUNT_OF(prompt), tokens);
    engine_request *r = draft_rig_submit(rig, &spec);
    step_until_length(rig, r, COUNT_OF(prompt) + 1);
    int64_t began_ns = draft_rig_now_ns();
    step_until_length(rig, r, COUNT_OF(prompt) + stops_after);
    double passes = (double)(draft_rig_now_ns() - began_ns) / PLAIN_PASS_NS;
    draft_rig_finish(rig, r, &got);
    draft_rig_destroy(rig);
    return passes;
}

static void a_backlog_is_computed_only_for_a_reply_that_can_repay_it(void **state) {
    (void)state;
    assert_true(passes_after_long_prompt(8, 8) < 7.01);
    assert_true(passes_after_long_prompt(100, 3) < 2.01);
    assert_true(passes_after_long_prompt(100, 100) < 99 / 1.7); /* at best 2.15 */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cost_of_rows_is_learned_through_noise),
        cmocka_unit_test(a_proposal_is_charged_for_the_experts_that_it_would_read),
        cmocka_unit_test(a_machine_that_slows_down_does_not_make_rows_look_dear),
        cmocka_unit_test(confidence_is_calibrated_by_source_and_by_request),
        cmocka_unit_test(depth_follows_chance_and_stops_at_a_step_in_cost),
        cmocka_unit_test(spare_rows_go_to_the_best_proposals_of_the_whole_batch),
        cmocka_unit_test(a_batch_verifies_only_likely_proposals),
        cmocka_unit_test(one_stream_does_not_run_ahead_at_the_cost_of_many),
        cmocka_unit_test(a_costly_draft_is_made_only_when_it_pays),
        cmocka_unit_test(one_stall_does_not_make_a_drafter_costly),
        cmocka_unit_test(on_unpredictable_text_depth_falls_to_zero),
        cmocka_unit_test(a_drafter_that_cannot_pay_costs_little_on_long_or_short_replies),
        cmocka_unit_test(the_first_request_goes_deep_on_a_copy),
        cmocka_unit_test(a_preview_wakes_an_idle_drafter),
        cmocka_unit_test(a_drafter_is_detached_while_following_costs_more_than_it_wins),
        cmocka_unit_test(a_backlog_is_computed_only_for_a_reply_that_can_repay_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
