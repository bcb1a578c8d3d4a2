/* Whatever the drafters do, a reply is that of plain decoding. */
#include <string.h>

#include "base/mem.h"
#include "support/draft_rig.h"
#include "support/test.h"

enum { CLIENTS = 7, REQUESTS_A_WORLD = 24, LONGEST_PROMPT = 110, LONGEST_REPLY = 70 };

static draft_rig *plain;
static reply got, wanted;
static uint64_t preemptions;

static void assert_is_plain_reply(const request_spec *spec) {
    draft_rig_run(plain, spec, &wanted);
    assert_null(wanted.stats.spec);
    assert_true(reply_parts_equal(&got.output, &wanted.output) && reply_parts_equal(&got.prompt, &wanted.prompt));
    assert_true(got.stats.finish == wanted.stats.finish && got.stop_index == wanted.stop_index);
}

static void run_and_compare(draft_rig *rig, const request_spec *spec) {
    draft_rig_run(rig, spec, &got);
    assert_is_plain_reply(spec);
}

/* ---- Random traffic ---- */

typedef struct {
    pl_token prompt[LONGEST_PROMPT];
    request_spec spec;
    engine_request *request;
} client;

typedef struct {
    uint64_t drafted, accepted, rejected_at_length, stopped, cached_tokens, preemptions, cancelled;
} totals;

/* A bias to a few letters makes replies repeat themselves, and reach the stop strings. */
static void invent_request(client *c, uint64_t *random) {
    static const pl_logit_bias letters[] = {{'a', 7}, {'b', 7}, {'c', 6}, {'$', 3}};
    static const pl_string stops[] = {{"abca", 4}, {"ccc", 3}};
    uint32_t count = 1 + test_random_below(random, LONGEST_PROMPT);
    rig_prompt(c->prompt, count, test_random_below(random, LONGEST_PROMPT), test_random_below(random, 3));
    request_spec *s = &c->spec;
    *s = rig_spec(c->prompt, count, test_random_below(random, LONGEST_REPLY));
    s->ignore_eos = test_random_below(random, 3);
    s->cache_prompt = test_random_below(random, 6);
    s->prompt_logprobs = !test_random_below(random, 10);
    s->stops = stops;
    s->stop_count = test_random_below(random, 3) ? 0 : COUNT_OF(stops);
    s->sampling.seed = test_random_below(random, 3);
    s->sampling.temperature = (float)test_random_below(random, 3) * 0.6f;
    s->sampling.top_k = test_random_below(random, 2) * 20;
    s->sampling.top_p = test_random_below(random, 2) ? 1 : 0.9f;
    s->sampling.bias = letters;
    s->sampling.bias_count = test_random_below(random, 2) * COUNT_OF(letters);
    if (test_random_below(random, 3)) return;
    s->sampling.repeat_penalty = 1.2f;
    s->sampling.repeat_last_n = 9;
    s->sampling.presence_penalty = s->sampling.frequency_penalty = 0.1f;
}

static void collect(draft_rig *rig, client *c, totals *t) {
    draft_rig_finish(rig, c->request, &got);
    c->request = NULL;
    t->cancelled += got.stats.finish == PL_FINISH_CANCELLED;
    if (got.stats.finish == PL_FINISH_CANCELLED) return;
    assert_is_plain_reply(&c->spec);
    t->drafted += got.stats.spec_drafted;
    t->accepted += got.stats.spec_accepted;
    t->stopped += got.stats.finish == PL_FINISH_STOP;
    t->cached_tokens += got.stats.cached_tokens;
    if (got.stats.finish == PL_FINISH_LENGTH) t->rejected_at_length += got.stats.spec_drafted - got.stats.spec_accepted;
}

