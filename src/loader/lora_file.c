#include "loader/lora_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "format/folder.h"
#include "format/safetensors.h"
#include "loader/lora_config.h"

#define PEFT_WEIGHTS "adapter_model.safetensors"
#define PEFT_PREFIX "base_model.model."
#define ALPHA_KEY "adapter.lora.alpha"

enum { MAX_RANK = 4096, MAX_NAME = 256 };

static bool ends_with(const char *name, const char *ending) {
    size_t length = strlen(name);
    return length >= strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0;
}

/* ---- Pairing the tensors ---- */

/* How the names of a pair end, and what takes the place of that in the name of the model's tensor. */
typedef struct {
    const char *a, *b, *changed;
} pair_endings;

static const pair_endings *endings_of(const lora_file *lora, const char *name) {
    static const pair_endings in_gguf[] = {{".lora_a", ".lora_b", ""}, {0}};
    static const pair_endings in_peft[] = {
        {".lora_A.weight", ".lora_B.weight", ".weight"}, {".lora_embedding_A", ".lora_embedding_B", ".weight"}, {0}};
    for (const pair_endings *e = lora->gguf ? in_gguf : in_peft; e->a; e++)
        if (ends_with(name, e->a) || ends_with(name, e->b)) return e;
    return NULL;
}

static pl_status check_factor(const stored_tensor *factor, pl_error *error) {
    if (strstr(factor->name, ".experts.") || strstr(factor->name, "_exps."))
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "tensor %s changes routed experts, which is not supported; merge the adapter with PEFT",
                         factor->name);
    if (factor->dims != 2 || !factor->shape[0] || !factor->shape[1])
        return error_set(error, PL_ERR_UNSUPPORTED, "tensor %s is not a matrix", factor->name);
    if (!factor->traits)
        return error_set(error, PL_ERR_UNSUPPORTED, "tensor %s has the type %s, which is not supported", factor->name,
                         factor->type_name);
    return PL_OK;
}

/* Fills in the pair, apart from its scale, and gives the shape of its product. */
static pl_status measure_pair(const lora_file *lora, lora_pair *pair, uint64_t shape[2], pl_error *error) {
    const stored_tensor *a = pair->a, *b = pair->b;
    TRY(check_factor(a, error));
    TRY(check_factor(b, error));
    pair->is_embedding = ends_with(a->name, ".lora_embedding_A") || ends_with(a->name, "token_embd.weight.lora_a");
    size_t rank_axis = pair->is_embedding && lora->gguf;
    uint64_t rank = a->shape[rank_axis];
    if (rank != b->shape[1])
        return error_set(error, PL_ERR_FORMAT, "tensor %s has the rank %" PRIu64 ", but %s has %" PRIu64, a->name, rank,
                         b->name, b->shape[1]);
    if (rank > MAX_RANK)
        return error_set(error, PL_ERR_UNSUPPORTED, "tensor %s has a rank above %d", a->name, MAX_RANK);
    if (pair->is_embedding && b->traits->block_values > 1)
        return error_set(error, PL_ERR_UNSUPPORTED, "tensor %s is quantized; convert the adapter to f16", b->name);
    pair->rank = (uint32_t)rank;
    shape[pair->is_embedding] = b->shape[0];
    shape[!pair->is_embedding] = a->shape[!rank_axis];
    return PL_OK;
}

/* Until the changes are sorted, each one's offset is the index of its pair. */
static pl_status add_change(lora_file *lora, lora_pair pair, const char *name, lora_pair *pairs, pl_error *error) {
    if (!lora->gguf && text_starts_with(text_from(name), text_from(PEFT_PREFIX))) name += strlen(PEFT_PREFIX);
    stored_tensor *change = tensor_table_append(&lora->changes, pair.a->file, text_from(name));
    if (!change) return error_no_memory(error);
    change->traits = quant_traits_of(QUANT_F32);
    change->dims = 2;
    change->offset = lora->changes.count - 1;
    pairs[change->offset] = pair;
    return measure_pair(lora, &pairs[change->offset], change->shape, error);
}

static pl_status take_tensor(lora_file *lora, const stored_tensor *tensor, const notice_sink *notices, lora_pair *pairs,
                             pl_error *error) {
    if (!lora->gguf && ends_with(tensor->name, ".base_layer.weight")) {
        notice_send(notices, "the adapter's %s is taken to be a copy of the model's own, and is not read",
                    tensor->name);
        return PL_OK;
    }
    const pair_endings *endings = endings_of(lora, tensor->name);
    if (!endings || strlen(tensor->name) >= MAX_NAME)
        return error_set(error, PL_ERR_UNSUPPORTED, "tensor %s is not one of LoRA's A and B matrices", tensor->name);
    char name[MAX_NAME];
    int stem = (int)(strlen(tensor->name) - strlen(endings->a));
    bool is_a = ends_with(tensor->name, endings->a);
    snprintf(name, sizeof name, "%.*s%s", stem, tensor->name, is_a ? endings->b : endings->a);
    const stored_tensor *other = tensor_table_find(lora_file_tensors(lora), name);
    if (!other) return error_set(error, PL_ERR_FORMAT, "tensor %s is missing", name);
    snprintf(name, sizeof name, "%.*s%s", stem, tensor->name, endings->changed);
    return is_a ? add_change(lora, (lora_pair){tensor, .b = other}, name, pairs, error) : PL_OK;
}

