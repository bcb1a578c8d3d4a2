/* How memory is divided between weights and the pool, and which experts are kept. */
#include <stdio.h>
#include <string.h>

#include "api/memory_plan.h"
#include "backend/cpu/expert_cache.h"
#include "support/test.h"

static const uint64_t MIB = 1 << 20;

static pl_engine_info info;
static expert_budget budget;
static pl_error error;
static char notice[512];

static void keep_notice(void *user, const char *message) {
    (void)user;
    snprintf(notice, sizeof notice, "%s", message);
}

/* Much like Qwen3.5-35B-A3B in Q4_K_M: 20,000 MiB, of which 18,000 are experts. */
static memory_needs hybrid(uint64_t free_mib) {
    return (memory_needs){
        .groups.model = {PAGE_TOKENS * 20480, .block_bytes[GROUP_RECURRENT] = 64 * MIB},
        .free_bytes = free_mib * MIB,
        .model = {128 << 10, MIB, 60 * MIB, 18000 * MIB, 2 * MIB, .experts_are_stored = true},
        .runners = 1,
        .own_weight_bytes = 20000 * MIB,
        .head_parameters = 500000000,
    };
}

static pl_status plan(pl_engine_options options, memory_needs needs) {
    info = (pl_engine_info){.parameters = 34000000000,
                            .weight_bytes = needs.own_weight_bytes,
                            .kv_bytes_per_token = 20480,
                            .trained_context = 262144};
    options.on_notice = keep_notice;
    notice[0] = 0;
    assert_ok(settings_choose_limits(&options, &info, &error), &error);
    return memory_plan(&options, &needs, &info, &budget, &error);
}

static uint64_t weights_held(void) {
    return info.weight_bytes - info.streamed_bytes + budget.buffers * expert_buffer_bytes(2 * MIB);
}

static uint64_t all_held(const memory_needs *needs) {
    uint64_t states = settings_count_blocks(&needs->groups.model, GROUP_RECURRENT, &info, info.kv_tokens);
    return weights_held() + info.kv_tokens * info.kv_bytes_per_token + states * 64 * MIB + needs->model.log_bytes +
           (info.ubatch_size + info.max_running) * needs->model.row_bytes + memory_logit_rows(&info) * MIB;
}

static void a_full_pool_and_a_full_cache_of_experts_fit_together(void **state) {
    (void)state;
    static const pl_engine_options asked[] = {
        {0},
        {.context_size = 65536},
        {.kv_tokens = 32768, .max_running = 16},
        {.ubatch_size = 8192},
        {.memory_mb = 3000},
    };
    for (const pl_engine_options *options = asked; options < asked + COUNT_OF(asked); options++) {
        for (uint64_t free_mib = 7000; free_mib < 40000; free_mib += 137) {
            memory_needs needs = hybrid(free_mib);
            assert_ok(plan(*options, needs), &error);
            assert_true(all_held(&needs) < needs.free_bytes);
            assert_true(info.context_size >= MAX(options->context_size, 4096));
            assert_int_equal(budget.buffers > 0, strstr(notice, "read from the file") != NULL);
            assert_int_equal(budget.buffers > 0, info.streamed_bytes > 0);
            if (options->memory_mb)
                assert_in_range(weights_held(), 2999 * MIB, 3000 * MIB);
            else if (free_mib > 28000)
                assert_int_equal(budget.buffers, 0);
            else if (budget.buffers)
                assert_true(all_held(&needs) > needs.free_bytes / 5 * 4);
        }
    }
}

static void streaming_has_defaults_of_its_own(void **state) {
    (void)state;
    assert_ok(plan((pl_engine_options){0}, hybrid(16000)), &error);
    assert_true(info.max_running == 4 && info.ubatch_size == 2048);
    assert_true(weights_held() > 12000 * MIB);
    assert_ok(plan((pl_engine_options){.max_running = 7, .ubatch_size = 100}, hybrid(16000)), &error);
    assert_true(info.max_running == 7 && info.ubatch_size == 100);
}