static void run_world(draft_rig_options options, uint64_t random, totals *t) {
    options.engine = (rig_options){.pages = random % 2 ? 8 : 60, .max_running = 5, .ubatch_size = 24};
    draft_rig *rig = draft_rig_create(options);
    client clients[CLIENTS] = {0};
    for (uint32_t submitted = 0, live = 0; submitted < REQUESTS_A_WORLD || live; draft_rig_step(rig)) {
        for (client *c = clients; c < clients + CLIENTS; c++) {
            if (c->request && c->request->finished_us) {
                collect(rig, c, t);
                live--;
            } else if (c->request && !test_random_below(&random, 400)) {
                atomic_store(&c->request->cancelled, true);
            } else if (!c->request && submitted < REQUESTS_A_WORLD && !test_random_below(&random, 8)) {
                invent_request(c, &random);
                c->request = draft_rig_submit(rig, &c->spec);
                /* Some share a group, and some sit steps out as they would under a costly grammar. */
                c->request->sequence.group = submitted % 3;
                c->request->sequence.host_work = submitted % 4 ? 0 : SCHED_HOST_WORK;
                submitted++;
                live++;
            }
        }
    }
    t->preemptions += sched_get_load(rig->stepper.scheduler).preemptions;
    draft_rig_destroy(rig);
}

/* Every depth, in a roomy pool and a tight one. The traffic must really reach each mechanism. */
static totals run_worlds(draft_rig_options options) {
    static const uint32_t depths[] = {0, 1, 5, PL_DRAFT_MAX_DEPTH};
    static uint64_t seed;
    totals t = {0};
    for (size_t i = 0; i < 2 * COUNT_OF(depths); i++) {
        options.depth = depths[i / 2];
        options.engine.groups = i % 3 == 1 ? (hash_groups){40, 200, 24} : (hash_groups){0};
        run_world(options, seed++, &t);
    }
    assert_true(t.drafted > 100 && t.stopped > 5 && t.cached_tokens > 500);
    preemptions += t.preemptions;
    return t;
}

static void a_drafter_that_is_always_right_is_always_accepted(void **state) {
    (void)state;
    test_drafter d = {.accuracy = 1, .confidence = 0.9f};
    totals t = run_worlds((draft_rig_options){.own = {&d}});
    assert_true(t.accepted > 2000 && t.rejected_at_length == 0);
    assert_true(d.candidates > 2000 && d.checkpoint_tokens > 1000 && d.finishes > 100);
    test_drafter minimal = {.accuracy = 1, .confidence = 0.9f, .minimal = true};
    t = run_worlds((draft_rig_options){.own = {&minimal}});
    assert_true(t.accepted > 2000 && t.rejected_at_length == 0);
}

/* So it shares the noise and the penalties, and its pages survive rollbacks, checkpoints and preemptions. */
static void a_draft_model_equal_to_the_target_is_always_accepted(void **state) {
    (void)state;
    totals t = run_worlds((draft_rig_options){.twin = true});
    assert_true(t.accepted > 2000 && t.rejected_at_length == 0);
}

static void a_drafter_that_is_always_wrong_is_never_accepted(void **state) {
    (void)state;
    assert_int_equal(run_worlds((draft_rig_options){.own = {&(test_drafter){.confidence = 1}}}).accepted, 0);
}

static void hostile_drafters_change_nothing(void **state) {
    (void)state;
    for (drafter_vice vice = VICE_RAGGED; vice < VICES; vice++) {
        test_drafter d = {.vice = vice, .accuracy = 0.8f, .confidence = 0.8f, .random = vice};
        assert_true(run_worlds((draft_rig_options){.own = {&d}}).accepted > 100);
    }
}

static void drafters_combine(void **state) {
    (void)state;
    assert_true(run_worlds((draft_rig_options){.lookup = true}).accepted > 100);
    for (drafter_vice vice = VICE_RAGGED; vice < VICES; vice += 2) {
        test_drafter first = {"first", vice, 0.9f, .confidence = 0.9f},
                     second = {"second", VICE_RAGGED, 0.7f, .minimal = true};
        run_worlds((draft_rig_options){.lookup = true, .own = {&first, &second}, .twin = vice == VICE_RAGGED});
        assert_true(second.joins > 8 * REQUESTS_A_WORLD); /* it cannot consume, so it falls behind and joins again */
    }
}

static void the_traffic_preempted_requests(void **state) {
    (void)state;
    assert_in_range(preemptions, 30, UINT32_MAX);
}

/* ---- Particular cases ---- */

static const pl_token PROMPT[] = {'H', 'i'};

