#include "loader/export.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "loader/head.h"
#include "loader/head_parts.h"
#include "loader/source_parts.h"
#include "models/families.h"
#include "quant/blocks.h"

enum { CHUNK_BYTES = 2 << 20 };

typedef struct {
    const model_source *source;
    head_source *head; /* the model's own, if it is kept */
    gguf_writer *writer;
    export_options options;
    uint64_t written, total; /* parameters */
    pl_error *error;
} exporter;

static bool key_starts_with(const gguf_value *value, const char *prefix) {
    return text_starts_with(value->key, text_from(prefix));
}

/* A head that cannot be used is no reason to refuse its model. */
static pl_status open_head(exporter *e) {
    if (e->options.omits_head || !source_has_mtp(e->source)) return PL_OK;
    pl_error problem;
    pl_status status = head_open_mtp(e->source, &e->head, &problem);
    if (status == PL_ERR_MEMORY) return error_no_memory(e->error);
    if (status != PL_OK) notice_send(&e->source->notices, "the model's MTP head is left out: %s", problem.message);
    return PL_OK;
}

/* A family writes its keys as it reads its settings, so it reads them once more. */
static pl_status write_settings(const exporter *e) {
    const model_source *source = e->source;
    const conversion to = {e->writer, e->head != NULL};
    model_description again;
    pl_status status = source->gguf ? describe_from_gguf(source->gguf, &to, &again, e->error)
                                    : describe_from_json(source->config_json, &to, &again, e->error);
    model_config_free(&again.config);
    return status;
}

static pl_status copy_metadata(const exporter *e) {
    size_t count;
    const gguf_value *values = gguf_values(e->source->gguf, &count);
    for (size_t i = 0; i < count; i++)
        if (!key_starts_with(&values[i], "split.") && !key_starts_with(&values[i], "general.alignment"))
            gguf_put_value(e->writer, &values[i]);
    const model_description *model = &e->source->model;
    return model->draft_blocks || model->amends_gguf ? write_settings(e) : PL_OK;
}

static pl_status describe_folder(const exporter *e) {
    const model_source *source = e->source;
    const model_description *model = &source->model;
    if (model->gguf_lacks)
        return error_set(e->error, PL_ERR_UNSUPPORTED, "a %s GGUF cannot hold this model's %s; run the folder",
                         model->family->gguf_name, model->gguf_lacks);
    if (model->llama_cpp_ignores)
        notice_send(&source->notices, "llama.cpp ignores this model's %s, so its results will differ",
                    model->llama_cpp_ignores);
    TRY(write_settings(e));
    TRY(tokenizer_write_gguf(source->tokenizer, model->config.vocab_size, e->writer, e->error));
    info_to_gguf(&source->info, e->writer);
    return PL_OK;
}

static void describe_quantization(const exporter *e) {
    static const uint8_t file_types[QUANT_TYPE_END] = {
        [QUANT_F16] = 1, [QUANT_Q4_0] = 2, [QUANT_Q8_0] = 7, [QUANT_BF16] = 32};
    const model_source *source = e->source;
    gguf_put_u32(e->writer, "general.file_type", file_types[source->quant->type]);
    gguf_put_u32(e->writer, "general.quantization_version", 2);
    for (size_t i = 0; i < source->binding.view_count; i++) {
        const tensor_view *view = &source->binding.views[i];
        const quant_traits *from = view->stored->traits, *to = view->tensor.traits;
        if (from == to || from->block_values == 1 || to->block_values == 1) continue;
        notice_send(&source->notices, "quantizing %s again loses more than starting from the original", from->name);
        break;
    }
}

/* A file keeps the scales of NVFP4 weights in a tensor of their own, which has one for each matrix of a stack. */
static bool is_scaled(const tensor_view *view) {
    return view->tensor.traits->type == QUANT_SCALED_NVFP4;
}

static uint32_t scale_count(const tensor_view *view) {
    return is_scaled(view) && !view->place_in_gguf.first ? MAX(view->spec.experts, 1) : 0;
}

static void declare_scales(const exporter *e, const tensor_view *view, uint32_t block) {
    tensor_name name = tensor_name_of(GGUF_NAMES, block, view->spec.names.in_gguf, false);
    char *ending = strrchr(name.text, '.');
    snprintf(ending, strlen(ending) + 1, ".scale");
    gguf_writer_declare(e->writer, name.text, quant_traits_of(QUANT_F32), 0, scale_count(view));
}