static pl_status pair_tensors(lora_file *lora, const notice_sink *notices, pl_error *error) {
    const tensor_table *table = lora_file_tensors(lora);
    lora_pair *unsorted = mem_zalloc(table->count + 1, sizeof *unsorted);
    lora->pairs = mem_zalloc(table->count + 1, sizeof *lora->pairs);
    pl_status status = unsorted && lora->pairs ? PL_OK : error_no_memory(error);
    for (size_t i = 0; status == PL_OK && i < table->count; i++)
        status = take_tensor(lora, &table->tensors[i], notices, unsorted, error);
    if (status == PL_OK && !lora->changes.count) status = error_set(error, PL_ERR_FORMAT, "it has no A and B matrices");
    if (status == PL_OK) status = tensor_table_sort(&lora->changes, error);
    for (size_t i = 0; status == PL_OK && i < lora->changes.count; i++)
        lora->pairs[i] = unsorted[lora->changes.tensors[i].offset];
    mem_free(unsorted);
    if (status != PL_OK) error_prefix(error, "%s", table->files[0]->path);
    return status;
}

/* ---- llama.cpp's form ---- */

static pl_status check_gguf_keys(const gguf_file *gguf, pl_error *error) {
    pl_string type = {0};
    TRY(gguf_get_string(gguf, "adapter.type", &type, error));
    if (!text_is(type, "lora"))
        return error_set(error, PL_ERR_FORMAT, "%s is not a LoRA adapter: its adapter.type is not \"lora\"",
                         gguf_path(gguf));
    size_t count;
    const gguf_value *values = gguf_values(gguf, &count);
    for (size_t i = 0; i < count; i++) {
        pl_string key = values[i].key;
        if (text_starts_with(key, text_from("adapter.")) && !text_is(key, "adapter.type") && !text_is(key, ALPHA_KEY) &&
            !text_is(key, "adapter.lora.task_name") && !text_is(key, "adapter.lora.prompt_prefix"))
            return error_set(error, PL_ERR_UNSUPPORTED, "%s: %.*s is not supported", gguf_path(gguf),
                             (int)MIN(key.length, MAX_NAME), key.data);
    }
    return PL_OK;
}

static pl_status open_gguf(const char *path, const notice_sink *notices, lora_file *lora, pl_error *error) {
    float alpha = 0; /* which llama.cpp takes for a scale of 1 */
    TRY(gguf_open(path, &lora->gguf, error));
    TRY(check_gguf_keys(lora->gguf, error));
    TRY(gguf_get_string(lora->gguf, "general.architecture", &lora->architecture, error));
    TRY(gguf_get_float(lora->gguf, ALPHA_KEY, &alpha, error));
    if (!isfinite(alpha)) return error_set(error, PL_ERR_FORMAT, "%s: " ALPHA_KEY " is not finite", path);
    TRY(pair_tensors(lora, notices, error));
    for (size_t i = 0; i < lora->changes.count; i++)
        lora->pairs[i].scale = alpha != 0 ? (float)((double)alpha / lora->pairs[i].rank) : 1;
    return PL_OK;
}

/* ---- PEFT's form ---- */

static pl_status in_config(const lora_file *lora, pl_status status, pl_error *error) {
    if (status != PL_OK) error_prefix(error, "%s", lora->config_file.path);
    return status;
}

/* The config stays open, so that what the disk cache hashes is what was parsed. */
static pl_status open_peft(const char *folder, const char *weights, const notice_sink *notices, lora_file *lora,
                           pl_error *error) {
    char path[PATH_MAX];
    TRY(file_join(folder, "adapter_config.json", path, error));
    if (!file_exists(path))
        return error_set(error, PL_ERR_IO, "%s is missing, and an adapter from PEFT cannot be applied without it",
                         path);
    TRY(file_open(path, &lora->config_file, error));
    TRY(folder_read_json(folder, "adapter_config.json", &lora->config, error));
    TRY(file_check_in_place(&lora->config_file, error));
    TRY(in_config(lora, lora_config_check(lora->config, error), error));
    if (!file_exists(weights))
        return error_set(error, PL_ERR_IO, "%s is missing; an adapter_model.bin must be saved again as safetensors",
                         weights);
    TRY(safetensors_open_file(weights, &lora->safetensors, error));
    TRY(pair_tensors(lora, notices, error));
    return in_config(lora, lora_config_set_scales(lora->config, &lora->changes, lora->pairs, error), error);
}

pl_status lora_file_open(const char *path, const notice_sink *notices, lora_file *out, pl_error *error) {
    char other[PATH_MAX];
    if (file_is_folder(path)) {
        TRY(file_join(path, PEFT_WEIGHTS, other, error));
        return open_peft(path, other, notices, out, error);
    }
    if (!ends_with(path, ".safetensors") || !file_exists(path)) return open_gguf(path, notices, out, error);
    const char *slash = strrchr(path, '/');
    snprintf(other, sizeof other, "%.*s", slash ? (int)MAX(slash - path, 1) : 1, slash ? path : ".");
    return open_peft(other, path, notices, out, error);
}

void lora_file_close(lora_file *lora) {
    mem_free(lora->pairs);
    tensor_table_free(&lora->changes);
    json_decref(lora->config);
    file_close(&lora->config_file);
    tensor_table_free(&lora->safetensors);
    gguf_close(lora->gguf);
    *lora = (lora_file){0};
}