static void a_stop_an_end_token_or_the_limit_cuts_an_accepted_run(void **state) {
    (void)state;
    static const pl_token script[] = {'a', 'b', 'c', 'd', 'e', '$', 'f', 'g', 'h', 'i', 'j', 'k'};
    static const pl_token whole[] = {'H', 'i', 'a', 'b', 'c', 'd', 'e', '$', 'f', 'g'};
    static const struct {
        uint32_t stop_count, max_tokens, generated;
        const char *text;
    } cases[] = {{1, 12, 4, "ab"}, {0, 12, 6, "abcde"}, {0, 5, 5, "abcde"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        draft_rig *rig = draft_rig_create((draft_rig_options){.twin = true, .depth = 10});
        for (hash_model **m = (hash_model *[]){rig->parts->model, rig->twin, NULL}; *m; m++) {
            (*m)->script = script;
            (*m)->script_start = COUNT_OF(PROMPT);
            (*m)->script_length = COUNT_OF(script);
        }
        request_spec spec = rig_spec(PROMPT, COUNT_OF(PROMPT), cases[i].max_tokens);
        spec.ignore_eos = false;
        spec.stops = &(pl_string){"cd", 2};
        spec.stop_count = cases[i].stop_count;
        engine_request *r = draft_rig_submit(rig, &spec);
        kv_salt salt = r->sequence.kv.salt;
        draft_rig_finish(rig, r, &got);
        assert_string_equal(got.output.text, cases[i].text);
        assert_true(got.output.count == cases[i].generated && got.stats.spec->rounds == 1);
        assert_int_equal(kv_find_path(rig->stepper.cache, &salt, whole, COUNT_OF(whole), NULL),
                         2 + cases[i].generated - 1);
        draft_rig_destroy(rig);
    }
}

static void a_proposal_that_breaks_the_pass_does_not_fail_the_request(void **state) {
    (void)state;
    for (int fails = 0; fails < 2; fails++) {
        test_drafter d = {.accuracy = 0.7f, .wrong_token = TINY_END}; /* which is banned, so never sampled */
        draft_rig *rig = draft_rig_create((draft_rig_options){.own = {&d}, .depth = 3});
        *(fails ? &rig->parts->model->failing_token : &rig->parts->model->nan_token) = TINY_END;
        request_spec spec = rig_spec(PROMPT, COUNT_OF(PROMPT), 60);
        run_and_compare(rig, &spec);
        assert_true(got.stats.spec_accepted > 0);
        assert_true(fails ? rig->stepper.steps > got.stats.spec->target_calls : got.stats.spec->rejected > 0);
        draft_rig_destroy(rig);
    }
}

static void a_pass_that_fails_in_a_round_leaves_the_drafters_usable(void **state) {
    (void)state;
    request_spec spec = rig_spec(PROMPT, COUNT_OF(PROMPT), 20);
    draft_rig_run(plain, &spec, &wanted);
    draft_rig *rig = draft_rig_create((draft_rig_options){.own = {&(test_drafter){0}}, .twin = true, .depth = 3});
    rig->parts->model->failing_token = wanted.output.tokens[0];
    engine_request *other = draft_rig_submit(rig, &spec);
    draft_rig_run(rig, &spec, &got);
    assert_int_equal(got.stats.finish, PL_FINISH_ERROR);
    draft_rig_finish(rig, other, &got);
    rig->parts->model->failing_token = -1;
    run_and_compare(rig, &spec);
    assert_true(got.stats.spec_drafted > 0);
    draft_rig_destroy(rig);
}

/* The rows that the draft model computes for a prompt of 100 tokens that shares so many with the first. */
static uint64_t draft_prompt_rows(draft_rig *rig, uint32_t shared, uint32_t branch, const char *salt) {
    pl_token prompt[100];
    rig_prompt(prompt, COUNT_OF(prompt), shared, branch);
    request_spec spec = rig_spec(prompt, COUNT_OF(prompt), 9);
    spec.cache_salt = (pl_string){salt, strlen(salt)};
    uint64_t before = rig->twin->rows_computed;
    engine_request *r = draft_rig_submit(rig, &spec);
    while (r->sequence.known == COUNT_OF(prompt)) draft_rig_step(rig);
    assert_int_equal(rig->twin->rows_computed, before); /* nothing delays the first token */
    draft_rig_step(rig);
    uint64_t rows = rig->twin->rows_computed - before - 3; /* less those of the draft itself */
    draft_rig_finish(rig, r, &got);
    assert_true(got.stats.spec->accepted == 6 && got.stats.spec->rejected == 0);
    return rows;
}

static void a_cache_hit_spares_the_draft_models_prompt_pass(void **state) {
    (void)state;
    draft_rig *rig = draft_rig_create((draft_rig_options){.twin = true, .depth = 3});
    assert_int_equal(draft_prompt_rows(rig, 100, 0, ""), 100);
    assert_int_equal(draft_prompt_rows(rig, 100, 0, ""), 4); /* only whole pages count */
    assert_int_equal(draft_prompt_rows(rig, 45, 1, ""), 68);
    assert_int_equal(draft_prompt_rows(rig, 64, 2, ""), 36);
    assert_int_equal(draft_prompt_rows(rig, 100, 0, "another tenant"), 100);
    draft_rig_destroy(rig);
}

static void without_its_checkpoints_the_draft_model_catches_up(void **state) {
    (void)state;
    draft_rig *rig = draft_rig_create((draft_rig_options){.engine.pages = 4, .twin = true, .depth = 3});
    assert_int_equal(draft_prompt_rows(rig, 100, 0, ""), 100);
    assert_int_equal(kv_get_usage(rig->stepper.cache).checkpoints, 0); /* the request needed the whole pool */
    assert_int_equal(draft_prompt_rows(rig, 100, 0, ""), 100);
    assert_int_equal(got.stats.cached_tokens, 99);
    draft_rig_destroy(rig);
}

/* The hash model never repeats itself, so only a remembered reply lets lookup guess much of one. */
static bool lookup_knows_the_reply(draft_rig *rig, const char *salt, bool cache_prompt) {
    request_spec spec = rig_spec(PROMPT, COUNT_OF(PROMPT), 60);
    spec.cache_salt = (pl_string){salt, strlen(salt)};
    spec.cache_prompt = cache_prompt;
    run_and_compare(rig, &spec);
    assert_true(got.stats.spec_accepted < 10 || got.stats.spec_accepted > 40);
    return got.stats.spec_accepted > 40;
}

static void lookup_remembers_a_reply_only_for_its_salt_and_with_cache_prompt(void **state) {
    (void)state;
    draft_rig *rig = draft_rig_create((draft_rig_options){.lookup = true, .depth = 8});
    assert_false(lookup_knows_the_reply(rig, "a", false));
    assert_false(lookup_knows_the_reply(rig, "a", true));
    assert_true(lookup_knows_the_reply(rig, "a", true));
    assert_false(lookup_knows_the_reply(rig, "a", false));
    assert_false(lookup_knows_the_reply(rig, "b", true));
    assert_false(lookup_knows_the_reply(rig, "", true));
    draft_rig_destroy(rig);
}

static int set_up(void **state) {
    (void)state;
    plain = draft_rig_create((draft_rig_options){.engine.pages = 20});
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    draft_rig_destroy(plain);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drafter_that_is_always_right_is_always_accepted),
        cmocka_unit_test(a_draft_model_equal_to_the_target_is_always_accepted),
        cmocka_unit_test(a_drafter_that_is_always_wrong_is_never_accepted),
        cmocka_unit_test(hostile_drafters_change_nothing),
        cmocka_unit_test(drafters_combine),
        cmocka_unit_test(the_traffic_preempted_requests),
        cmocka_unit_test(a_stop_an_end_token_or_the_limit_cuts_an_accepted_run),
        cmocka_unit_test(a_proposal_that_breaks_the_pass_does_not_fail_the_request),
        cmocka_unit_test(a_pass_that_fails_in_a_round_leaves_the_drafters_usable),
        cmocka_unit_test(a_cache_hit_spares_the_draft_models_prompt_pass),
        cmocka_unit_test(without_its_checkpoints_the_draft_model_catches_up),
        cmocka_unit_test(lookup_remembers_a_reply_only_for_its_salt_and_with_cache_prompt),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
