/* Grammars, fill and prediction in the engine's step, over the hash-state model. None may change an answer. */
#include "base/mem.h"
#include "support/draft_rig.h"
#include "support/test.h"

#define LONG_KEY "a key that is so long that its tokens do not fit beside the decode rows of a single step"

static const char *const SCHEMAS[] = {
    "{\"properties\": {\"name\": {\"maxLength\": 5, \"type\": \"string\"}, \"day\": {\"enum\": [\"on Friday\", \"on "
    "Saturday\"]}, \"ok\": {\"type\": \"boolean\"}}, \"required\": [\"name\", \"day\"], \"type\": \"object\"}",
    "{\"type\": \"array\", \"minItems\": 6, \"items\": {\"type\": \"object\", \"required\": [\"id\", \"kind\"], "
    "\"properties\": {\"id\": {\"type\": \"integer\", \"minimum\": 0, \"maximum\": 99}, \"kind\": {\"const\": "
    "\"é\"}}}}",
    "{\"type\": \"object\", \"properties\": {\"" LONG_KEY "\": {\"type\": \"string\", \"format\": \"date\"}}, "
    "\"required\": [\"" LONG_KEY "\"]}",
    "{\"type\": \"string\", \"minLength\": 30, \"maxLength\": 40}",
    "{\"const\": \"known\"}",
    "{\"type\": \"array\", \"uniqueItems\": true, \"minItems\": 3, \"items\": {\"enum\": [\"on Friday\", \"on "
    "Saturday\", 1, null]}}",
};

enum { THINKING = COUNT_OF(SCHEMAS), GRAMMARS, BUDGET = 9, PROMPT = 40 };

typedef struct {
    draft_rig *plain; /* no fill, no drafter, and one request at a time */
    grammar_vocab *vocab;
    grammar *grammars[GRAMMARS];
} fixture;

static grammar_part json_part(grammar_builder *b, const char *text) {
    json_t *schema = json_loads(text, 0, NULL);
    assert_non_null(schema);
    grammar_part made = grammar_json(b, &(grammar_schema){schema, .path = "schema"});
    json_decref(schema);
    return made;
}

static int set_up(void **state) {
    fixture *f = *state = mem_zalloc(1, sizeof *f);
    f->plain = draft_rig_create((draft_rig_options){0});
    const engine_config *config = &f->plain->stepper.config;
    pl_error error;
    assert_ok(grammar_vocab_create(config->tokenizer, TINY_VOCAB, config->end_tokens, config->end_token_count,
                                   &f->vocab, &error),
              &error);
    for (size_t i = 0; i < GRAMMARS; i++) {
        grammar_builder *b = grammar_builder_create(f->vocab);
        grammar_part root = json_part(b, SCHEMAS[i % THINKING]);
        if (i == THINKING)
            root = GRAMMAR_SEQUENCE(b, grammar_literal(b, "<think>"),
                                    grammar_thought(b, "</think>", BUDGET, "\n</think>"), root);
        assert_ok(grammar_compile(b, root, &f->grammars[i], &error), &error);
        grammar_builder_destroy(b);
    }
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    for (size_t i = 0; i < GRAMMARS; i++) grammar_release(f->grammars[i]);
    grammar_vocab_destroy(f->vocab);
    draft_rig_destroy(f->plain);
    mem_free(f);
    return 0;
}

static request_spec constrained(grammar *g, bool logprobs) {
    static pl_token prompt[PROMPT];
    rig_prompt(prompt, PROMPT, PROMPT, 0);
    request_spec spec = rig_spec(prompt, PROMPT, 300);
    spec.ignore_eos = !g;
    spec.grammar = g;
    spec.logprobs = logprobs;
    spec.top_logprobs *= logprobs;
    return spec;
}

/* ---- Random traffic ---- */

enum { CLIENTS = 6, LONGEST_OUTPUT = 160 };

typedef struct {
    engine_request *request;
    pl_token prompt[100], prediction[LONGEST_OUTPUT];
    reply expected;
} client;

typedef struct {
    uint64_t strict, echo, rejected, accepted, preemptions, stopped, cut;
} totals;

static void submit(fixture *f, draft_rig *rig, client *c, uint64_t *random) {
    static const pl_string stops[] = {{"kin", 3}, {"so long", 7}, {"\"day", 4}};
    uint32_t count = 1 + test_random_below(random, COUNT_OF(c->prompt)),
             choice = test_random_below(random, GRAMMARS + 1);
    rig_prompt(c->prompt, count, 50, test_random_below(random, 3));
    request_spec spec = constrained(choice < GRAMMARS ? f->grammars[choice] : NULL, test_random_below(random, 2));
    spec.prompt = c->prompt;
    spec.prompt_count = count;
    spec.max_tokens = test_random_below(random, 3) ? LONGEST_OUTPUT : 1 + test_random_below(random, 40);
    spec.sampling.temperature = (float)test_random_below(random, 2);
    spec.sampling.top_k = 5 * test_random_below(random, 2);
    spec.sampling.presence_penalty = (float)test_random_below(random, 2);
    spec.sampling.seed = test_random_below(random, 4);
    spec.stops = stops;
    spec.stop_count = test_random_below(random, 3) ? 0 : COUNT_OF(stops);
    draft_rig_run(f->plain, &spec, &c->expected);
    assert_int_not_equal(c->expected.stats.finish, PL_FINISH_ERROR);

    /* The true output, with some tokens changed and some left out. */
    spec.prediction = c->prediction;
    for (uint32_t i = 0, length = test_random_below(random, 2) * c->expected.output.count; i < length; i++)
        if (test_random_below(random, 30))
            c->prediction[spec.prediction_count++] = test_random_below(random, 20) ? c->expected.output.tokens[i] : 'x';
    c->request = draft_rig_submit(rig, &spec);
}