static pl_status write_scales(const exporter *e, const tensor_view *view) {
    block_scaled_nvfp4 *row = mem_alloc(1, view_line_bytes(view));
    pl_status status = row ? PL_OK : error_no_memory(e->error);
    for (uint32_t i = 0, count = scale_count(view); status == PL_OK && i < count; i++) {
        status = view_read_lines(view, view->spec.outputs / count * i, 1, row, e->error);
        if (status == PL_OK) status = gguf_writer_write(e->writer, row->scale, sizeof row->scale, e->error);
    }
    mem_free(row);
    return status;
}

/* Returns the bytes that are left. */
static size_t drop_scales(char *blocks, size_t bytes) {
    size_t count = bytes / sizeof(block_scaled_nvfp4);
    for (size_t i = 0; i < count; i++)
        memmove(blocks + i * sizeof(block_nvfp4), blocks + i * sizeof(block_scaled_nvfp4), sizeof(block_nvfp4));
    return count * sizeof(block_nvfp4);
}

/* Unless `one_block` is 0, all the tensors go in that block. */
static void declare_views(const exporter *e, const model_binding *binding, uint32_t one_block) {
    const tensor_view *end = binding->views + binding->view_count;
    for (const tensor_view *view = binding->views; view < end; view++)
        declare_in_gguf(e->writer, &view->spec, one_block ? one_block : view->block, view->is_bias, view->place_in_gguf,
                        is_scaled(view) ? quant_traits_of(QUANT_NVFP4) : view->tensor.traits);
    for (const tensor_view *view = binding->views; view < end; view++)
        if (scale_count(view)) declare_scales(e, view, one_block ? one_block : view->block);
}

static void declare_tensors(const exporter *e) {
    for (divisor_kind kind = 0; kind < DIVISOR_KINDS; kind++) {
        uint32_t count = e->source->model.rope_divisors[kind].count;
        if (count) gguf_writer_declare(e->writer, divisors_name(kind), quant_traits_of(QUANT_F32), 0, count);
    }
    declare_views(e, &e->source->binding, 0);
    if (e->head) declare_views(e, head_source_binding(e->head), e->source->model.config.blocks);
}

/* Reads through the view's tensor where it can, since a LoRA adapter may have been merged into that. */
static pl_status read_lines(const tensor_view *view, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const weight_tensor *tensor = &view->tensor;
    if (view->inputs) return tensor->read(tensor, first, count, out, error);
    return count == tensor->cols ? tensor->read(tensor, 0, 1, out, error)
                                 : view_read_lines(view, first, count, out, error);
}

/* `chunk` has room for twice `count` lines. */
static pl_status write_lines(exporter *e, const tensor_view *view, uint32_t first, uint32_t count, bool interleave,
                             char *chunk) {
    size_t line_bytes = view_line_bytes(view), bytes = count * line_bytes;
    char *lines = interleave ? chunk + bytes : chunk;
    TRY(read_lines(view, first, count, lines, e->error));
    for (uint32_t line = 0; interleave && line < count; line++)
        memcpy(chunk + interleaved_line(line, count) * line_bytes, lines + line * line_bytes, line_bytes);
    TRY(gguf_writer_write(e->writer, chunk, is_scaled(view) ? drop_scales(chunk, bytes) : bytes, e->error));
    e->written += (uint64_t)count * MAX(view->inputs, 1);
    if (!e->options.progress || e->options.progress(e->options.user, (double)e->written / (double)e->total))
        return PL_OK;
    return error_set(e->error, PL_ERR_CANCELLED, "interrupted; nothing was written");
}

static pl_status write_tensor(exporter *e, const tensor_view *view) {
    bool interleave = model_file_interleaves(&e->source->model) && view->spec.rotary_head_dim;
    uint32_t outputs = view->spec.outputs;
    uint32_t step = interleave ? view->spec.rotary_head_dim : (uint32_t)ceil_div(CHUNK_BYTES, view_line_bytes(view));
    char *chunk = mem_alloc(2 * (size_t)MIN(step, outputs), view_line_bytes(view));
    pl_status status = chunk ? PL_OK : error_no_memory(e->error);
    for (uint32_t first = 0; status == PL_OK && first < outputs; first += step)
        status = write_lines(e, view, first, MIN(step, outputs - first), interleave, chunk);
    mem_free(chunk);
    return status;
}

