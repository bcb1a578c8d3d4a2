/* The slow half of pl_engine_create. Everything that can refuse the options comes before the first weight is read. */
#include "api/engine_load.h"

#include <string.h>

#include "api/device_check.h"
#include "api/disk_settings.h"
#include "api/memory_plan.h"
#include "base/mem.h"
#include "base/os.h"
#include "options/engine.h"
#include "options/request.h"
#include "runner/model.h"

static void fill_info(pl_engine *engine) {
    const pl_model_info *model = &engine->model->info;
    pl_engine_info *info = &engine->info;
    info->size = sizeof *info;
    info->name = model->name;
    info->architecture = model->architecture;
    info->weight_type = model->weight_type;
    info->chat_template = model->chat_template;
    info->tool_format = model->tool_format;
    info->lora = model->lora;
    info->parameters = model->parameters;
    info->weight_bytes = model->weight_bytes;
    info->vocab_size = model->vocab_size;
    info->trained_context = model->trained_context;
    info->bos_token = model->bos_token;
    info->eos_token = model->eos_token;
    info->longest_token = model->longest_token;
    request_defaults_choose(&source_info(engine->model->source)->sampling, info);

    info->threads = engine->runtime->info.threads;
    info->placement = engine->runtime->info.placement;
    info->cpu_isa = engine->kernels->name;
    info->device = engine->device->name;
    info->device_model = engine->device->model;
    info->kv_type = kv_type_name(engine->kv);
    info->kv_bytes_per_token =
        model_state_sizes(source_config(engine->model->source), engine->kv).page_bytes / PAGE_TOKENS;
}

static uint64_t bytes_on_device(const backend *device, const model_info *model) {
    if (!device->weight_bytes) return model->weight_bytes;
    uint64_t bytes = 0;
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++)
        bytes += device->weight_bytes(type, model->types[type].parameters);
    return bytes;
}

static bool expects_copy(const pl_engine *engine, const pl_engine_options *options) {
    return options->weight_cache && source_quantized_from(engine->model->source);
}

/* With `has_copy`, experts that are quantized as they load can be streamed too, from the weight cache. */
static pl_status choose_memory(pl_engine *engine, const pl_engine_options *options, bool has_copy,
                               expert_budget *experts, pl_error *error) {
    const model_source *source = engine->model->source;
    const model_config *config = source_config(source);
    const drafter_set *drafters = &engine->drafters;
    backend *device = engine->device;
    memory_needs needs = {
        .groups.model = model_state_sizes(config, engine->kv),
        .fixed_positions = model_config_learns_positions(config),
        .free_bytes = device->free_memory ? device->free_memory(device) : os_free_memory(NULL),
        .runners = 1 + (drafters->model_source != NULL) + heads_count(&drafters->heads),
        .own_weight_bytes = bytes_on_device(device, source_info(source)),
        .head_parameters = (uint64_t)config->vocab_size * config->width,
        .can_shed = drafters->heads.own_is_optional,
        .is_folder = source_config_file(source) != NULL,
    };
    if (device->stream_experts) TRY(model_measure(config, source_tensors(source), &needs.model, error));
    needs.model.experts_are_stored |= has_copy;
    pl_engine_info both = engine->info;
    both.streamed_bytes = 0; /* an earlier choice may have changed this, and the limits */
    TRY(settings_choose_limits(options, &both, error));
    both.weight_bytes = needs.own_weight_bytes;
    drafters_count_memory(drafters, engine->kv, &both, &needs.groups.drafter_bytes);
    pl_status status = memory_plan(options, &needs, &both, experts, error);
    if (status == PL_ERR_MEMORY && device->model) error_prefix(error, "%s", device->model);
    TRY(status);
    both.weight_bytes = engine->info.weight_bytes;
    both.kv_bytes_per_token = engine->info.kv_bytes_per_token;
    engine->info = both;
    return PL_OK;
}

/* Says so when weights are quantized by default. A caller who chose the type needs no notice. */
static void note_default_quantization(const pl_engine *engine, const pl_engine_options *options) {
    const char *stored = source_quantized_from(engine->model->source);
    if (stored && !options->quant)
        notice_send(&(notice_sink){options->on_notice, options->user},
                    "quantizing the %s weights to q8_0 as they load; --quant f16 or f32 avoids that", stored);
}

/* The program's callback runs without the threads' lock, so it may be slow, or wait for another engine. */
static bool report_progress(void *user, double share_loaded) {
    const pl_engine_options *options = user;
    pool_lock *suspended = pool_lock_suspend();
    bool goes_on = !options->on_progress || options->on_progress(options->user, share_loaded);
    pool_lock_resume(suspended);
    return goes_on;
}