static void collect(draft_rig *rig, client *c, totals *t) {
    static reply got;
    draft_rig_finish(rig, c->request, &got);
    c->request = NULL;
    assert_true(reply_parts_equal(&got.output, &c->expected.output));
    assert_true(got.stats.finish == c->expected.stats.finish && got.stop_index == c->expected.stop_index);
    t->accepted += got.stats.spec_accepted;
    t->stopped += got.stop_index >= 0;
    t->cut += got.stats.finish == PL_FINISH_LENGTH;
    if (!got.stats.fill) return;
    t->strict += got.stats.fill->strict;
    t->echo += got.stats.fill->echo;
    t->rejected += got.stats.fill->verify_rejected;
}

static totals run_traffic(fixture *f, draft_rig_options options, uint64_t random) {
    draft_rig *rig = draft_rig_create(options);
    client *clients = test_calloc(CLIENTS, sizeof *clients);
    totals t = {0};
    for (uint32_t submitted = 0, live = 0; submitted < 60 || live;) {
        client *c = &clients[test_random_below(&random, CLIENTS)];
        if (!c->request && submitted < 60) {
            submit(f, rig, c, &random);
            submitted++;
            live++;
        } else if (c->request && c->request->finished_us) {
            collect(rig, c, &t);
            live--;
        }
        draft_rig_step(rig);
    }
    t.preemptions = sched_get_load(rig->stepper.scheduler).preemptions;
    test_free(clients);
    draft_rig_destroy(rig);
    return t;
}

static void nothing_changes_a_constrained_answer(void **state) {
    enum { ALONE, LOOKUP, TWIN, TAPPED, MINIMAL, ALL, KINDS };
    for (uint32_t world = 0; world < 4 * KINDS; world++) {
        uint32_t kind = world / 4;
        bool fill = world % 4, crowded = world % 2 == 0;
        test_drafter own = {
            "own", world % 4 == 3 ? VICE_FAILS : VICE_RAGGED, 0.9f, 0.9f, '"', .minimal = kind == MINIMAL};
        draft_rig_options options = {.engine = {.pages = crowded ? 9 : 200, .ubatch_size = crowded ? 19 : 64},
                                     .lookup = kind == LOOKUP || kind == ALL,
                                     .twin = kind == TWIN || kind == ALL,
                                     .own = {kind >= TAPPED ? &own : NULL},
                                     .depth = world % 4 == 2 ? 20 : 0,
                                     .fill = fill};
        if (world % 3 == 1) options.engine.groups = (hash_groups){40, options.engine.pages, 12};
        totals t = run_traffic(*state, options, world);
        /* The traffic must really reach each mechanism. */
        assert_true(fill ? t.strict > 500 && t.echo > 100 && t.rejected > 10 : !t.strict && !t.echo);
        assert_true(t.stopped && t.cut && (t.preemptions || !crowded));
        assert_true(kind == ALONE ? !t.accepted : t.accepted || kind == LOOKUP || own.vice == VICE_FAILS);
    }
}

/* ---- One request ---- */

static uint64_t run_counting_passes(draft_rig *rig, const request_spec *spec, reply *out) {
    uint64_t before = rig->stepper.steps;
    draft_rig_run(rig, spec, out);
    return rig->stepper.steps - before;
}

static void forced_tokens_take_no_pass_of_their_own(void **state) {
    fixture *f = *state;
    static reply got;
    draft_rig *rig = draft_rig_create((draft_rig_options){.fill = true});
    request_spec spec = constrained(f->grammars[4], false);
    assert_int_equal(run_counting_passes(f->plain, &spec, &got), 8);
    assert_null(got.stats.fill);
    assert_int_equal(run_counting_passes(rig, &spec, &got), 1);
    assert_string_equal(got.output.text, "\"known\"");
    assert_true(got.stats.fill->strict == 8 && got.stats.fill->events == 1 && !got.stats.fill->decode_steps);
    assert_true(got.stats.finish == PL_FINISH_STOP && got.output.tokens[7] == TINY_END && !got.stats.spec);

    spec = constrained(f->grammars[4], true);
    spec.ignore_eos = true; /* nothing else may follow */
    assert_int_equal(run_counting_passes(rig, &spec, &got), 2);
    assert_int_equal(got.stats.fill->strict, 8);

    spec = constrained(f->grammars[1], false);
    uint64_t passes = run_counting_passes(rig, &spec, &got);
    assert_int_equal(passes, 1 + got.stats.fill->decode_steps);
    assert_true(got.stats.fill->strict > 0);
    draft_rig_destroy(rig);
}

