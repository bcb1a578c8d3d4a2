#include "loader/source.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/text.h"
#include "format/folder.h"
#include "format/safetensors.h"
#include "loader/source_parts.h"
#include "models/families.h"

static pl_status bind_tensors(model_source *source, const char *path, pl_error *error) {
    const binding_input input = {
        .path = path,
        .table = source_table(source),
        .is_gguf = source->gguf != NULL,
        .quant = source->quant,
        .keeps_narrow_types = source->narrows,
        .notices = &source->notices,
    };
    return binding_make(&source->model, &input, &source->binding, error);
}

static pl_status start_info(model_source *source, info_reader *reader, pl_error *error) {
    uint32_t vocab_size = source->model.config.vocab_size, tokens = tokenizer_size(source->tokenizer);
    if (tokens > vocab_size)
        notice_send(&source->notices,
                    "the tokenizer has %" PRIu32 " tokens but the model only %" PRIu32
                    ", so a prompt with one of the others will be refused",
                    tokens, vocab_size);
    *reader = (info_reader){&source->info, source->tokenizer, vocab_size, &source->notices, error};
    return info_start(reader);
}

/* Ollama keeps these apart from the weights, as it does the template. */
static void use_fallback_sampling(const model_description *model, pl_request_options *sampling) {
    if (model->fallback_sampling.temperature == 0 || sampling->temperature != PL_MODEL_DEFAULT) return;
    sampling->temperature = model->fallback_sampling.temperature;
    if (sampling->top_p == PL_MODEL_DEFAULT) sampling->top_p = model->fallback_sampling.top_p;
    if (sampling->top_k == PL_MODEL_DEFAULT) sampling->top_k = model->fallback_sampling.top_k;
}

static pl_status open_gguf(model_source *source, const char *path, pl_error *error) {
    info_reader reader;
    TRY(gguf_open(path, &source->gguf, error));
    TRY(describe_from_gguf(source->gguf, NULL, &source->model, error));
    TRY(bind_tensors(source, path, error));
    if (source->only_tensors) return PL_OK;
    TRY(tokenizer_from_gguf(source->gguf, &source->tokenizer, error));
    TRY(start_info(source, &reader, error));
    TRY(info_from_gguf(&reader, source->gguf));
    const char *fallback = source->model.fallback_template;
    if (source->info.chat_template || !fallback) return PL_OK;
    use_fallback_sampling(&source->model, &source->info.sampling);
    return info_set_template(&reader, &source->info.chat_template, text_from(fallback));
}

static pl_status read_folder(model_source *source, const char *folder, const json_t *config, pl_error *error) {
    pl_status status = describe_from_json(config, NULL, &source->model, error);
    if (status != PL_OK) {
        error_prefix(error, "%s/config.json", folder);
        return status;
    }
    info_reader reader;
    TRY(safetensors_open(folder, &source->safetensors, error));
    TRY(join_scales(&source->safetensors, source->model.quantization, error));
    TRY(bind_tensors(source, folder, error));
    if (source->only_tensors) return PL_OK;
    TRY(tokenizer_from_folder(folder, &source->tokenizer, error));
    TRY(start_info(source, &reader, error));
    return info_from_folder(&reader, folder, config);
}

/* config.json stays open, so that what the disk cache hashes is what was parsed. */
static pl_status open_folder(model_source *source, const char *folder, pl_error *error) {
    char path[PATH_MAX];
    TRY(file_join(folder, "config.json", path, error));
    if (!file_exists(path))
        return error_set(error, PL_ERR_IO, "%s has no config.json; name a Hugging Face folder or a GGUF file", folder);
    TRY(file_open(path, &source->config_file, error));
    TRY(folder_read_json(folder, "config.json", &source->config_json, error));
    TRY(file_check_in_place(&source->config_file, error));
    return read_folder(source, folder, source->config_json, error);
}

static void count_weights(model_source *source) {
    model_info *info = &source->info;
    for (size_t i = 0; i < source->binding.view_count; i++) {
        const weight_tensor *tensor = &source->binding.views[i].tensor;
        type_usage *usage =
            &info->types[tensor->traits->type == QUANT_SCALED_NVFP4 ? QUANT_NVFP4 : tensor->traits->type];
        uint64_t parameters = (uint64_t)tensor->rows * tensor->cols,
                 bytes = quant_held_bytes(tensor->traits, tensor->rows, tensor->cols);
        usage->tensors++;
        usage->parameters += parameters;
        usage->bytes += bytes;
        info->parameters += parameters;
        info->weight_bytes += bytes;
    }
    uint32_t main_type = QUANT_F32;
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++)
        if (info->types[type].parameters > info->types[main_type].parameters) main_type = type;
    info->weight_type = quant_traits_of(main_type)->name;
}

