#include "api/memory_plan.h"

#include <stdio.h>

#include "draft/config.h"

enum {
    MIB = 1 << 20,

    /* Rows of logits beyond one for each running request, so that prompt logprobs advance beside a full batch. */
    SPARE_LOGIT_ROWS = 16,
    LEAST_LOGIT_ROWS = 32,

    USEFUL_CONTEXT = 4096, /* experts are streamed rather than leave the default context shorter than this */

    /* The rest applies while experts are streamed. */
    READ_AHEAD_BYTES = 64 * MIB,
    STREAMING_MAX_RUNNING = 4,    /* each row brings its own reads, so a larger batch would gain little */
    STREAMING_UBATCH_SIZE = 2048, /* a chunk of any length reads nearly every expert */
    BUFFERS_DIVISOR = 32,         /* the share of the memory that the buffers for such chunks may take */
    POOL_DIVISOR = 4,             /* the share from which the default pool is chosen */
    MARGIN_DIVISOR = 32,          /* the share that stays free, since the cache of experts fills all that it is given */
};

static double in_mib(uint64_t bytes) {
    return (double)bytes / MIB;
}

static uint64_t less(uint64_t bytes, uint64_t taken) {
    return bytes - MIN(bytes, taken);
}

static uint64_t weight_limit(const pl_engine_options *options) {
    return options->memory_mb ? (uint64_t)options->memory_mb * MIB : UINT64_MAX;
}

uint32_t memory_logit_rows(const pl_engine_info *info) {
    return MIN(MAX(info->max_running + SPARE_LOGIT_ROWS, LEAST_LOGIT_ROWS), info->max_running + info->ubatch_size);
}

/* The backend's working space, which holds one operation's inputs again, takes under half as much as the buffers. */
static group_needs with_buffers(const memory_needs *needs, const pl_engine_info *info) {
    group_needs groups = needs->groups;
    uint64_t rows = info->max_running + info->ubatch_size + SPECULATOR_ROWS;
    groups.buffer_bytes = needs->runners * (needs->model.row_bytes * rows * 3 / 2) + needs->model.log_bytes +
                          needs->model.logit_row_bytes * (memory_logit_rows(info) + SPECULATOR_ROWS);
    return groups;
}

static pl_status choose_pool(const pl_engine_options *options, const memory_needs *needs, uint64_t free_bytes,
                             pl_engine_info *info, pl_error *error) {
    const group_needs groups = with_buffers(needs, info);
    return settings_choose_memory(options, &groups, needs->fixed_positions, free_bytes, info, error);
}

/* Whether choose_pool would find the memory enough for what was asked, or else for a useful context. */
static bool is_enough(const pl_engine_options *options, const memory_needs *needs, uint64_t free_bytes,
                      pl_engine_info info) {
    pl_engine_options quiet = *options;
    quiet.on_notice = NULL;
    pl_status status = choose_pool(&quiet, needs, free_bytes, &info, NULL);
    if (status != PL_OK) return status != PL_ERR_MEMORY;
    return options->context_size || options->kv_tokens ||
           info.context_size >= MIN(USEFUL_CONTEXT, info.trained_context);
}

static uint64_t bytes_beside_weights(const memory_needs *needs, const pl_engine_info *info, uint32_t kv_tokens) {
    const group_needs groups = with_buffers(needs, info);
    return settings_bytes_beside_weights(&groups, info, kv_tokens);
}

/* ---- Refusing ---- */

/* The usual mixes of types, by their bits for each weight of the layers and of the output head. */
static const struct {
    const char *name;
    double bits, head_bits;
    bool is_for_folders;
} smaller_types[] = {
    {"--quant q8_0", 8.5, 8.5, true}, {"--quant q4_0", 4.5, 8.5, true}, {"Q8_0", 8.5, 8.5, false},
    {"Q6_K", 6.6, 6.6, false},        {"Q5_K_M", 5.7, 6.6, false},      {"Q4_K_M", 4.9, 6.6, false},
    {"Q3_K_M", 4.0, 6.6, false},      {"Q2_K", 3.1, 6.6, false},
};

/* Adds advice to the error that has been written. */
static pl_status advise(pl_error *error, const char *advice) {
    return error ? error_set(error, PL_ERR_MEMORY, "%s; %s", error->message, advice) : PL_ERR_MEMORY;
}

/* Names the most precise type in which the model's weights would fit in `room`. */
static pl_status advise_type(const memory_needs *needs, const pl_engine_info *info, uint64_t room, pl_error *error) {
    room = less(room, less(info->weight_bytes, needs->own_weight_bytes));
    double head = (double)needs->head_parameters, layers = (double)less(info->parameters, needs->head_parameters);
    for (size_t i = 0; i < COUNT_OF(smaller_types); i++) {
        uint64_t bytes = (uint64_t)((layers * smaller_types[i].bits + head * smaller_types[i].head_bits) / 8);
        bool is_smaller = bytes < needs->own_weight_bytes - needs->own_weight_bytes / 20;
        if (bytes > room || !is_smaller || (smaller_types[i].is_for_folders && !needs->is_folder)) continue;
        char advice[128];
        snprintf(advice, sizeof advice, "%s %s the weights would take about %.0f MiB, and fit",
                 smaller_types[i].is_for_folders ? "with" : "as a GGUF file in", smaller_types[i].name, in_mib(bytes));
        return advise(error, advice);
    }
    return advise(error, "no usual type would fit, so use a smaller model");
}

