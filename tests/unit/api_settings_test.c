/* Default settings, and statistics as JSON. */
#include "api/settings.h"
#include "api/stats_json.h"
#include "base/json.h"
#include "support/test.h"

enum { MIB = 1 << 20 };

static pl_engine_info info;
static pl_error error;

/* A model of 936 MiB, which takes 1,000 with its working memory, and 16 tokens to the MiB. */
static pl_status choose(uint32_t context_size, uint32_t kv_tokens, bool fixed_positions, uint64_t free_mib) {
    info = (pl_engine_info){.weight_bytes = 936 * MIB, .kv_bytes_per_token = MIB / 16, .trained_context = 4096};
    pl_engine_options options = {.context_size = context_size, .kv_tokens = kv_tokens};
    return settings_choose_memory(&options, &(group_needs){0}, fixed_positions, free_mib * MIB, &info, &error);
}

static void assert_chosen(pl_status status, uint32_t context_size, uint32_t kv_tokens) {
    assert_ok(status, &error);
    assert_int_equal(info.context_size, context_size);
    assert_int_equal(info.kv_tokens, kv_tokens);
}

static void the_pool_and_the_context_follow_the_free_memory(void **state) {
    (void)state;
    assert_chosen(choose(0, 0, false, 3000), 4096, 16000);
    assert_chosen(choose(0, 0, false, 1200), 1600, 1600);
    assert_chosen(choose(3000, 0, false, 1200), 3000, 3008);
    assert_chosen(choose(0, 100, false, 3000), 128, 128);
    assert_chosen(choose(8000, 0, false, 3000), 8000, 16000);
    assert_chosen(choose(8000, 0, true, 3000), 4096, 16000);
    assert_chosen(choose(0, 0, false, UINT64_MAX / MIB), 4096, 1 << 24);
}

static void what_cannot_fit_is_refused_with_the_numbers(void **state) {
    (void)state;
    assert_fails(choose(0, 0, false, 900), &error, PL_ERR_MEMORY, "needs 1002 MiB of memory and 900 MiB is free");
    assert_fails(choose(4000, 0, false, 1200), &error, PL_ERR_MEMORY, "context_size of 4000 needs 250 MiB");
    assert_fails(choose(0, 4000, false, 1200), &error, PL_ERR_MEMORY, "at most 3200 fit");
    assert_fails(choose(200, 64, false, 3000), &error, PL_ERR_INVALID, "context_size (200)");
}

static pl_status choose_with(group_needs groups, uint32_t max_running, uint64_t free_mib) {
    info = (pl_engine_info){.weight_bytes = 936 * MIB, .kv_bytes_per_token = MIB / 16, .trained_context = 4096};
    pl_engine_options options = {.max_running = max_running};
    groups.model.page_bytes = (size_t)PAGE_TOKENS * MIB / 16;
    assert_ok(settings_choose_limits(&options, &info, &error), &error);
    return settings_choose_memory(&options, &groups, false, free_mib * MIB, &info, &error);
}

static void windows_and_recurrent_state_count_against_the_memory(void **state) {
    (void)state;
    group_needs hybrid = {.model.block_bytes[GROUP_RECURRENT] = (size_t)50 * MIB};
    assert_chosen(choose_with(hybrid, 0, 4200), 4096, 8000); /* 24 states, and 2,000 MiB for pages and snapshots */
    assert_int_equal(settings_count_blocks(&hybrid.model, GROUP_RECURRENT, &info, 8000), 24);
    assert_int_equal(info.max_running, 16);
    assert_ok(choose_with(hybrid, 0, 2200), &error);
    assert_int_equal(info.max_running, 4);
    assert_fails(choose_with(hybrid, 16, 2200), &error, PL_ERR_MEMORY, "needs 2202 MiB");

    group_needs windowed = {.model = {.block_bytes[GROUP_WINDOWED] = (size_t)8 * MIB, .window = 64}};
    assert_chosen(choose_with(windowed, 1, 1100), 160, 160);    /* a small pool has a window for every page */
    assert_chosen(choose_with(windowed, 1, 5176), 4096, 16000); /* a large one 22, and one for every fourth */
}

static json_t *written(json_t *node) {
    buf text = {0};
    json_t *value;
    node_write(&text, node);
    assert_ok(json_read_text(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, &value, &error), &error);
    buf_free(&text);
    return value;
}

static double number(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static void statistics_are_written_with_their_derived_fields(void **state) {
    (void)state;
    pl_stats stats = {.prompt_tokens = 80,
                      .cached_tokens = 16,
                      .generated_tokens = 11,
                      .finish = PL_FINISH_LENGTH,
                      .prefill_ms = 250,
                      .decode_ms = 500,
                      .prefix_reusable_tokens = 20,
                      .prefix_tier = PL_TIER_RAM,
                      .ops = &(pl_op_time){"norm", 1.5},
                      .op_count = 1};
    json_t *object = written(stats_json(&stats)), *ttft = json_object_get(object, "ttft");
    assert_string_equal(json_string_value(json_object_get(object, "finish_reason")), "length");
    assert_string_equal(json_string_value(json_object_get(ttft, "prefix_tier")), "ram");
    assert_true(number(ttft, "prefix_hit_rate") == 0.25 && number(ttft, "prefix_reused_tokens") == 16);
    assert_true(number(ttft, "num_prompt_tokens") == 80 && number(json_object_get(ttft, "op_ms"), "norm") == 1.5);
    assert_int_equal(json_object_size(ttft), 25);
    json_decref(object);

    object = written(stats_json_timings(&stats));
    assert_true(number(object, "cache_n") == 16 && number(object, "prompt_n") == 64);
    assert_true(number(object, "prompt_per_second") == 256 && number(object, "predicted_per_second") == 20);
    json_decref(object);
    object = written(stats_json_timings(&(pl_stats){.prompt_tokens = 1}));
    assert_true(number(object, "prompt_per_second") == 0 && number(object, "predicted_per_second") == 0);
    json_decref(object);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pool_and_the_context_follow_the_free_memory),
        cmocka_unit_test(what_cannot_fit_is_refused_with_the_numbers),
        cmocka_unit_test(windows_and_recurrent_state_count_against_the_memory),
        cmocka_unit_test(statistics_are_written_with_their_derived_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
