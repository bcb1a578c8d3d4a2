/* The public functions of an engine. pl_engine_create finds or makes a runtime and a model here, and leaves the weights
 * to engine_load.c. */
#include "api/engine.h"

#include <string.h>

#include "api/engine_load.h"
#include "api/settings.h"
#include "api/sized.h"
#include "backend/cpu/cpu.h"
#include "backend/cuda_loader.h"
#include "base/mem.h"

static pl_status open_named_device(const char *name, const kernels *table, pool *threads, backend **out,
                                   pl_error *error) {
    if (!name || strcmp(name, "cpu") == 0) return cpu_backend_create(table, threads, out, error);
    if (strcmp(name, "cuda") == 0) return cuda_backend_open(threads, out, error);
    return error_set(error, PL_ERR_INVALID, "device must be cpu or cuda, not %.40s", name);
}

/* The first field that is set among those that open_model reads, or NULL. */
static const char *model_field_in(const pl_engine_options *o) {
    const struct {
        const char *name;
        bool is_set;
    } fields[] = {
        {"model", o->model},
        {"quant", o->quant},
        {"lora", o->lora},
        {"chat_template", o->chat_template},
        {"tool_format", o->tool_format},
        {"trust_special_text", o->trust_special_text},
        {"max_json_depth", o->max_json_depth},
        {"max_template_depth", o->max_template_depth},
        {"max_template_steps", o->max_template_steps},
        {"max_template_bytes", o->max_template_bytes},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].is_set) return fields[i].name;
    return NULL;
}

static pl_status check_given_objects(const pl_engine_options *options, pl_error *error) {
    if (options->runtime && options->threads)
        return error_set(error, PL_ERR_INVALID, "threads cannot be set with runtime: it belongs in pl_runtime_options");
    if (!options->opened_model && !options->model)
        return error_set(error, PL_ERR_INVALID, "model is not set: name a GGUF file or a folder");
    if (!options->opened_model) return PL_OK;
    const char *field = model_field_in(options);
    if (field)
        return error_set(error, PL_ERR_INVALID, "%s cannot be set with opened_model, which pl_model_open has settled",
                         field);
    if (!options->opened_model->has_files)
        return error_set(error, PL_ERR_INVALID, "opened_model has no weights to load: it %s",
                         options->opened_model->source ? "has been released" : "was opened with vocab_only");
    return PL_OK;
}

static pl_status open_model(const pl_engine_options *options, pl_model **model, pl_error *error) {
    pl_model_options how = {
        .size = sizeof how,
        .path = options->model,
        .lora = options->lora,
        .chat_template = options->chat_template,
        .tool_format = options->tool_format,
        .trust_special_text = options->trust_special_text,
        .max_json_depth = options->max_json_depth,
        .max_template_depth = options->max_template_depth,
        .max_template_steps = options->max_template_steps,
        .max_template_bytes = options->max_template_bytes,
        .on_notice = options->on_notice,
        .user = options->user,
    };
    TRY(model_parse_quant(options->quant, &how.quant, error));
    return pl_model_open(&how, model, error);
}

/* What the options do not give is made just as a program would make it, and put into them. */
static pl_status assemble(pl_engine *engine, pl_engine_options *options, device_opener open_device, pl_error *error) {
    TRY(settings_choose_limits(options, &engine->info, error));
    TRY(kernels_select(options->cpu_isa, &engine->kernels, error));

    pl_runtime_options threads = {sizeof threads, options->threads};
    if (!options->runtime) TRY(pl_runtime_create(&threads, &options->runtime, error));
    engine->runtime = runtime_retain(options->runtime);
    TRY(open_device(options->device, engine->kernels, engine->runtime->threads, &engine->device, error));
    engine->kv = engine->device->default_kv;
    TRY(kv_type_parse(options->kv_type, &engine->kv, error));

    if (!options->opened_model) TRY(open_model(options, &options->opened_model, error));
    engine->model = model_retain(options->opened_model);
    if (!options->quant) options->quant = engine->model->quant; /* the drafters are held as the model is */
    return engine_load(engine, options, error);
}

pl_status engine_create_on(const pl_engine_options *options, device_opener open_device, pl_engine **engine,
                           pl_error *error) {
    *engine = NULL;
    pl_engine_options given = PL_ENGINE_OPTIONS_INIT;
    TRY(sized_read(options, &given, sizeof given, "PL_ENGINE_OPTIONS_INIT", error));
    TRY(check_given_objects(&given, error));
    pl_engine *made = mem_zalloc(1, sizeof *made);
    if (!made) return error_no_memory(error);
    pl_engine_options completed = given;
    pl_status status = assemble(made, &completed, open_device, error);
    if (status == PL_OK)
        *engine = made;
    else
        pl_engine_destroy(made);
    if (!given.opened_model) pl_model_release(completed.opened_model);
    if (!given.runtime) pl_runtime_release(completed.runtime);
    return status;
}

pl_status pl_engine_create(const pl_engine_options *options, pl_engine **engine, pl_error *error) {
    return engine_create_on(options, open_named_device, engine, error);
}

void pl_engine_destroy(pl_engine *engine) {
    if (!engine) return;
    engine_destroy(engine->core);
    engine_release_files(engine);
    drafters_free(&engine->drafters);
    if (engine->runner) engine->runner->destroy(engine->runner);
    if (engine->device) engine->device->destroy(engine->device);
    grammar_vocab_destroy(engine->vocab);
    model_drop(engine->model);
    pl_runtime_release(engine->runtime);
    mem_free(engine);
}

const pl_model *pl_engine_get_model(const pl_engine *engine) {
    return engine->model;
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

/* ---- Short forms of the model's text functions ---- */

pl_status pl_tokenize(const pl_engine *engine, const char *text, size_t length, unsigned flags, pl_token **tokens,
                      size_t *count, pl_error *error) {
    return pl_model_tokenize(engine->model, text, length, flags, tokens, count, error);
}

pl_status pl_detokenize(const pl_engine *engine, const pl_token *tokens, size_t count, char **text, size_t *length,
                        pl_error *error) {
    return pl_model_detokenize(engine->model, tokens, count, text, length, error);
}

const char *pl_token_bytes(const pl_engine *engine, pl_token token, size_t *length) {
    return pl_model_token_bytes(engine->model, token, length);
}

pl_status pl_chat_render(const pl_engine *engine, const char *chat, size_t chat_length, char **text, size_t *length,
                         pl_error *error) {
    return pl_model_chat_render(engine->model, chat, chat_length, text, length, error);
}

pl_status pl_chat_tokenize(const pl_engine *engine, const char *chat, size_t chat_length, pl_token **tokens,
                           size_t *count, pl_error *error) {
    return pl_model_chat_tokenize(engine->model, chat, chat_length, tokens, count, error);
}
