/* From tokens to events: scripted replies, stop conditions, logprobs and failures. */
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "support/engine_rig.h"
#include "support/test.h"

#define TEXT(literal)                                                                                                  \
    { literal, sizeof(literal) - 1 }
#define SCRIPT(...) (const pl_token[]){__VA_ARGS__}, COUNT_OF(((const pl_token[]){__VA_ARGS__}))

static const pl_token PROMPT[] = {'G', 'o'};
static reply got, other;

/* The model says the script and then the end token. */
static void play(const pl_token *script, uint32_t length, const pl_string *stops, uint32_t stop_count,
                 uint32_t max_tokens) {
    pl_token whole[32] = {0};
    memcpy(whole, script, length * sizeof *script);
    whole[length] = TINY_END;
    engine_rig *rig = rig_create((rig_options){0});
    rig->model->script = whole;
    rig->model->script_start = COUNT_OF(PROMPT);
    rig->model->script_length = length + 1;
    request_spec spec = rig_spec(PROMPT, COUNT_OF(PROMPT), max_tokens);
    spec.ignore_eos = false;
    spec.stops = stops;
    spec.stop_count = stop_count;
    rig_run(rig, &spec, &got);
    assert_int_equal(rig->model->rows_computed, COUNT_OF(PROMPT) + got.output.count - 1);
    assert_int_equal(got.stats.generated_tokens, got.output.count);
    rig_destroy(rig);
}

static void assert_reply(const char *text, uint32_t tokens, pl_finish finish, int32_t stop_index) {
    assert_string_equal(got.output.text, text);
    assert_int_equal(got.output.count, tokens);
    assert_int_equal(got.stats.finish, finish);
    assert_int_equal(got.stop_index, stop_index);
}

static void any_end_token_counts_and_gives_no_text(void **state) {
    (void)state;
    play(SCRIPT('a', TINY_TURN, 'b'), NULL, 0, 20);
    assert_reply("ab", 4, PL_FINISH_STOP, -1);
    play(SCRIPT('a', '$', 'b'), NULL, 0, 20);
    assert_reply("a", 2, PL_FINISH_STOP, -1);
    play(SCRIPT('a'), NULL, 0, 2);
    assert_reply("a", 2, PL_FINISH_STOP, -1);
}

static void bytes_that_are_no_character_become_one_replacement(void **state) {
    (void)state;
    play(SCRIPT('a', 0x80, 'b', 0xC3, 0xA9), NULL, 0, 20);
    assert_reply("a" UTF8_REPLACEMENT "b\xC3\xA9", 6, PL_FINISH_STOP, -1);
    play(SCRIPT('a', 0xE2, 0x82, 0xAC), NULL, 0, 3);
    assert_reply("a" UTF8_REPLACEMENT, 3, PL_FINISH_LENGTH, -1);
}

static void a_stop_string_across_tokens_is_never_sent(void **state) {
    (void)state;
    static const pl_string stops[] = {TEXT("zzz"), TEXT("Fri Sat"), TEXT("day")};
    play(SCRIPT(TINY_ON_FRI, TINY_SATURDAY, '!'), stops, 3, 20);
    assert_reply("on ", 2, PL_FINISH_STOP, 1);
    play(SCRIPT('z', 'z', 'a', 'z', 'z', 'z'), stops, 3, 6);
    assert_reply("zza", 6, PL_FINISH_STOP, 0);
    play(SCRIPT('a', 'a', 'a', 0xC3, 0xA9), &(pl_string)TEXT("aa\xC3\xA9"), 1, 20);
    assert_reply("a", 5, PL_FINISH_STOP, 0);
}

static void text_held_for_a_stop_string_comes_out_in_the_end(void **state) {
    (void)state;
    static const pl_string stop = TEXT("Fri Sun");
    play(SCRIPT(TINY_ON_FRI, TINY_SATURDAY), &stop, 1, 20);
    assert_reply("on Fri Saturday", 3, PL_FINISH_STOP, -1);
    play(SCRIPT(TINY_ON_FRI, ' '), &stop, 1, 20);
    assert_reply("on Fri ", 3, PL_FINISH_STOP, -1);
    play(SCRIPT(TINY_ON_FRI, ' ', 'S'), &stop, 1, 2);
    assert_reply("on Fri ", 2, PL_FINISH_LENGTH, -1);
}

static double expected_logprob(const pl_token *tokens, uint32_t position) {
    float logits[TINY_VOCAB];
    hash_model_expected(tokens, position, TINY_VOCAB, logits);
    double total = 0;
    for (int i = 0; i < TINY_VOCAB; i++) total += exp((double)logits[i]);
    return logits[tokens[position]] - log(total);
}