/* A twin that missed a filled token would guess wrongly from then on, and no grammar is needed to set it right. */
static void a_drafter_sees_filled_tokens(void **state) {
    fixture *f = *state;
    static reply got;
    grammar_builder *b = grammar_builder_create(f->vocab);
    grammar_part root = GRAMMAR_SEQUENCE(b, grammar_literal(b, "Filled in."), grammar_free_text(b, NULL, 0, true));
    request_spec spec = constrained(NULL, false);
    pl_error error;
    assert_ok(grammar_compile(b, root, &spec.grammar, &error), &error);
    grammar_builder_destroy(b);
    draft_rig *rig = draft_rig_create((draft_rig_options){.twin = true, .depth = 4, .fill = true});
    draft_rig_run(rig, &spec, &got);
    assert_true(got.stats.fill->strict == 10 && got.stats.spec_accepted > 200);
    assert_true(!got.stats.spec->rejected && got.stats.spec_passes + 1 >= got.stats.spec->rounds);
    draft_rig_destroy(rig);
    grammar_release(spec.grammar);
}

static void a_budget_closes_the_thought(void **state) {
    fixture *f = *state;
    static reply got;
    request_spec spec = constrained(f->grammars[THINKING], false);
    draft_rig_run(f->plain, &spec, &got);
    const pl_token *tokens = got.output.tokens;
    assert_true(tokens[0] == TINY_THINK && tokens[BUDGET] == '\n' && tokens[BUDGET + 1] == TINY_END_THINK);
    assert_true(tokens[BUDGET + 2] == '{' && got.stats.finish == PL_FINISH_STOP);

    spec.sampling.bias = &(pl_logit_bias){TINY_END_THINK, 100};
    spec.sampling.bias_count = 1;
    draft_rig_run(f->plain, &spec, &got);
    assert_true(tokens[1] == TINY_END_THINK && tokens[2] == '{');
}

static void a_prediction_is_picked_up_again(void **state) {
    fixture *f = *state;
    static reply expected, got;
    draft_rig *rig = draft_rig_create((draft_rig_options){.fill = true});
    request_spec spec = constrained(NULL, true);
    draft_rig_run(f->plain, &spec, &expected);

    /* It lacks 20 tokens, has 30 that are not in the output, and has one wrong. */
    pl_token prediction[310];
    for (uint32_t i = 0; i < COUNT_OF(prediction); i++)
        prediction[i] = i >= 150 && i < 180 ? 'x' : expected.output.tokens[i < 70 ? i : i < 150 ? i + 20 : i - 10];
    prediction[250] ^= 1;
    spec.prediction = prediction;
    spec.prediction_count = COUNT_OF(prediction);
    uint64_t passes = run_counting_passes(rig, &spec, &got);
    assert_true(reply_parts_equal(&got.output, &expected.output));
    assert_true(passes < 55 && got.stats.fill->echo == 300 - passes && got.stats.fill->verify_rejected);

    /* A useless one is soon left alone. */
    for (uint32_t i = 0; i < COUNT_OF(prediction); i++) prediction[i] = (pl_token)(i * 37 % 256);
    draft_rig_run(rig, &spec, &got);
    assert_true(reply_parts_equal(&got.output, &expected.output) && got.stats.fill->verify_rejected < 40);
    draft_rig_destroy(rig);
}

static void free_text_is_unconstrained_until_its_trigger(void **state) {
    fixture *f = *state;
    static reply expected, got;
    request_spec spec = constrained(NULL, true);
    spec.sampling.temperature = 1;
    draft_rig_run(f->plain, &spec, &expected);
    size_t at = 100;
    while (expected.output.tokens[at] < 'a' || expected.output.tokens[at] > 'z' ||
           expected.output.tokens[at + 1] < 'A' || expected.output.tokens[at + 1] > 'z')
        at++;

    grammar_builder *b = grammar_builder_create(f->vocab);
    char trigger[] = {(char)expected.output.tokens[at], (char)expected.output.tokens[at + 1], 0};
    grammar_trigger triggers[] = {{trigger, .then = grammar_literal(b, "<|turn|>!")}};
    pl_error error;
    assert_ok(grammar_compile(b, grammar_free_text(b, triggers, 1, true), &spec.grammar, &error), &error);
    grammar_builder_destroy(b);
    draft_rig_run(f->plain, &spec, &got);
    assert_int_equal(got.output.count, at + 5);
    assert_memory_equal(got.output.tokens, expected.output.tokens, (at + 2) * sizeof(pl_token));
    assert_memory_equal(got.output.tokens + at + 2, ((pl_token[]){TINY_TURN, '!', TINY_END}), 3 * sizeof(pl_token));
    grammar_release(spec.grammar);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(nothing_changes_a_constrained_answer), TEST(forced_tokens_take_no_pass_of_their_own),
        TEST(a_drafter_sees_filled_tokens),         TEST(a_budget_closes_the_thought),
        TEST(a_prediction_is_picked_up_again),      TEST(free_text_is_unconstrained_until_its_trigger),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