static void what_streaming_cannot_mend_is_refused(void **state) {
    (void)state;
    assert_fails(plan((pl_engine_options){0}, hybrid(2500)), &error, PL_ERR_MEMORY,
                 "even with its experts left in the file");
    assert_fails(plan((pl_engine_options){.memory_mb = 2002}, hybrid(9000)), &error, PL_ERR_MEMORY,
                 "take 2003 MiB of memory and memory_mb is 2002");
    assert_ok(plan((pl_engine_options){.memory_mb = 2003}, hybrid(9000)), &error);
    assert_fails(plan((pl_engine_options){.context_size = 262144}, hybrid(7000)), &error, PL_ERR_MEMORY,
                 "context_size of 262144 needs");
    memory_needs converted = hybrid(9000);
    converted.model.experts_are_stored = false;
    assert_fails(plan((pl_engine_options){0}, converted), &error, PL_ERR_MEMORY, "paceline convert");
}

static void a_dense_model_is_told_a_type_that_would_fit(void **state) {
    (void)state;
    memory_needs dense = {
        .groups.model.page_bytes = PAGE_TOKENS * 20480, .own_weight_bytes = 34500 * MIB, .runners = 1};
    dense.free_bytes = 24000 * MIB;
    assert_fails(plan((pl_engine_options){0}, dense), &error, PL_ERR_MEMORY,
                 "needs 34565 MiB of memory and 24000 MiB is free; as a GGUF file in Q5_K_M the weights would take "
                 "about 23103 MiB");
    assert_fails(plan((pl_engine_options){.memory_mb = 17000}, dense), &error, PL_ERR_MEMORY, "Q3_K_M");
    assert_fails(plan((pl_engine_options){.memory_mb = 9000}, dense), &error, PL_ERR_MEMORY, "use a smaller model");
    dense.is_folder = true;
    assert_fails(plan((pl_engine_options){0}, dense), &error, PL_ERR_MEMORY, "with --quant q4_0");
}

/* ---- The cache of experts ---- */

enum { EXPERTS = 64, SLOTS = 8 };

/* One operation, in which `rows` rows go through each of some neighbouring experts. Returns its hits. */
static uint32_t use(expert_cache *cache, uint32_t first, uint32_t count, uint32_t rows) {
    uint32_t hits = 0;
    for (uint32_t i = first; i < first + count; i++) {
        cache->experts[i].rows_left = rows;
        hits += cache->experts[i].slot != NO_SLOT;
    }
    expert_cache_count_uses(cache);
    uint32_t misses = 0;
    for (uint32_t i = first; i < first + count; i++) {
        if (cache->experts[i].slot == NO_SLOT) misses++, expert_cache_admit(cache, i);
        cache->experts[i].rows_left = 0;
    }
    assert_int_equal(hits + misses, count); /* none was evicted before its turn */
    return hits;
}

static void the_most_used_experts_are_kept(void **state) {
    (void)state;
    cached_expert experts[EXPERTS];
    expert_cache cache = expert_cache_make(experts, EXPERTS, SLOTS);
    assert_int_equal(use(&cache, 0, EXPERTS, 16), 0);
    assert_int_equal(use(&cache, 0, EXPERTS, 16), SLOTS); /* evicting the least recently used would give none */

    for (int token = 0; token < 10; token++) use(&cache, 40, SLOTS, 1);
    assert_int_equal(use(&cache, 40, SLOTS, 1), SLOTS);
    use(&cache, 20, SLOTS, 1); /* a stray token */
    use(&cache, 0, EXPERTS, 16);
    assert_int_equal(use(&cache, 40, SLOTS, 1), SLOTS);

    for (int token = 0; token < 1000; token++) use(&cache, 40, SLOTS, 1);
    for (int token = 0; token < 15; token++) use(&cache, 10, SLOTS, 1); /* a new topic, however long the last one was */
    assert_int_equal(use(&cache, 10, SLOTS, 1), SLOTS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_pool_and_a_full_cache_of_experts_fit_together),
        cmocka_unit_test(streaming_has_defaults_of_its_own),
        cmocka_unit_test(what_streaming_cannot_mend_is_refused),
        cmocka_unit_test(a_dense_model_is_told_a_type_that_would_fit),
        cmocka_unit_test(the_most_used_experts_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
