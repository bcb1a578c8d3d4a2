#include "support/test.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "cli/model_flags.h"
#include "cli/sampling_flags.h"

typedef struct {
    model_flags model;
    sampling_flags sampling;
    flag_list operands;
    flag_result result;
    flag_group groups[4];
    flag_syntax syntax;
    pl_error error;
} parser;

static int set_up(void **state) {
    static parser p;
    p = (parser){
        .sampling = SAMPLING_FLAGS_INIT,
        .groups = {model_flag_group(&p.model), engine_flag_group(&p.model), sampling_flag_group(&p.sampling)},
        .syntax = {.usage = "example", .groups = p.groups, .operands = &p.operands},
    };
    *state = &p;
    return 0;
}

static int tear_down(void **state) {
    parser *p = *state;
    sampling_flags_free(&p->sampling);
    flag_list_free(&p->operands);
    buf_free(&p->result.ignored);
    return 0;
}

static pl_status parse_vector(parser *p, char *const *argv) {
    int argc = 0;
    while (argv[argc]) argc++;
    return flags_parse(&p->syntax, argc, argv, &p->result, &p->error);
}

#define parse(p, ...) assert_ok(parse_vector(p, (char *[]){__VA_ARGS__, NULL}), &(p)->error)

static void values_land_in_their_fields(void **state) {
    parser *p = *state;
    parse(p, "-hf", "a/b:Q8_0", "--threads=3", "-c", "4096", "-ctk", "q8_0", "--op-timing", "--temp", "0.5", "--seed",
          "18446744073709551615", "--presence-penalty", "-1", "-l", "7-inf", "-l=8+1.5", "--stop", "-x", "--stop=a=b");
    assert_string_equal(p->model.name, "a/b:Q8_0");
    assert_int_equal(p->model.engine.threads, 3);
    assert_int_equal(p->model.engine.context_size, 4096);
    assert_string_equal(p->model.engine.kv_type, "q8_0");
    assert_true(p->model.engine.op_timing);
    pl_request_options r = sampling_request(&p->sampling);
    assert_true(r.temperature == 0.5f && r.seed == UINT64_MAX && r.presence_penalty == -1);
    assert_true(r.top_p == PL_MODEL_DEFAULT);
    assert_true(r.logit_bias_count == 2 && r.logit_bias[0].token == 7 && r.logit_bias[0].bias == -INFINITY);
    assert_true(r.logit_bias[1].token == 8 && r.logit_bias[1].bias == 1.5f);
    assert_int_equal(r.stop_count, 2);
    assert_string_equal(r.stop[0].data, "-x");
    assert_string_equal(r.stop[1].data, "a=b");
}

static void a_later_vector_overrides_only_what_it_names(void **state) {
    parser *p = *state;
    parse(p, "-t", "2", "-ub", "64", "-n", "5", "-s", "1");
    parse(p, "--ubatch-size", "128", "-n", "-1", "-s", "-1");
    assert_int_equal(p->model.engine.threads, 2);
    assert_int_equal(p->model.engine.ubatch_size, 128);
    assert_int_equal(p->sampling.request.max_tokens, PL_NO_LIMIT);
    uint64_t first_seed = sampling_request(&p->sampling).seed;
    assert_int_not_equal(sampling_request(&p->sampling).seed, first_seed);
}

static void operands_may_start_with_a_dash(void **state) {
    parser *p = *state;
    parse(p, "one", "-t", "1", "- a list", "-5 plus 3", "-", "--", "--help");
    assert_int_equal(p->operands.count, 5);
    assert_string_equal(p->operands.items[4], "--help");
    assert_false(p->result.help);
    p->syntax.operands = NULL;
    assert_fails(parse_vector(p, (char *[]){"stray", NULL}), &p->error, PL_ERR_INVALID, "unexpected argument 'stray'");
}

static void llama_server_s_idle_flags_are_listed_once(void **state) {
    parser *p = *state;
    parse(p, "--jinja", "-fa", "on", "-ngl", "99", "-fa", "-t", "-1", "-b=512", "-fa", "hello", "--draft", "off");
    assert_string_equal(p->result.ignored.data, "--jinja, -fa, -ngl, -b");
    assert_int_equal(p->operands.count, 1);
}

