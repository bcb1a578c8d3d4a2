/* Loading a model and putting an engine together. */
#include <string.h>

#include "api/handle.h"
#include "api/prompt.h"
#include "api/settings.h"
#include "backend/cpu/cpu.h"
#include "base/host.h"
#include "base/mem.h"
#include "model/model.h"

/* Rows of logits beyond one for each running request, so that prompt logprobs advance beside a full batch. */
enum { SPARE_LOGIT_ROWS = 16, LEAST_LOGIT_ROWS = 32 };

static pl_status open_source(pl_engine *e, const pl_engine_options *options, kv_type kv, pl_error *error) {
    source_options how = {.quant = options->quant, .notices = {options->on_notice, options->user}};
    TRY(source_open(options->model, &how, &e->source, error));
    e->tokenizer = source_tokenizer(e->source);
    const model_config *config = source_config(e->source);
    const model_info *model = source_info(e->source);
    pl_engine_info *info = &e->info;
    info->name = model->name;
    info->architecture = config->architecture;
    info->weight_type = model->weight_type;
    info->parameters = model->parameters;
    info->weight_bytes = model->weight_bytes;
    info->kv_type = kv_type_name(kv);
    info->kv_bytes_per_token = model_kv_bytes_per_token(config, kv);
    info->vocab_size = config->vocab_size;
    info->trained_context = config->trained_context;
    info->bos_token = model->bos_token;
    info->eos_token = model->eos_token;
    settings_choose_sampling(&model->sampling, info);
    return settings_choose_memory(options, config->rope_dim == 0, host_free_memory(NULL), info, error);
}

static pl_status load_weights(pl_engine *e, const pl_engine_options *options, const kernels *table, kv_type kv,
                              pl_error *error) {
    const pl_engine_info *info = &e->info;
    TRY(pool_create(info->threads, &e->threads, error));
    TRY(cpu_backend_create(table, e->threads, &e->device, error));
    model_options how = {
        .kv = kv,
        .page_count = info->kv_tokens / PAGE_TOKENS,
        .max_rows = info->max_running + info->ubatch_size,
        .max_logit_rows = MAX(info->max_running + SPARE_LOGIT_ROWS, LEAST_LOGIT_ROWS),
        .on_progress = options->on_progress,
        .user = options->user,
    };
    how.max_logit_rows = MIN(how.max_logit_rows, how.max_rows);
    TRY(model_create(e->device, source_config(e->source), source_tensors(e->source), &how, &e->model, error));
    source_release_files(e->source);
    return PL_OK;
}

static pl_status assemble(pl_engine *e, const pl_engine_options *options, pl_error *error) {
    const kernels *table;
    kv_type kv;
    TRY(settings_choose_limits(options, &e->info, error));
    TRY(kernels_select(options->cpu_isa, &table, error));
    TRY(kv_type_parse(options->kv_type, &kv, error));
    e->info.size = sizeof e->info;
    e->info.cpu_isa = table->name;
    TRY(open_source(e, options, kv, error));
    TRY(prompt_load_templates(e, options, error));
    TRY(load_weights(e, options, table, kv, error));
    engine_config config = {
        .runner = e->model,
        .vocab = &table->vocab,
        .threads = e->threads,
        .tokenizer = e->tokenizer,
        .end_tokens = source_info(e->source)->end_tokens,
        .end_token_count = source_info(e->source)->end_token_count,
        .max_running = e->info.max_running,
        .max_waiting = e->info.max_waiting,
        .ubatch_size = e->info.ubatch_size,
        .op_timing = options->op_timing,
    };
    return engine_create(&config, &e->core, error);
}

pl_status pl_engine_create(const pl_engine_options *options, pl_engine **out, pl_error *error) {
    *out = NULL;
    pl_engine_options known = PL_ENGINE_OPTIONS_INIT;
    TRY(sized_read(options, &known, sizeof known, "PL_ENGINE_OPTIONS_INIT", error));
    if (!known.model) return error_set(error, PL_ERR_INVALID, "model is not set: name a GGUF file or a folder");
    pl_engine *e = mem_zalloc(1, sizeof *e);
    if (!e) return error_no_memory(error);
    pl_status status = assemble(e, &known, error);
    if (status == PL_OK)
        *out = e;
    else
        pl_engine_destroy(e);
    return status;
}

void pl_engine_destroy(pl_engine *e) {
    if (!e) return;
    engine_destroy(e->core);
    if (e->model) e->model->destroy(e->model);
    if (e->device) e->device->destroy(e->device);
    pool_destroy(e->threads);
    prompt_free_templates(e);
    if (e->source) source_close(e->source);
    mem_free(e);
}

const pl_engine_info *pl_engine_get_info(const pl_engine *e) {
    return &e->info;
}

void pl_engine_get_load(pl_engine *e, pl_engine_load *load) {
    pl_engine_load now = engine_get_load(e->core);
    sized_write(load, &now, sizeof now);
}

int pl_engine_event_fd(const pl_engine *e) {
    return engine_event_fd(e->core);
}
