#include "support/test.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "bench/completion.h"
#include "bench/data.h"
#include "bench/plan.h"
#include "bench/recipes.h"
#include "bench/stats.h"

/* ---- Statistics ---- */

enum { MAX_SAMPLES = 64 };

static series one_a_round(sample *room, const double *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) room[i] = (sample){.round = i, .value = values[i]};
    return (series){.items = room, .count = count};
}

static void the_interval_is_students_on_paired_log_ratios(void **state) {
    (void)state;
    sample a[3], b[3];
    series base = one_a_round(a, (double[]){100, 200, 50}, 3), candidate = one_a_round(b, (double[]){120, 260, 70}, 3);
    comparison c = stats_compare(&base, &candidate);
    /* The logarithms of 1.2, 1.3 and 1.4 have mean 0.2604 and standard error 0.0445, and t is 4.303. */
    assert_float_equal(c.low, 1.0713, 1e-3);
    assert_float_equal(c.high, 1.5713, 1e-3);
    assert_float_equal(c.ratio, 1.2, 1e-6);
    candidate.count = 1;
    c = stats_compare(&base, &candidate);
    assert_false(stats_beyond_noise(&c));
}

static double normal(uint64_t *seed) {
    double sum = 0;
    for (int i = 0; i < 12; i++) sum += test_random_float(seed) / 2;
    return sum;
}

typedef struct {
    uint32_t rounds, reps;
    double gain, process_scatter, rep_scatter;
} machine;

/* The share of runs in which the change is called real, on a machine that drifts by 20% from round to round. */
static double share_called_real(machine m) {
    enum { RUNS = 4000 };
    uint64_t seed = 7;
    int called = 0;
    for (int run = 0; run < RUNS; run++) {
        sample room[2][MAX_SAMPLES];
        series sides[2] = {{.items = room[0]}, {.items = room[1]}};
        for (uint32_t round = 0; round < m.rounds; round++) {
            double drift = 0.2 * normal(&seed);
            for (int side = 0; side < 2; side++) {
                double level = drift + m.process_scatter * normal(&seed) + side * log(1 + m.gain);
                for (uint32_t rep = 0; rep < m.reps; rep++)
                    room[side][sides[side].count++] = (sample){round, exp(level + m.rep_scatter * normal(&seed)), 0};
            }
        }
        comparison c = stats_compare(&sides[0], &sides[1]);
        assert_true(c.low <= c.ratio && c.ratio <= c.high);
        called += stats_beyond_noise(&c);
    }
    return (double)called / RUNS;
}

static void equals_are_seldom_told_apart_and_real_gains_are_found(void **state) {
    (void)state;
    /* Steady repetitions in lucky and unlucky processes: pooling the repetitions would call most of these real. */
    assert_true(share_called_real((machine){2, 20, 0, 0.1, 0.002}) < 0.06);
    assert_true(share_called_real((machine){12, 3, 0, 0.1, 0.002}) < 0.06);
    assert_true(share_called_real((machine){2, 3, 0, 0.02, 0.05}) < 0.01);
    assert_true(share_called_real((machine){3, 3, 0.3, 0.02, 0.03}) > 0.9);
}

/* ---- Streams ---- */

/* Five tokens 10 ms apart, but for `pause_ms` more after the first. */
static http_call stream_from(token_arrival room[5], int64_t first_ms, int64_t pause_ms) {
    for (int i = 0; i < 5; i++) room[i] = (token_arrival){(first_ms + 10 * i + (i ? pause_ms : 0)) * 1000, 1};
    return (http_call){.arrivals = room, .arrival_count = 5, .done_us = room[4].at_us};
}

static void the_total_rate_leaves_out_prompts_but_not_queueing(void **state) {
    (void)state;
    token_arrival a[5], b[5];
    const completion_timings timings[2] = {{.tokens = 5, .decode_ms = 40}, {.tokens = 5, .decode_ms = 40}};
    stream_figures f;
    /* The first stream stalls for the second's prompt; then they decode in step. */
    assert_true(
        completion_stream_figures((http_call[]){stream_from(a, 100, 90), stream_from(b, 200, 0)}, 2, timings, &f));
    assert_true(f.overlapped);
    assert_float_equal(f.rate, 175, 1e-3); /* 7 tokens in 40 ms */
    assert_float_equal(f.first_ms[0], 150, 1e-3);
    assert_float_equal(f.first_ms[1], 195, 1e-3);
    assert_float_equal(f.between_ms[0], 10, 1e-3);
    assert_float_equal(f.between_ms[1], 68.5, 1e-3);

    assert_true(
        completion_stream_figures((http_call[]){stream_from(a, 100, 0), stream_from(b, 220, 0)}, 2, timings, &f));
    assert_false(f.overlapped);
    assert_float_equal(f.rate, 50, 1e-3); /* 8 tokens in 160 ms */

    /* Bytes that never form a character are sent only at the end. */
    assert_true(completion_stream_figures(&(http_call){.done_us = 50000}, 1, timings, &f));
    assert_float_equal(f.rate, 100, 1e-3);
}