static void logprobs_are_those_of_the_raw_logits(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    pl_token tokens[12] = {'G', 'o'};
    request_spec spec = rig_spec(tokens, 2, 10);
    const pl_logit_bias bias[] = {{TINY_END, 900}, {'x', 50}};
    spec.sampling.temperature = 0.5f;
    spec.sampling.top_k = 5;
    spec.sampling.repeat_penalty = 1.5f;
    spec.sampling.repeat_last_n = 64;
    spec.sampling.bias = bias;
    spec.sampling.bias_count = 2;
    rig_run(rig, &spec, &got);
    assert_reply("xxxxxxxxxx", 10, PL_FINISH_LENGTH, -1);
    memcpy(tokens + 2, got.output.tokens, 10 * sizeof *tokens);
    for (uint32_t i = 0; i < 10; i++)
        assert_true(fabs(got.output.logprobs[i] - expected_logprob(tokens, 2 + i)) < 1e-5);
    rig_destroy(rig);
}

static void prompt_logprobs_are_whole_with_a_warm_cache_too(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    pl_token prompt[150];
    rig_prompt(prompt, 150, 0, 0);
    request_spec spec = rig_spec(prompt, 150, 3);
    spec.prompt_logprobs = true;
    rig_run(rig, &spec, &got);
    assert_int_equal(got.prompt.count, 150);
    assert_int_equal(strlen(got.prompt.text), 150);
    assert_memory_equal(got.prompt.tokens, prompt, sizeof prompt);
    assert_true(isnan(got.prompt.logprobs[0]));
    for (uint32_t i = 1; i < 150; i++) assert_true(fabs(got.prompt.logprobs[i] - expected_logprob(prompt, i)) < 1e-5);

    spec.max_tokens = 0;
    rig_run(rig, &spec, &other);
    assert_true(reply_parts_equal(&got.prompt, &other.prompt));
    assert_int_equal(other.stats.prefix_reusable_tokens, 149);
    assert_int_equal(other.stats.cached_tokens, 0);

    spec.prompt_count = 1;
    rig_run(rig, &spec, &other);
    assert_int_equal(other.prompt.count, 1);
    rig_destroy(rig);
}

static void max_tokens_0_only_fills_the_cache(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    pl_token prompt[120];
    rig_prompt(prompt, 120, 0, 0);
    request_spec spec = rig_spec(prompt, 100, 0);
    for (int round = 0; round < 2; round++) {
        rig_run(rig, &spec, &got);
        assert_reply("", 0, PL_FINISH_LENGTH, -1);
        assert_false(got.stats.first_token);
        assert_int_equal(got.stats.cached_tokens, round ? 99 : 0);
    }
    spec = rig_spec(prompt, 120, 1);
    rig_run(rig, &spec, &got);
    assert_int_equal(got.stats.cached_tokens, 100);
    rig_destroy(rig);
}

static void nan_logits_end_that_request_alone(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    rig->model->nan_token = TINY_END;
    request_spec sound = rig_spec(PROMPT, 2, 30), poisoned = rig_spec(&(pl_token){TINY_END}, 1, 30);
    rig_hold(rig);
    engine_request *first = rig_submit(rig, &sound);
    rig_advance(rig, 1);
    engine_request *second = rig_submit(rig, &poisoned);
    rig_resume(rig);
    rig_finish(rig, second, &got);
    assert_reply("", 0, PL_FINISH_ERROR, -1);
    assert_fails(got.error.status, &got.error, PL_ERR_FORMAT, "NaN");
    rig_finish(rig, first, &got);
    rig_run(rig, &sound, &other);
    assert_int_equal(got.output.count, 30);
    assert_true(reply_parts_equal(&got.output, &other.output));
    rig_destroy(rig);
}

static void a_failed_pass_caches_nothing_and_the_engine_goes_on(void **state) {
    (void)state;
    engine_rig *rig = rig_create((rig_options){0});
    rig->model->failing_token = TINY_END;
    const pl_token prompt[] = {'a', 'b', 'c', TINY_END};
    request_spec spec = rig_spec(prompt, 4, 5);
    rig_run(rig, &spec, &got);
    assert_int_equal(got.stats.finish, PL_FINISH_ERROR);
    assert_fails(got.error.status, &got.error, PL_ERR_IO, "the device failed");
    spec.prompt_count = 3;
    rig_run(rig, &spec, &got);
    assert_int_equal(got.output.count, 5);
    assert_int_equal(got.stats.cached_tokens, 0);
    rig_destroy(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_end_token_counts_and_gives_no_text),
        cmocka_unit_test(bytes_that_are_no_character_become_one_replacement),
        cmocka_unit_test(a_stop_string_across_tokens_is_never_sent),
        cmocka_unit_test(text_held_for_a_stop_string_comes_out_in_the_end),
        cmocka_unit_test(logprobs_are_those_of_the_raw_logits),
        cmocka_unit_test(prompt_logprobs_are_whole_with_a_warm_cache_too),
        cmocka_unit_test(max_tokens_0_only_fills_the_cache),
        cmocka_unit_test(nan_logits_end_that_request_alone),
        cmocka_unit_test(a_failed_pass_caches_nothing_and_the_engine_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
