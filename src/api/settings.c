/* Chooses an engine's limits, and the size of its KV pool from the memory that is free. */
#include "api/settings.h"

#include "base/mem.h"
#include "options/engine.h"
#include "sched/sched.h"

enum { MOST_DEFAULT_KV_TOKENS = 1 << 24, MIB = 1 << 20 };

/* How much windowed and recurrent state is kept for the prefix cache, beyond what running requests need. There is one
 * windowed block for every PAGES_A_CACHED_WINDOW pages. Recurrent snapshots get as much memory as the pages do, plus
 * LEAST_SNAPSHOTS. */
enum { PAGES_A_CACHED_WINDOW = 4, LEAST_SNAPSHOTS = 8, MOST_SNAPSHOTS = 1024 };

/* Memory set aside for stacks, drafters and requests, and for buffers that were not counted. */
static const uint64_t WORKING_BYTES = 64 * MIB;

pl_status settings_choose_limits(const pl_engine_options *options, pl_engine_info *info, pl_error *error) {
    TRY(engine_options_check_ranges(options, error));
    info->max_running = ENGINE_NUMBER(options, max_running);
    info->max_waiting = ENGINE_NUMBER(options, max_waiting);
    info->ubatch_size = ENGINE_NUMBER(options, ubatch_size);
    return PL_OK;
}

static double in_mib(uint64_t bytes) {
    return (double)bytes / MIB;
}

static void choose_context(const pl_engine_options *options, bool fixed_positions, pl_engine_info *info) {
    info->context_size = options->context_size ? options->context_size : MIN(info->trained_context, ENGINE_MAX_TOKENS);
    if (info->context_size <= info->trained_context) return;
    notice_send(&(notice_sink){options->on_notice, options->user},
                "a context of %u tokens is more than the %u that the model was trained on; %s", info->context_size,
                info->trained_context,
                fixed_positions ? "it has no more positions, so that is the limit" : "quality may fall past that");
    if (fixed_positions) info->context_size = info->trained_context;
}

uint32_t settings_count_blocks(const state_sizes *sizes, state_group group, const pl_engine_info *info,
                               uint32_t kv_tokens) {
    uint32_t pages = kv_tokens / PAGE_TOKENS, rows = info->max_running + info->ubatch_size + SCHED_MAX_PROPOSALS;
    if (!sizes->block_bytes[group]) return 0;
    if (group == GROUP_WINDOWED)
        return (uint32_t)MIN(pages,
                             kv_least_windows(sizes->window, info->max_running, rows) + pages / PAGES_A_CACHED_WINDOW);
    return info->max_running +
           (uint32_t)MIN(LEAST_SNAPSHOTS + pages * sizes->page_bytes / sizes->block_bytes[group], MOST_SNAPSHOTS);
}

static uint64_t pool_bytes(const group_needs *groups, const pl_engine_info *info, uint32_t kv_tokens) {
    uint64_t bytes = info->kv_bytes_per_token * kv_tokens + groups->drafter_bytes * info->max_running;
    for (state_group g = 0; g < GROUP_COUNT; g++)
        bytes += settings_count_blocks(&groups->model, g, info, kv_tokens) * (uint64_t)groups->model.block_bytes[g];
    return bytes;
}

uint64_t settings_bytes_beside_weights(const group_needs *groups, const pl_engine_info *info, uint32_t kv_tokens) {
    return WORKING_BYTES + groups->buffer_bytes + pool_bytes(groups, info, kv_tokens);
}

static uint32_t tokens_that_fit(const group_needs *groups, const pl_engine_info *info, uint64_t room) {
    uint32_t tokens = 0;
    for (uint32_t more = ENGINE_MAX_TOKENS; more >= PAGE_TOKENS; more /= 2)
        if (pool_bytes(groups, info, tokens + more) <= room) tokens += more;
    return tokens;
}

/* A running request's recurrent state takes its memory whatever the pool's size. */
static void limit_running(const pl_engine_options *options, const group_needs *groups, uint64_t room,
                          pl_engine_info *info) {
    uint32_t usual = info->max_running;
    while (!options->max_running && info->max_running > 1 && pool_bytes(groups, info, 0) > room / 2)
        info->max_running /= 2;
    if (info->max_running < usual)
        notice_send(&(notice_sink){options->on_notice, options->user},
                    "memory is short for this model's recurrent state, so at most %u requests run at once, not %u",
                    info->max_running, usual);
}

pl_status settings_choose_memory(const pl_engine_options *options, const group_needs *groups, bool fixed_positions,
                                 uint64_t free_bytes, pl_engine_info *info, pl_error *error) {
    choose_context(options, fixed_positions, info);
    uint64_t model_bytes = info->weight_bytes + WORKING_BYTES + groups->buffer_bytes;
    uint64_t room = free_bytes > model_bytes ? free_bytes - model_bytes : 0;
    limit_running(options, groups, room, info);
    uint64_t most_tokens = tokens_that_fit(groups, info, room);
    if (!most_tokens)
        return error_set(error, PL_ERR_MEMORY, "the model needs %.0f MiB of memory and %.0f MiB is free",
                         in_mib(model_bytes + pool_bytes(groups, info, PAGE_TOKENS)), in_mib(free_bytes));

    uint32_t least = options->context_size ? info->context_size : 1;
    uint32_t half = (uint32_t)MIN(most_tokens / 2, MOST_DEFAULT_KV_TOKENS);
    info->kv_tokens = (uint32_t)round_up(options->kv_tokens ? options->kv_tokens : MAX(half, least), PAGE_TOKENS);
    if (info->kv_tokens < least)
        return error_set(error, PL_ERR_INVALID, "context_size (%u) must not be more than kv_tokens (%u)", least,
                         info->kv_tokens);
    if (info->kv_tokens > most_tokens)
        return error_set(error, PL_ERR_MEMORY,
                         "%s of %u needs %.0f MiB of memory and %.0f MiB is free beside the model; at most %llu fit",
                         options->kv_tokens ? "kv_tokens" : "context_size", info->kv_tokens,
                         in_mib(pool_bytes(groups, info, info->kv_tokens)), in_mib(room),
                         (unsigned long long)most_tokens);
    info->context_size = MIN(info->context_size, info->kv_tokens);
    return PL_OK;
}