/* ---- Files ---- */

static void a_bad_prompt_is_named_by_its_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"prompt\": \"a\"}\n\n{\"promt\": \"b\"}", "line 3: expected an object with one of"},
        {"[\n{\"prompt\": \"a\"}\n]", "line 1: expected one whole JSON object a line"},
        {"{\"prompt\": \"a\", \"turns\": [\"b\"]}", "one of"},
        {"{\"prompt\": 3}", "\"prompt\" must be a string"},
        {"{\"messages\": [{\"role\": \"user\"}]}", "message 1 needs"},
        {"{\"prompt\": \"a\", \"name\": \"x\\ny\"}", "no control characters"},
        {" \n", "no prompts"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bench_plan plan = {0};
        pl_error error;
        assert_fails(plan_add_prompts(&plan, cases[i][0], strlen(cases[i][0]), &error), &error, PL_ERR_INVALID,
                     cases[i][1]);
        plan_free(&plan);
    }
}

/* Takes ' for ". */
static pl_status parse_recipes(const char *entries, json_t **recipes, pl_error *error) {
    buf text = {0};
    buf_printf(&text, "{'version': 1, 'recipes': [%s]}", entries);
    for (char *quote = text.data; (quote = strchr(quote, '\''));) *quote = '"';
    pl_status status = recipes_parse(text.data, text.length, recipes, error);
    buf_free(&text);
    return status;
}

#define NAMED "'id': 'r', 'why': 'w', "
#define EARNED NAMED "'args': ['-t', '2'], 'measured': 'm', "

static void a_recipe_matches_when_every_list_does(void **state) {
    (void)state;
    json_t *recipes;
    pl_error error;
    assert_ok(
        parse_recipes("{" EARNED "'match': {'isa': ['neon', 'avx2'], 'weight_type': ['Q4_K']}}", &recipes, &error),
        &error);
    const json_t *recipe = json_array_get(recipes, 0);
    assert_int_equal(recipe_mismatch(recipe, (&(recipe_facts){{"llama", "q4_k", "avx2", "cpu", "none"}})), FACT_COUNT);
    assert_int_equal(recipe_mismatch(recipe, (&(recipe_facts){{"llama", "q8_0", "avx2", "cpu", "none"}})),
                     FACT_WEIGHT_TYPE);
    assert_int_equal(recipe_mismatch(recipe, (&(recipe_facts){{"llama", "q4_k", "scalar", "cpu", "none"}})), FACT_ISA);
    assert_int_equal(recipe_mismatch(recipe, (&(recipe_facts){0})), FACT_WEIGHT_TYPE);
    json_decref(recipes);
    assert_ok(recipes_parse(bench_recipes_json, strlen(bench_recipes_json), &recipes, &error), &error);
    json_decref(recipes);
}

static void a_bad_recipe_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{" EARNED "'match': {}, 'note': 1}", "recipe 1 (r): unknown key \"note\""},
        {"{" EARNED "'match': {'arch': ['llama']}}", "unknown key \"arch\"; the keys are architecture"},
        {"{" EARNED "'match': {'isa': 'avx2'}}", "\"isa\" must be a list"},
        {"{" EARNED "'match': {'isa': []}}", "\"isa\" must be a list"},
        {"{" NAMED "'match': {}, 'args': ['-t', '2']}", "\"measured\" must give the measurement"},
        {"{" NAMED "'match': {}, 'args': ['-t', '2'], 'measured': ' '}", "\"measured\" must give the measurement"},
        {"{" NAMED "'match': {}, 'args': ['-t', 2], 'measured': 'm'}", "\"args\" must be a list"},
        {"{" EARNED "'match': {}}, {" EARNED "'match': {}}", "recipe 2 (r): an earlier recipe has the same id"},
        {"3", "must be an object"},
    };
    json_t *recipes;
    pl_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(parse_recipes(cases[i][0], &recipes, &error), &error, PL_ERR_INVALID, cases[i][1]);
    const char *later = "{\"version\": 2, \"rules\": []}";
    assert_fails(recipes_parse(later, strlen(later), &recipes, &error), &error, PL_ERR_UNSUPPORTED, "version 2");
    assert_fails(recipes_parse("[]", 2, &recipes, &error), &error, PL_ERR_INVALID, "expected {\"version\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_is_students_on_paired_log_ratios),
        cmocka_unit_test(equals_are_seldom_told_apart_and_real_gains_are_found),
        cmocka_unit_test(the_total_rate_leaves_out_prompts_but_not_queueing),
        cmocka_unit_test(a_bad_prompt_is_named_by_its_line),
        cmocka_unit_test(a_recipe_matches_when_every_list_does),
        cmocka_unit_test(a_bad_recipe_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
