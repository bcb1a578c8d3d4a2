/* Loading a model and putting an engine together. */
#include <string.h>

#include "api/device_check.h"
#include "api/disk_settings.h"
#include "api/handle.h"
#include "api/settings.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda_loader.h"
#include "base/mem.h"
#include "base/os.h"
#include "model/model.h"
#include "options/request.h"

/* Rows of logits beyond one for each running request, so that prompt logprobs advance beside a full batch. */
enum { SPARE_LOGIT_ROWS = 16, LEAST_LOGIT_ROWS = 32 };

static pl_status open_named_device(const char *name, const kernels *table, pool *threads, backend **out,
                                   pl_error *error) {
    if (!name || strcmp(name, "cpu") == 0) return cpu_backend_create(table, threads, out, error);
    if (strcmp(name, "cuda") == 0) return cuda_backend_open(threads, out, error);
    return error_set(error, PL_ERR_INVALID, "device must be cpu or cuda, not %.40s", name);
}

static pl_status open_source(pl_engine *engine, const pl_engine_options *options, kv_type kv, pl_error *error) {
    source_options how = {.quant = options->quant, .notices = {options->on_notice, options->user}};
    TRY(source_open(options->model, &how, &engine->source, error));
    engine->tokenizer = source_tokenizer(engine->source);
    const model_config *config = source_config(engine->source);
    TRY(model_check_backend(engine->device, config, error));
    const model_info *model = source_info(engine->source);
    pl_engine_info *info = &engine->info;
    info->name = model->name;
    info->architecture = config->architecture;
    info->weight_type = model->weight_type;
    info->parameters = model->parameters;
    info->weight_bytes = model->weight_bytes;
    info->kv_type = kv_type_name(kv);
    info->kv_bytes_per_token = model_state_sizes(config, kv).page_bytes / PAGE_TOKENS;
    info->vocab_size = config->vocab_size;
    info->trained_context = config->trained_context;
    info->bos_token = model->bos_token;
    info->eos_token = model->eos_token;
    info->longest_token = 1;
    for (uint32_t token = 0; token < info->vocab_size; token++) {
        uint32_t length = (uint32_t)tokenizer_token_bytes(engine->tokenizer, (pl_token)token).length;
        info->longest_token = MAX(info->longest_token, length);
    }
    request_defaults_choose(&model->sampling, info);
    return grammar_vocab_create(engine->tokenizer, info->vocab_size, model->end_tokens, model->end_token_count,
                                &engine->vocab, error);
}

static uint64_t bytes_on_device(const backend *device, const model_info *model) {
    if (!device->weight_bytes) return model->weight_bytes;
    uint64_t bytes = 0;
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++)
        bytes += device->weight_bytes(type, model->types[type].parameters);
    return bytes;
}

static pl_status choose_memory(pl_engine *engine, const pl_engine_options *options, kv_type kv, pl_error *error) {
    pl_engine_info both = engine->info;
    both.weight_bytes = bytes_on_device(engine->device, source_info(engine->source));
    group_needs groups = {.model = model_state_sizes(source_config(engine->source), kv)};
    drafters_count_memory(&engine->drafters, kv, &both, &groups.drafter_bytes);
    bool fixed_positions = source_config(engine->source)->rope_dim == 0;
    backend *device = engine->device;
    uint64_t free_bytes = device->free_memory ? device->free_memory(device) : os_free_memory(NULL);
    pl_status status = settings_choose_memory(options, &groups, fixed_positions, free_bytes, &both, error);
    if (status == PL_ERR_MEMORY && device->model) error_prefix(error, "%s", device->model);
    TRY(status);
    engine->info.max_running = both.max_running;
    engine->info.kv_tokens = both.kv_tokens;
    engine->info.context_size = both.context_size;
    return PL_OK;
}

/* Someone who names a type knows what it does. */
static void note_default_quantization(const pl_engine *engine, const pl_engine_options *options) {
    const char *stored = source_quantized_from(engine->source);
    if (stored && !options->quant)
        notice_send(&(notice_sink){options->on_notice, options->user},
                    "quantizing the %s weights to q8_0 as they load; --quant f16 or f32 avoids that", stored);
}

