#include "format/safetensors.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"

enum { MAX_HEADER_BYTES = 100 * 1000 * 1000, MAX_HEADER_DEPTH = 8 };

#define WHOLE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

static bool read_size(const json_t *array, size_t index, uint64_t *out) {
    const json_t *value = json_array_get(array, index);
    *out = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

/* False if the entry is malformed. */
static bool describe(stored_tensor *tensor, const json_t *entry, uint64_t data_start) {
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape"), *offsets = json_object_get(entry, "data_offsets");
    uint64_t begin, end;
    if (!type || !json_is_array(shape) || json_array_size(shape) > TENSOR_MAX_DIMS) return false;
    if (!read_size(offsets, 0, &begin) || !read_size(offsets, 1, &end) || end < begin) return false;
    tensor->dims = (uint32_t)json_array_size(shape);
    for (uint32_t i = 0; i < tensor->dims; i++)
        if (!read_size(shape, i, &tensor->shape[i])) return false;

    const quant_traits *traits = quant_traits_named(type);
    tensor->traits = traits && traits->block_values == 1 ? traits : NULL;
    snprintf(tensor->type_name, sizeof tensor->type_name, "%s", type);
    tensor->offset = data_start + begin;
    tensor->bytes = end - begin;
    return !tensor->traits || (stored_tensor_measure(tensor) && tensor->bytes == end - begin);
}

static pl_status add_tensors(tensor_table *table, const file *f, json_t *header, uint64_t data_start, pl_error *error) {
    const char *name;
    json_t *entry;
    uint64_t total = 0;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0) continue;
        stored_tensor *tensor = tensor_table_append(table, f, text_from(name));
        if (!tensor) return error_no_memory(error);
        if (!describe(tensor, entry, data_start))
            return error_set(error, PL_ERR_FORMAT, "%s is corrupt: tensor %s has a wrong shape or place", f->path,
                             name);
        TRY(stored_tensor_check_extent(tensor, error));
        total += tensor->bytes;
        if (total > f->size - data_start)
            return error_set(error, PL_ERR_FORMAT, "%s is corrupt or cut short: its tensors do not fit in it", f->path);
    }
    return PL_OK;
}

static pl_status parse_header(const file *f, size_t length, json_t **out, pl_error *error) {
    char *text = mem_alloc(length, 1);
    if (!text) return error_no_memory(error);
    pl_status status = file_read_at(f, sizeof(uint64_t), text, length, error);
    if (status == PL_OK) status = json_read_text(text, length, MAX_HEADER_DEPTH, out, error);
    mem_free(text);
    if (status == PL_ERR_INVALID || (status == PL_OK && !json_is_object(*out)))
        return error_set(error, PL_ERR_FORMAT, "%s is corrupt: its header is not a JSON object", f->path);
    return status;
}

static pl_status read_file(tensor_table *table, const char *path, pl_error *error) {
    const file *f;
    uint64_t length;
    TRY(tensor_table_open_file(table, path, &f, error));
    TRY(file_read_at(f, 0, &length, sizeof length, error));
    if (length > MAX_HEADER_BYTES) return error_set(error, PL_ERR_FORMAT, "%s is not a safetensors file", path);
    if (sizeof length + length > f->size)
        return error_set(error, PL_ERR_FORMAT, "%s is cut short in its header; download or copy it again", path);
    json_t *header = NULL;
    pl_status status = parse_header(f, length, &header, error);
    if (status == PL_OK) status = add_tensors(table, f, header, sizeof length + length, error);
    json_decref(header);
    return status;
}

static bool is_open(const tensor_table *table, const char *path) {
    for (size_t i = 0; i < table->file_count; i++)
        if (strcmp(table->files[i]->path, path) == 0) return true;
    return false;
}

static pl_status read_shards(tensor_table *table, const char *folder, json_t *weight_map, pl_error *error) {
    const char *tensor;
    json_t *shard;
    if (!json_object_size(weight_map))
        return error_set(error, PL_ERR_FORMAT, "%s/" INDEX_NAME " has no weight_map", folder);
    json_object_foreach(weight_map, tensor, shard) {
        const char *name = json_string_value(shard);
        if (!name || strchr(name, '/'))
            return error_set(error, PL_ERR_FORMAT, "%s/" INDEX_NAME " does not place %s in a file of that folder",
                             folder, tensor);
        char path[PATH_MAX];
        TRY(file_join(folder, name, path, error));
        if (!is_open(table, path)) TRY(read_file(table, path, error));
    }
    return PL_OK;
}

static bool holds(const char *folder, const char *name) {
    char path[PATH_MAX];
    return file_join(folder, name, path, NULL) == PL_OK && file_exists(path);
}

static pl_status explain_no_weights(const char *folder, pl_error *error) {
    if (holds(folder, "pytorch_model.bin") || holds(folder, "pytorch_model.bin.index.json"))
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "%s has its weights only as pytorch_model.bin; load it in transformers and call "
                         "save_pretrained to get safetensors, or use a GGUF file",
                         folder);
    return error_set(error, PL_ERR_IO, "%s has no weights: neither " WHOLE_NAME " nor " INDEX_NAME " is there", folder);
}

pl_status safetensors_open(const char *folder, tensor_table *table, pl_error *error) {
    bool whole = holds(folder, WHOLE_NAME);
    if (!whole && !holds(folder, INDEX_NAME)) return explain_no_weights(folder, error);
    char path[PATH_MAX];
    TRY(file_join(folder, whole ? WHOLE_NAME : INDEX_NAME, path, error));
    json_t *index = NULL;
    pl_status status = whole ? read_file(table, path, error) : json_read_file(path, &index, error);
    if (status == PL_OK && !whole) status = read_shards(table, folder, json_object_get(index, "weight_map"), error);
    json_decref(index);
    return status == PL_OK ? tensor_table_sort(table, error) : status;
}

pl_status safetensors_open_file(const char *path, tensor_table *table, pl_error *error) {
    TRY(read_file(table, path, error));
    return tensor_table_sort(table, error);
}