static pl_status plan_whole(const pl_engine_options *options, const memory_needs *needs, pl_engine_info *info,
                            pl_error *error) {
    uint64_t limit = weight_limit(options);
    pl_status status = info->weight_bytes <= limit
                           ? choose_pool(options, needs, needs->free_bytes, info, error)
                           : error_set(error, PL_ERR_MEMORY, "the weights take %.0f MiB of memory and memory_mb is %u",
                                       in_mib(info->weight_bytes + MIB / 2 - 1), options->memory_mb);
    if (status != PL_ERR_MEMORY) return status;
    uint64_t room = less(needs->free_bytes, bytes_beside_weights(needs, info, PAGE_TOKENS));
    if (info->weight_bytes <= MIN(limit, room)) return status; /* it is the pool that does not fit */
    if (needs->model.expert_bytes && !needs->model.experts_are_stored)
        return advise(error, "experts that are converted as they load can be left in a file only if they are quantized "
                             "into the weight cache (see --weight-cache-mb); or run the file that `paceline convert "
                             "MODEL -o FILE.gguf` makes");
    uint64_t useful_room = less(needs->free_bytes, bytes_beside_weights(needs, info, USEFUL_CONTEXT));
    return advise_type(needs, info, MIN(limit, useful_room), error);
}

/* ---- Streaming ---- */

static void change_defaults(const pl_engine_options *options, const memory_needs *needs, pl_engine_info *info) {
    if (!options->max_running) info->max_running = MIN(info->max_running, STREAMING_MAX_RUNNING);
    while (!options->ubatch_size && info->ubatch_size < STREAMING_UBATCH_SIZE &&
           needs->model.row_bytes * 2 * info->ubatch_size <= needs->free_bytes / BUFFERS_DIVISOR)
        info->ubatch_size *= 2;
}

/* Chooses the pool from a part of the memory, or from as much more as it needs. info->weight_bytes is the least that
 * the weights take, and `most_weight_bytes` the most. */
static pl_status choose_pool_beside_experts(const pl_engine_options *options, const memory_needs *needs,
                                            uint64_t usable, uint64_t most_weight_bytes, pl_engine_info *info,
                                            pl_error *error) {
    uint64_t fixed = info->weight_bytes + with_buffers(needs, info).buffer_bytes;
    uint64_t for_cache =
        MIN(less(usable, fixed) / POOL_DIVISOR * (POOL_DIVISOR - 1), most_weight_bytes - info->weight_bytes);
    while (for_cache && !is_enough(options, needs, usable - for_cache, *info)) for_cache = for_cache / 8 * 7;
    return choose_pool(options, needs, usable - for_cache, info, error);
}

static pl_status plan_streaming(const pl_engine_options *options, const memory_needs *needs, pl_engine_info *info,
                                expert_budget *experts, pl_error *error) {
    uint64_t all = info->weight_bytes, shared = all - needs->model.expert_bytes,
             limit = MIN(weight_limit(options), all);
    uint64_t buffer = expert_buffer_bytes(needs->model.largest_expert_bytes);
    uint64_t usable = needs->free_bytes - needs->free_bytes / MARGIN_DIVISOR;
    if (shared + buffer > limit)
        return error_set(
            error, PL_ERR_MEMORY,
            "even with its experts left in the file, the weights take %.0f MiB of memory and memory_mb is %u",
            in_mib(shared + buffer + MIB / 2 - 1), options->memory_mb);
    change_defaults(options, needs, info);
    info->weight_bytes = shared + buffer;
    pl_status status = choose_pool_beside_experts(options, needs, usable, limit, info, error);
    info->weight_bytes = all;
    if (status == PL_ERR_MEMORY) error_prefix(error, "even with its experts left in the file");
    TRY(status);

    uint64_t for_experts = MIN(limit, usable - bytes_beside_weights(needs, info, info->kv_tokens)) - shared;
    uint64_t buffers = MIN(MAX(READ_AHEAD_BYTES / buffer, 3), for_experts / 2 / buffer);
    experts->buffers = (uint32_t)MIN(MAX(buffers, 1), MOST_EXPERT_BUFFERS);
    uint64_t kept = for_experts - experts->buffers * buffer;
    experts->share_kept = (double)kept / (double)needs->model.expert_bytes;
    info->streamed_bytes = needs->model.expert_bytes - kept;
    notice_send(&(notice_sink){options->on_notice, options->user},
                "the weights take %.0f MiB and may hold %.0f MiB of memory, so the most used %.0f%% of the experts are "
                "kept, and the others are read from the file as they are needed",
                in_mib(all), in_mib(shared + for_experts), 100 * experts->share_kept);
    return PL_OK;
}

pl_status memory_plan(const pl_engine_options *options, const memory_needs *needs, pl_engine_info *info,
                      expert_budget *experts, pl_error *error) {
    *experts = (expert_budget){0};
    bool fits = info->weight_bytes <= weight_limit(options) && is_enough(options, needs, needs->free_bytes, *info);
    if (!fits && needs->can_shed) return error_no_memory(error);
    return model_can_stream(&needs->model) && !fits ? plan_streaming(options, needs, info, experts, error)
                                                    : plan_whole(options, needs, info, error);
}
