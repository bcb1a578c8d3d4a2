#include "format/stored_tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "format/folder.h"

pl_status tensor_table_open_file(tensor_table *table, const char *path, const file **out, pl_error *error) {
    if (!mem_reserve(&table->files, &table->file_capacity, table->file_count + 1, sizeof *table->files))
        return error_no_memory(error);
    file *f = mem_zalloc(1, sizeof *f);
    if (!f) return error_no_memory(error);
    table->files[table->file_count++] = f;
    *out = f;
    TRY(file_open(path, f, error));
    return refuse_lfs_pointer(f, error);
}

stored_tensor *tensor_table_append(tensor_table *table, const file *f, pl_string name) {
    if (!mem_reserve(&table->tensors, &table->capacity, table->count + 1, sizeof *table->tensors)) return NULL;
    char *copy = mem_strndup(name.data, name.length);
    if (!copy) return NULL;
    table->tensors[table->count] = (stored_tensor){.name = copy, .file = f};
    return &table->tensors[table->count++];
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const stored_tensor *)a)->name, ((const stored_tensor *)b)->name);
}

pl_status tensor_table_sort(tensor_table *table, pl_error *error) {
    if (table->count) qsort(table->tensors, table->count, sizeof *table->tensors, compare_names);
    for (size_t i = 1; i < table->count; i++) {
        const stored_tensor *tensor = &table->tensors[i];
        if (compare_names(tensor - 1, tensor) == 0)
            return error_set(error, PL_ERR_FORMAT, "%s: tensor %s occurs twice", tensor->file->path, tensor->name);
    }
    return PL_OK;
}

const stored_tensor *tensor_table_find(const tensor_table *table, const char *name) {
    stored_tensor key = {.name = (char *)name};
    return table->count ? bsearch(&key, table->tensors, table->count, sizeof key, compare_names) : NULL;
}

void tensor_table_free(tensor_table *table) {
    for (size_t i = 0; i < table->count; i++) mem_free(table->tensors[i].name);
    for (size_t i = 0; i < table->file_count; i++) {
        file_close(table->files[i]);
        mem_free(table->files[i]);
    }
    mem_free(table->tensors);
    mem_free(table->files);
    *table = (tensor_table){0};
}

bool stored_tensor_measure(stored_tensor *tensor) {
    const quant_traits *traits = tensor->traits;
    uint64_t cols = tensor->dims ? tensor->shape[tensor->dims - 1] : 1;
    if (cols % traits->block_values) return false;
    bool overflow = __builtin_mul_overflow(cols / traits->block_values, traits->block_bytes, &tensor->bytes);
    for (uint32_t i = 0; i + 1 < tensor->dims; i++)
        overflow |= __builtin_mul_overflow(tensor->bytes, tensor->shape[i], &tensor->bytes);
    return !overflow;
}

pl_status stored_tensor_check_extent(const stored_tensor *tensor, pl_error *error) {
    uint64_t size = tensor->file->size;
    if (tensor->offset <= size && tensor->bytes <= size - tensor->offset) return PL_OK;
    return error_set(error, PL_ERR_FORMAT,
                     "%s is cut short: its %" PRIu64 " bytes end before tensor %s does; download or copy it again",
                     tensor->file->path, size, tensor->name);
}
