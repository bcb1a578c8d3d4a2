/* The public functions that open, describe and release a model. Those for text are in text.c. */
#include "api/model.h"

#include <strings.h>

#include "api/sized.h"
#include "base/json.h"
#include "base/mem.h"

static const char *const quant_names[] = {
    [PL_QUANT_F32] = "f32",   [PL_QUANT_F16] = "f16",   [PL_QUANT_BF16] = "bf16",
    [PL_QUANT_Q8_0] = "q8_0", [PL_QUANT_Q4_0] = "q4_0",
};

pl_status model_parse_quant(const char *name, pl_quant *out, pl_error *error) {
    *out = PL_QUANT_DEFAULT;
    if (!name) return PL_OK;
    for (*out = PL_QUANT_F32; *out < COUNT_OF(quant_names); ++*out)
        if (strcasecmp(name, quant_names[*out]) == 0) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "quant must be f32, f16, bf16, q8_0 or q4_0, not %.40s", name);
}

static pl_status check_options(const pl_model_options *options, pl_error *error) {
    if (!options->path) return error_set(error, PL_ERR_INVALID, "path is not set: name a GGUF file or a folder");
    if ((unsigned)options->quant >= COUNT_OF(quant_names))
        return error_set(error, PL_ERR_INVALID, "quant must be a value of pl_quant, not %d", (int)options->quant);
    if (options->vocab_only && (options->quant || options->chat_template || options->tool_format || options->lora))
        return error_set(error, PL_ERR_INVALID,
                         "vocab_only cannot be set with quant, chat_template, tool_format or lora");
    return PL_OK;
}

static pl_status open_vocabulary(pl_model *model, const char *path, pl_error *error) {
    TRY(tokenizer_open(path, &model->own_tokenizer, error));
    model->tokenizer = model->own_tokenizer;
    model->info = (pl_model_info){
        .vocab_size = tokenizer_size(model->tokenizer),
        .bos_token = tokenizer_bos(model->tokenizer),
        .eos_token = tokenizer_eos(model->tokenizer),
    };
    error_write(&model->templates.chat.problem, PL_ERR_UNSUPPORTED,
                "a model that was opened with vocab_only has no chat template");
    return PL_OK;
}

static pl_status open_whole(pl_model *model, const pl_model_options *options, pl_error *error) {
    source_options how = {.quant = model->quant, .notices = {options->on_notice, options->user}, .lora = options->lora};
    TRY(source_open(options->path, &how, &model->source, error));
    TRY(templates_load(model->source, options, &model->templates, error));
    model->has_files = true;
    model->tokenizer = source_tokenizer(model->source);
    const model_config *config = source_config(model->source);
    const model_info *files = source_info(model->source);
    model->info = (pl_model_info){
        .vocab_size = config->vocab_size,
        .bos_token = files->bos_token,
        .eos_token = files->eos_token,
        .name = files->name,
        .architecture = config->architecture,
        .weight_type = files->weight_type,
        .parameters = files->parameters,
        .weight_bytes = files->weight_bytes,
        .chat_template = model->templates.source,
        .tool_format = templates_tool_format(&model->templates),
        .end_tokens = files->end_tokens,
        .end_token_count = files->end_token_count,
        .trained_context = config->trained_context,
        .lora = files->lora.path,
    };
    return PL_OK;
}

static uint32_t longest_token(const pl_model *model) {
    size_t longest = 1;
    for (uint32_t token = 0; token < model->info.vocab_size; token++) {
        size_t length = tokenizer_token_bytes(model->tokenizer, (pl_token)token).length;
        longest = MAX(longest, length);
    }
    return (uint32_t)longest;
}

pl_status pl_model_open(const pl_model_options *options, pl_model **model, pl_error *error) {
    *model = NULL;
    pl_model_options known = PL_MODEL_OPTIONS_INIT;
    TRY(sized_read(options, &known, sizeof known, "PL_MODEL_OPTIONS_INIT", error));
    TRY(check_options(&known, error));
    pl_model *made = mem_zalloc(1, sizeof *made);
    if (!made) return error_no_memory(error);
    atomic_init(&made->references, 1);
    atomic_init(&made->file_users, 1);
    made->quant = quant_names[known.quant];
    made->trust_special_text = known.trust_special_text;
    made->max_json_depth = known.max_json_depth ? known.max_json_depth : JSON_DEFAULT_MAX_DEPTH;
    pl_status status = known.vocab_only ? open_vocabulary(made, known.path, error) : open_whole(made, &known, error);
    if (status != PL_OK) {
        model_drop(made);
        return status;
    }
    made->info.size = sizeof made->info;
    made->info.longest_token = longest_token(made);
    *model = made;
    return PL_OK;
}

pl_model *model_retain(pl_model *model) {
    atomic_fetch_add(&model->references, 1);
    return model;
}

void model_drop(pl_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1) return;
    templates_free(&model->templates);
    source_close(model->source);
    tokenizer_destroy(model->own_tokenizer);
    mem_free(model);
}

void model_hold_files(pl_model *model) {
    atomic_fetch_add(&model->file_users, 1);
}

void model_release_files(pl_model *model) {
    if (atomic_fetch_sub(&model->file_users, 1) == 1) source_release_files(model->source);
}

void pl_model_release(pl_model *model) {
    if (!model) return;
    if (model->has_files) model_release_files(model);
    model->has_files = false;
    model_drop(model);
}

const pl_model_info *pl_model_get_info(const pl_model *model) {
    return &model->info;
}
