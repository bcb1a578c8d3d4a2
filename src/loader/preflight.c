/* Reads a model's config or headers while its weights are still missing. */
#include "loader/preflight.h"

#include <stdio.h>

#include "base/file.h"
#include "base/mem.h"
#include "format/folder.h"
#include "loader/head.h"
#include "models/families.h"

enum { MAX_SAFETENSORS_HEADER_BYTES = 100 * 1000 * 1000 };

pl_status preflight_config(const char *folder, pl_error *error) {
    json_t *config;
    TRY(folder_read_json(folder, "config.json", &config, error));
    model_description model;
    pl_status status = describe_from_json(config, NULL, &model, error);
    if (status != PL_OK) error_prefix(error, "config.json");
    model_config_free(&model.config);
    json_decref(config);
    return status;
}

bool preflight_is_head(const char *path) {
    head_kind kind;
    return head_kind_at(path, &kind, NULL) == PL_OK && kind != NOT_A_HEAD;
}

/* A safetensors file starts with the length of the JSON that follows. */
static pl_status measure_safetensors(const file *f, uint64_t *bytes, pl_error *error) {
    uint64_t length = 0;
    if (f->size >= sizeof length) TRY(file_read_at(f, 0, &length, sizeof length, error));
    *bytes = sizeof length + (length <= MAX_SAFETENSORS_HEADER_BYTES ? length : 0);
    return PL_OK;
}

pl_status preflight_header_bytes(const char *path, bool is_gguf, uint64_t *bytes, pl_error *error) {
    file f;
    TRY(file_open(path, &f, error));
    pl_status status = is_gguf ? gguf_measure_header(&f, bytes, error) : measure_safetensors(&f, bytes, error);
    if (status == PL_OK) *bytes = MIN(*bytes, f.size);
    file_close(&f);
    return status;
}

pl_status preflight_gguf(const char *path, gguf_preflight *out, pl_error *error) {
    gguf_file *gguf;
    TRY(gguf_open(path, &gguf, error));
    *out = (gguf_preflight){0};
    _Static_assert(COUNT_OF(out->ranges) >= DIVISOR_KINDS, "there is a range for each tensor");
    for (divisor_kind kind = 0; kind < DIVISOR_KINDS; kind++) {
        const stored_tensor *divisors = tensor_table_find(gguf_tensors(gguf), divisors_name(kind));
        if (!divisors || !divisors->bytes || divisors->bytes > OP_MAX_HEAD_DIM / 2 * sizeof(float)) continue;
        preflight_range *range = &out->ranges[out->range_count++];
        snprintf(range->path, sizeof range->path, "%s", divisors->file->path);
        range->offset = divisors->offset;
        range->bytes = divisors->bytes;
    }
    gguf_close(gguf);
    return PL_OK;
}