static pl_status load_weights(pl_engine *engine, const pl_engine_options *options, expert_budget experts,
                              pl_error *error) {
    const weight_cache_options caching = {
        {options->weight_cache, (uint64_t)ENGINE_NUMBER(options, weight_cache_mb) << 20},
        engine->runtime->threads,
        {options->on_notice, options->user},
        report_progress,
        (void *)options};
    TRY(weight_cache_open(engine->model->source, &caching, &engine->weight_cache, error));
    if (experts.buffers && expects_copy(engine, options) && !engine->weight_cache)
        TRY(choose_memory(engine, options, false, &experts, error));

    const pl_engine_info *info = &engine->info;
    model_options how = {
        .kv = engine->kv,
        .page_count = info->kv_tokens / PAGE_TOKENS,
        .max_rows = info->max_running + info->ubatch_size,
        .max_logit_rows = memory_logit_rows(info),
        .on_progress = report_progress,
        .user = (void *)options,
        .max_taps = engine->drafters.tap_count,
        .context = options->context_size, /* as it was asked for, so that free memory changes no result */
    };
    TRY(drafters_load(&engine->drafters, engine->device, &engine->kernels->vocab, &caching, info, how, error));
    how.max_rows += speculator_rows(&engine->drafters.config);
    how.max_logit_rows += speculator_rows(&engine->drafters.config);
    state_sizes sizes = model_state_sizes(source_config(engine->model->source), engine->kv);
    for (state_group g = 0; g < GROUP_COUNT; g++)
        how.blocks[g] = settings_count_blocks(&sizes, g, info, info->kv_tokens);
    model_options target = how;
    target.experts = experts;
    target.defers = options->load && strcmp(options->load, "background") == 0;
    const layer_tensors *tensors = weight_cache_tensors(engine->weight_cache, engine->model->source);
    TRY(model_create(engine->device, source_config(engine->model->source), tensors, &target, &engine->runner, error));
    if (runner_picks(engine->runner)) {
        device_check check = {engine->runner,
                              source_config(engine->model->source),
                              source_tensors(engine->model->source),
                              engine->kv,
                              engine->kernels,
                              engine->runtime->threads,
                              how.context};
        pl_status status = device_check_run(&check, error);
        if (status != PL_OK) error_prefix(error, "%s failed its start-up check", engine->device->model);
        TRY(status);
    }
    return drafters_load_heads(&engine->drafters, engine->runner, &engine->kernels->vocab, engine->runtime->threads,
                               info, how, error);
}

void engine_release_files(pl_engine *engine) {
    weight_cache_close(engine->weight_cache);
    engine->weight_cache = NULL;
    if (engine->holds_files) model_release_files(engine->model);
    engine->holds_files = false;
}

static void on_loaded(void *user) {
    pl_engine *engine = user;
    if (!engine->info.streamed_bytes) engine_release_files(engine);
}

pl_status engine_load(pl_engine *engine, const pl_engine_options *options, pl_error *error) {
    const pl_model *model = engine->model;
    if (options->load) TRY(option_check_choice(ENGINE_OPTION(load), options->load, error));
    TRY(model_check_backend(engine->device, source_config(model->source), error));
    if (model->info.lora) TRY(load_check_adapters(engine->device, error));
    fill_info(engine);
    TRY(grammar_vocab_create(model->tokenizer, model->info.vocab_size, model->info.end_tokens,
                             model->info.end_token_count, &engine->vocab, error));
    TRY(drafters_choose(&engine->drafters, options, model->source, engine->device, error));
    expert_budget experts;
    pl_status fits = choose_memory(engine, options, expects_copy(engine, options), &experts, error);
    if (fits == PL_ERR_MEMORY && heads_give_up_own(&engine->drafters.heads, "memory is short"))
        fits = choose_memory(engine, options, expects_copy(engine, options), &experts, error);
    TRY(fits);
    note_default_quantization(engine, options);

    /* Both of these use the threads, and both yield them often to the runtime's other engines. */
    store_settings disk;
    pool_lock_acquire(&engine->runtime->lock);
    pl_status status = disk_settings_choose(engine, options, &disk, error);
    if (status == PL_OK) status = load_weights(engine, options, experts, error);
    pool_lock_release(&engine->runtime->lock);
    TRY(status);

    engine_config config = {
        .runner = engine->runner,
        .vocab = &engine->kernels->vocab,
        .threads = engine->runtime->threads,
        .threads_lock = &engine->runtime->lock,
        .tokenizer = model->tokenizer,
        .end_tokens = model->info.end_tokens,
        .end_token_count = model->info.end_token_count,
        .suppressed_tokens = source_info(model->source)->suppressed_tokens,
        .suppressed_count = source_info(model->source)->suppressed_count,
        .max_running = engine->info.max_running,
        .max_waiting = engine->info.max_waiting,
        .ubatch_size = engine->info.ubatch_size,
        .op_timing = options->op_timing,
        .streams_experts = engine->info.streamed_bytes > 0,
        .speculation = engine->drafters.config,
        .notices = {options->on_notice, options->user},
        .on_loaded = on_loaded,
        .user = engine,
        .disk = disk,
    };
    model_hold_files(engine->model);
    engine->holds_files = true;
    return engine_create(&config, &engine->core, error);
}