static void keys_and_values_share_a_type(void **state) {
    parser *p = *state;
    parse(p, "-ctk", "q8_0", "-ctv", "q8_0");
    assert_string_equal(p->model.engine.kv_type, "q8_0");
    assert_fails(parse_vector(p, (char *[]){"-ctv", "f16", NULL}), &p->error, PL_ERR_INVALID, "share one type");
}

static void mistakes_are_named(void **state) {
    parser *p = *state;
    static const struct {
        char *argv[3];
        pl_status status;
        const char *words;
    } cases[] = {
        {{"--thraeds", "2"}, PL_ERR_INVALID, "unknown flag --thraeds; did you mean --threads?"},
        {{"--ctx=9"}, PL_ERR_INVALID, "did you mean --ctx-size?"},
        {{"-temp"}, PL_ERR_INVALID, "did you mean --temp?"},
        {{"--topk"}, PL_ERR_INVALID, "did you mean --top-k?"},
        {{"-m"}, PL_ERR_INVALID, "-m needs a value"},
        {{"--offline=no"}, PL_ERR_INVALID, "--offline takes no value"},
        {{"-c", "4k"}, PL_ERR_INVALID, "-c: '4k' is not a whole number"},
        {{"-c", ""}, PL_ERR_INVALID, "not a whole number"},
        {{"-c", "4294967296"}, PL_ERR_INVALID, "most allowed, 1073741824"},
        {{"-t", "-2"}, PL_ERR_INVALID, "least allowed, 0"},
        {{"--seed", "18446744073709551616"}, PL_ERR_INVALID, "64 bits"},
        {{"--temp", "nan"}, PL_ERR_INVALID, "not a number"},
        {{"--temp", "0,7"}, PL_ERR_INVALID, "not a number"},
        {{"--top-p", "1.5"}, PL_ERR_INVALID, "most allowed, 1"},
        {{"--quant", "q8"}, PL_ERR_INVALID, "not one of f32|f16|q8_0|q4_0"},
        {{"-l", "7"}, PL_ERR_INVALID, "such as 42+1.5"},
        {{"--stop", ""}, PL_ERR_INVALID, "cannot be empty"},
        {{"--device", "CUDA1"}, PL_ERR_UNSUPPORTED, "CUDA_VISIBLE_DEVICES"},
        {{"--draft-depth", "33"}, PL_ERR_INVALID, "32"},
        {{"--spec-type", "ngram"}, PL_ERR_UNSUPPORTED, "--spec-type: not in this release"},
        {{"--lora-scaled=x"}, PL_ERR_UNSUPPORTED, "--lora-scaled: not in this release"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(parse_vector(p, cases[i].argv), &p->error, cases[i].status, cases[i].words);
    assert_int_equal(parse_vector(p, (char *[]){"--frobnicate", NULL}), PL_ERR_INVALID);
    assert_string_equal(p->error.message, "unknown flag --frobnicate");
}

static void the_help_comes_from_the_tables(void **state) {
    parser *p = *state;
    parse(p, "--help", "--never-read");
    assert_true(p->result.help);
    buf help = {0};
    flags_write_help(&p->syntax, &help);
    assert_non_null(strstr(help.data, "\nEngine:\n  -t, --threads N "));
    assert_null(strstr(help.data, "--jinja"));
    for (const char *line = help.data; *line; line += strcspn(line, "\n") + 1)
        assert_in_range(strcspn(line, "\n"), 0, 100);
    buf_free(&help);
}

#define with_parser(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        with_parser(values_land_in_their_fields),    with_parser(a_later_vector_overrides_only_what_it_names),
        with_parser(operands_may_start_with_a_dash), with_parser(llama_server_s_idle_flags_are_listed_once),
        with_parser(keys_and_values_share_a_type),   with_parser(mistakes_are_named),
        with_parser(the_help_comes_from_the_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