static pl_status write_views(exporter *e, const model_binding *binding) {
    for (size_t i = 0; i < binding->view_count; i++) TRY(write_tensor(e, &binding->views[i]));
    for (size_t i = 0; i < binding->view_count; i++)
        if (scale_count(&binding->views[i])) TRY(write_scales(e, &binding->views[i]));
    return PL_OK;
}

static uint64_t count_parameters(const model_binding *binding) {
    uint64_t count = 0;
    for (size_t i = 0; i < binding->view_count; i++)
        count += (uint64_t)binding->views[i].tensor.rows * binding->views[i].tensor.cols;
    return count;
}

static pl_status write_file(exporter *e, const char *path) {
    const model_source *source = e->source;
    const model_description *model = &source->model;
    TRY(open_head(e));
    e->total = source->info.parameters + (e->head ? count_parameters(head_source_binding(e->head)) : 0);
    TRY(source->gguf ? copy_metadata(e) : describe_folder(e));
    if (source->quant) describe_quantization(e);
    declare_tensors(e);
    TRY(gguf_writer_begin(e->writer, path, e->error));
    for (divisor_kind kind = 0; kind < DIVISOR_KINDS; kind++) {
        size_t bytes = model->rope_divisors[kind].count * sizeof(float);
        if (bytes) TRY(gguf_writer_write(e->writer, model->rope_divisors[kind].values, bytes, e->error));
    }
    TRY(write_views(e, &source->binding));
    if (e->head) TRY(write_views(e, head_source_binding(e->head)));
    return gguf_writer_finish(e->writer, e->error);
}

static pl_status refuse_own_file(const char *output, const char *own, pl_error *error) {
    return error_set(error, PL_ERR_INVALID, "%s is a file of the model itself (%s); choose another output", output,
                     own);
}

/* Any file in a model's folder may belong to it, except a GGUF file, which an earlier conversion may have left. */
static pl_status check_folder(const char *folder, const char *output, const struct stat *target, pl_error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT ? PL_OK : error_set(error, PL_ERR_IO, "cannot list %s: %s", folder, strerror(errno));
    pl_status status = PL_OK;
    for (const struct dirent *item; status == PL_OK && (item = readdir(listing));) {
        char path[PATH_MAX];
        const char *extension = strrchr(item->d_name, '.');
        if (extension && strcmp(extension, ".gguf") == 0) continue;
        status = file_join(folder, item->d_name, path, error);
        if (status == PL_OK && file_is_at(target, path)) status = refuse_own_file(output, path, error);
    }
    closedir(listing);
    return status;
}

static pl_status check_output(const model_source *source, const char *output, pl_error *error) {
    struct stat target;
    if (stat(output, &target) != 0 || !S_ISREG(target.st_mode)) return PL_OK;
    size_t count;
    const file *const *weights = source_files(source, &count);
    for (size_t i = 0; i < count; i++)
        if (file_is_at(&weights[i]->opened, output)) return refuse_own_file(output, weights[i]->path, error);
    const file *lora;
    for (size_t i = 0; (lora = source_lora_file(source, i)); i++)
        if (file_is_at(&lora->opened, output)) return refuse_own_file(output, lora->path, error);
    if (source->gguf) return PL_OK;
    char folder[PATH_MAX], templates[PATH_MAX];
    const char *config = source->config_file.path;
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(config, '/') - config), config);
    TRY(check_folder(folder, output, &target, error));
    TRY(file_join(folder, MORE_TEMPLATES_FOLDER, templates, error));
    return check_folder(templates, output, &target, error);
}

pl_status source_export(const model_source *source, const char *path, const export_options *options, pl_error *error) {
    exporter e = {.source = source, .options = options ? *options : (export_options){0}, .error = error};
    TRY(check_output(source, path, error));
    TRY(gguf_writer_create(&e.writer, error));
    pl_status status = write_file(&e, path);
    gguf_writer_destroy(e.writer);
    head_close(e.head);
    return status;
}