static pl_status load_weights(pl_engine *engine, const pl_engine_options *options, const kernels *table, kv_type kv,
                              pl_error *error) {
    const pl_engine_info *info = &engine->info;
    model_options how = {
        .kv = kv,
        .page_count = info->kv_tokens / PAGE_TOKENS,
        .max_rows = info->max_running + info->ubatch_size,
        .max_logit_rows = MAX(info->max_running + SPARE_LOGIT_ROWS, LEAST_LOGIT_ROWS),
        .on_progress = options->on_progress,
        .user = options->user,
        .max_taps = engine->drafters.tap_count,
    };
    how.max_logit_rows = MIN(how.max_logit_rows, how.max_rows);
    TRY(drafters_load(&engine->drafters, engine->device, &table->vocab, engine->threads, info, how, error));
    how.max_rows += speculator_rows(&engine->drafters.config);
    how.max_logit_rows += speculator_rows(&engine->drafters.config);
    state_sizes sizes = model_state_sizes(source_config(engine->source), kv);
    for (state_group g = 0; g < GROUP_COUNT; g++)
        how.blocks[g] = settings_count_blocks(&sizes, g, info, info->kv_tokens);
    TRY(model_create(engine->device, source_config(engine->source), source_tensors(engine->source), &how,
                     &engine->model, error));
    if (runner_picks(engine->model)) {
        device_check check = {engine->model,  source_config(engine->source), source_tensors(engine->source), kv, table,
                              engine->threads};
        pl_status status = device_check_run(&check, error);
        if (status != PL_OK) error_prefix(error, "%s failed its start-up check", engine->device->model);
        TRY(status);
    }
    TRY(drafters_load_heads(&engine->drafters, engine->model, &table->vocab, engine->threads, info, how, error));
    source_release_files(engine->source);
    return PL_OK;
}

static pl_status load_templates(pl_engine *engine, const pl_engine_options *options, pl_error *error) {
    engine->trust_special_text = options->trust_special_text;
    engine->max_json_depth = options->max_json_depth ? options->max_json_depth : JSON_DEFAULT_MAX_DEPTH;
    TRY(templates_load(engine->source, options, &engine->templates, error));
    engine->info.chat_template = engine->templates.source;
    engine->info.tool_format = templates_tool_format(&engine->templates);
    return PL_OK;
}

static pl_status assemble(pl_engine *engine, const pl_engine_options *options, device_opener open_device,
                          pl_error *error) {
    const kernels *table;
    kv_type kv;
    TRY(settings_choose_limits(options, &engine->info, error));
    TRY(kernels_select(options->cpu_isa, &table, error));
    TRY(kv_type_parse(options->kv_type, &kv, error));
    TRY(pool_create(engine->info.threads, &engine->threads, error));
    TRY(open_device(options->device, table, engine->threads, &engine->device, error));
    engine->info.size = sizeof engine->info;
    engine->info.device = engine->device->name;
    engine->info.device_model = engine->device->model;
    engine->info.cpu_isa = table->name;
    TRY(open_source(engine, options, kv, error));
    TRY(drafters_choose(&engine->drafters, options, engine->source, engine->device, error));
    TRY(choose_memory(engine, options, kv, error));
    note_default_quantization(engine, options);
    TRY(load_templates(engine, options, error));
    store_settings disk;
    TRY(disk_settings_choose(engine, options, &disk, error));
    TRY(load_weights(engine, options, table, kv, error));
    engine_config config = {
        .runner = engine->model,
        .vocab = &table->vocab,
        .threads = engine->threads,
        .tokenizer = engine->tokenizer,
        .end_tokens = source_info(engine->source)->end_tokens,
        .end_token_count = source_info(engine->source)->end_token_count,
        .max_running = engine->info.max_running,
        .max_waiting = engine->info.max_waiting,
        .ubatch_size = engine->info.ubatch_size,
        .op_timing = options->op_timing,
        .speculation = engine->drafters.config,
        .disk = disk,
    };
    return engine_create(&config, &engine->core, error);
}

pl_status handle_create(const pl_engine_options *options, device_opener open_device, pl_engine **engine,
                        pl_error *error) {
    *engine = NULL;
    pl_engine_options known = PL_ENGINE_OPTIONS_INIT;
    TRY(sized_read(options, &known, sizeof known, "PL_ENGINE_OPTIONS_INIT", error));
    if (!known.model) return error_set(error, PL_ERR_INVALID, "model is not set: name a GGUF file or a folder");
    pl_engine *made = mem_zalloc(1, sizeof *made);
    if (!made) return error_no_memory(error);
    pl_status status = assemble(made, &known, open_device, error);
    if (status == PL_OK)
        *engine = made;
    else
        pl_engine_destroy(made);
    return status;
}

pl_status pl_engine_create(const pl_engine_options *options, pl_engine **engine, pl_error *error) {
    return handle_create(options, open_named_device, engine, error);
}

void pl_engine_destroy(pl_engine *engine) {
    if (!engine) return;
    engine_destroy(engine->core);
    drafters_free(&engine->drafters);
    if (engine->model) engine->model->destroy(engine->model);
    if (engine->device) engine->device->destroy(engine->device);
    pool_destroy(engine->threads);
    templates_free(&engine->templates);
    grammar_vocab_destroy(engine->vocab);
    if (engine->source) source_close(engine->source);
    mem_free(engine);
}

const pl_engine_info *pl_engine_get_info(const pl_engine *engine) {
    return &engine->info;
}

void pl_engine_get_load(pl_engine *engine, pl_engine_load *load) {
    pl_engine_load now = engine_get_load(engine->core);
    sized_write(load, &now, sizeof now);
}

int pl_engine_event_fd(const pl_engine *engine) {
    return engine_event_fd(engine->core);
}