pl_status source_quant_named(const char *name, const quant_traits **out, pl_error *error) {
    *out = quant_traits_named(name ? name : "q8_0");
    if (*out && (*out)->encode && (*out)->type != QUANT_Q5_0) return PL_OK;
    return error_set(error, PL_ERR_INVALID, "quant must be f32, f16, bf16, q8_0 or q4_0, not %s", name);
}

static pl_status attach_lora(model_source *source, const source_options *options, pl_error *error) {
    const lora_request request = {options->lora, &source->notices, options->merges_lora,
                                  .keeps_types = options->merges_lora && source->quant};
    TRY(lora_attach(&request, &source->model, &source->binding, &source->lora, &source->info.lora, error));
    source->info.weight_bytes += source->info.lora.bytes;
    return PL_OK;
}

static pl_status open_path(model_source *source, const char *path, const source_options *options, pl_error *error) {
    const quant_traits *quant;
    TRY(source_quant_named(options->quant, &quant, error));
    bool is_folder = file_is_folder(path);
    source->notices = options->notices;
    source->only_tensors = options->only_tensors;
    source->narrows = options->narrows;
    source->quant = options->narrows ? quant_traits_of(QUANT_Q5_0) : is_folder || options->requantize ? quant : NULL;
    TRY(is_folder ? open_folder(source, path, error) : open_gguf(source, path, error));
    if (options->lora) TRY(attach_lora(source, options, error));
    count_weights(source);
    if (options->quant && !source->quant && quant != quant_traits_named(source->info.weight_type))
        notice_send(&source->notices, "a GGUF file's weights are used as stored (%s), not as %s",
                    source->info.weight_type, quant->name);
    return PL_OK;
}

pl_status source_open(const char *path, const source_options *options, model_source **out, pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) return error_no_memory(error);
    pl_status status = open_path(*out, path, options ? options : &(source_options){0}, error);
    if (status == PL_OK) return PL_OK;
    source_close(*out);
    *out = NULL;
    return status;
}

const file *const *source_files(const model_source *source, size_t *count) {
    const tensor_table *table = source_table(source);
    *count = table->file_count;
    return (const file *const *)table->files;
}

const file *source_config_file(const model_source *source) {
    return source->config_file.path ? &source->config_file : NULL;
}

const file *source_lora_file(const model_source *source, size_t index) {
    const lora_file *lora = &source->lora.file;
    const tensor_table *table = lora_file_tensors(lora);
    if (index < table->file_count) return table->files[index];
    return index == table->file_count && lora->config_file.path ? &lora->config_file : NULL;
}

bool source_has_newly_read_setting(const model_source *source) {
    return source->model.has_newly_read_setting;
}

const char *source_quantized_from(const model_source *source) {
    for (size_t i = 0; i < source->binding.view_count; i++) {
        const tensor_view *view = &source->binding.views[i];
        if (view->stored->traits->block_values == 1 && view->tensor.traits->block_values > 1)
            return view->stored->encoding == ENCODING_FP8 ? "fp8" : view->stored->traits->name;
    }
    return NULL;
}

void source_release_files(model_source *source) {
    file_close(&source->config_file);
    json_decref(source->config_json);
    source->config_json = NULL;
    lora_close(&source->lora);
    binding_free(&source->binding);
    tensor_table_free(&source->safetensors);
    gguf_close(source->gguf);
    source->gguf = NULL;
}

void source_close(model_source *source) {
    if (!source) return;
    source_release_files(source);
    model_config_free(&source->model.config);
    info_free(&source->info);
    tokenizer_destroy(source->tokenizer);
    mem_free(source);
}

const model_config *source_config(const model_source *source) {
    return &source->model.config;
}

const layer_tensors *source_tensors(const model_source *source) {
    return source->binding.layers;
}

const model_info *source_info(const model_source *source) {
    return &source->info;
}

const tokenizer *source_tokenizer(const model_source *source) {
    return source->tokenizer;
}
