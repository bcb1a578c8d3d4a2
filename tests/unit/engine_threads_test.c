/* Several threads submit, read, cancel and release at once in a small pool. Run it under ThreadSanitizer too. */
#include <string.h>

#include "draft/lookup/lookup.h"
#include "support/engine_rig.h"
#include "support/test.h"

enum { CLIENTS = 6, ROUNDS = 60, JOBS = 12, LONGEST_PROMPT = 120 };

static pl_token prompts[JOBS][LONGEST_PROMPT];
static request_spec specs[JOBS];
static reply expected[JOBS];

typedef struct {
    engine_core *engine;
    uint64_t random;
    pthread_t thread;
    engine_request *victim;
    reply got;
    uint32_t whole, cancelled, refused, wrong;
} client;

static void *cancel_victim(void *argument) {
    client *c = argument;
    engine_cancel(c->engine, c->victim);
    return NULL;
}

/* A cancelled reply must be the start of the whole one. */
static void read_and_check(client *c, engine_request *r, const reply *whole) {
    memset(&c->got, 0, sizeof c->got);
    while (!c->got.done) reply_add(&c->got, request_next(r, (int)test_random_below(&c->random, 3) - 1));
    const reply_part *got = &c->got.output;
    bool cancelled = c->got.stats.finish == PL_FINISH_CANCELLED;
    bool right = cancelled
                     ? memcmp(got->tokens, whole->output.tokens, got->count * sizeof *got->tokens) == 0
                     : reply_parts_equal(got, &whole->output) && reply_parts_equal(&c->got.prompt, &whole->prompt);
    c->wrong += !right || !reply_phases_tile(&c->got) || request_next(r, 0);
    *(cancelled ? &c->cancelled : &c->whole) += 1;
}

static engine_request *submit(client *c, const request_spec *spec) {
    engine_request *r = NULL;
    pl_status status = engine_submit(c->engine, spec, &r, NULL);
    c->refused += status == PL_ERR_BUSY;
    c->wrong += status != PL_OK && status != PL_ERR_BUSY;
    return r;
}

static void act(client *c, engine_request *r, request_spec *spec, const reply *whole) {
    pthread_t canceller;
    switch (test_random_below(&c->random, 5)) {
    case 0: /* leaves in mid-reply */
        request_next(r, -1);
        break;
    case 1:
        c->victim = r;
        if (pthread_create(&canceller, NULL, cancel_victim, c)) break;
        read_and_check(c, r, whole);
        pthread_join(canceller, NULL);
        break;
    case 2: /* a sibling outlives the request that it came from */
        spec->sibling = r;
        engine_request *sibling = submit(c, spec);
        if (!sibling) break;
        engine_release(c->engine, r);
        r = sibling;
        read_and_check(c, r, whole);
        break;
    default:
        read_and_check(c, r, whole);
    }
    engine_release(c->engine, r);
}

static void *client_main(void *argument) {
    client *c = argument;
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t job = test_random_below(&c->random, JOBS);
        request_spec spec = specs[job];
        spec.cache_prompt = test_random_below(&c->random, 4);
        spec.cache_salt = (pl_string){"ab", test_random_below(&c->random, 3)};
        engine_request *r = submit(c, &spec);
        if (r) act(c, r, &spec, &expected[job]);
        c->wrong += engine_get_load(c->engine).running > 4;
    }
    return NULL;
}

static void run_clients(speculation_config speculation) {
    engine_rig *rig = rig_create((rig_options){.pages = 9,
                                               .max_running = 4,
                                               .max_waiting = 7,
                                               .threads = 2,
                                               .proposal_rows = speculation.drafter_count ? SPECULATOR_ROWS : 0,
                                               .speculation = speculation});
    for (uint32_t i = 0; i < JOBS; i++) {
        rig_prompt(prompts[i], LONGEST_PROMPT, 7 * i, i);
        specs[i] = rig_spec(prompts[i], 1 + 10 * i, 130 - 11 * i);
        specs[i].sampling.temperature = (float)(i % 2);
        specs[i].prompt_logprobs = i % 5 == 4;
        rig_run(rig, &specs[i], &expected[i]);
    }
    static client clients[CLIENTS];
    memset(clients, 0, sizeof clients);
    for (uint32_t i = 0; i < CLIENTS; i++) {
        clients[i].engine = rig->engine;
        clients[i].random = i;
        assert_int_equal(pthread_create(&clients[i].thread, NULL, client_main, &clients[i]), 0);
    }
    uint32_t whole = 0, cancelled = 0, refused = 0, wrong = 0;
    for (client *c = clients; c < clients + CLIENTS; c++) {
        pthread_join(c->thread, NULL);
        whole += c->whole;
        cancelled += c->cancelled;
        refused += c->refused;
        wrong += c->wrong;
    }
    rig_run(rig, &specs[0], &clients[0].got);
    pl_engine_load load = engine_get_load(rig->engine);
    print_message("%u whole, %u cancelled, %u refused, %lu preemptions\n", whole, cancelled, refused, load.preemptions);
    assert_int_equal(wrong, 0);
    assert_true(whole > ROUNDS / 2);
    assert_int_equal(load.running + load.waiting + load.kv_tokens_live, 0);
    rig_destroy(rig);
}

static void concurrent_clients_get_the_replies_that_they_get_alone(void **state) {
    (void)state;
    run_clients((speculation_config){0});
}

static void so_they_do_with_a_drafter(void **state) {
    (void)state;
    pl_drafter lookup;
    pl_error error;
    assert_ok(lookup_drafter_create(&lookup, &error), &error);
    run_clients((speculation_config){&lookup, 1, .depth = 4});
    lookup_drafter_destroy(&lookup);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(concurrent_clients_get_the_replies_that_they_get_alone),
                                       cmocka_unit_test(so_they_do_with_a_drafter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
