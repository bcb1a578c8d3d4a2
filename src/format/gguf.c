#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "format/gguf.h"
#include "format/gguf_header.h"

#define SHARD_SUFFIX "-%05d-of-%05d.gguf"

struct gguf_file {
    gguf_header header; /* of the first shard */
    tensor_table table;
    const char *path;
};

typedef struct {
    int index, count;
} shard_place;

static bool is_one_integer(const gguf_value *value) {
    return !value->is_array && (value->type <= GGUF_I32 || value->type == GGUF_U64 || value->type == GGUF_I64);
}

static int64_t integer_or(const gguf_header *header, const char *key, int64_t absent) {
    const gguf_value *value = gguf_header_find(header, key);
    return value && is_one_integer(value) ? gguf_int_at(value, 0) : absent;
}

static pl_status read_shard(gguf_file *gguf, const char *path, gguf_header *header, shard_place *place,
                            pl_error *error) {
    const file *f;
    TRY(tensor_table_open_file(&gguf->table, path, &f, error));
    TRY(gguf_header_read(f, header, &gguf->table, error));
    int64_t index = integer_or(header, "split.no", 0), count = integer_or(header, "split.count", 1);
    if (count == 0) count = 1; /* what merging the shards leaves */
    if (index < 0 || index >= count || count > UINT16_MAX)
        return error_set(error, PL_ERR_FORMAT, "%s is corrupt: it claims to be part %" PRId64 " of %" PRId64, path,
                         index, count);
    *place = (shard_place){(int)index, (int)count};
    return PL_OK;
}

static pl_status read_sibling(gguf_file *gguf, const char *path, shard_place wanted, pl_error *error) {
    if (!file_exists(path))
        return error_set(error, PL_ERR_IO, "%s is missing; put all %d parts of the model in one folder", path,
                         wanted.count);
    gguf_header header = {0};
    shard_place place;
    pl_status status = read_shard(gguf, path, &header, &place, error);
    if (status == PL_OK && (place.index != wanted.index || place.count != wanted.count))
        status = error_set(error, PL_ERR_FORMAT, "%s holds part %d of %d, which is not what its name says", path,
                           place.index + 1, place.count);
    if (status != PL_OK || wanted.index != 0) {
        gguf_header_free(&header);
        return status;
    }
    gguf_header_free(&gguf->header);
    gguf->header = header;
    gguf->path = gguf->table.files[gguf->table.file_count - 1]->path;
    return PL_OK;
}

static pl_status read_siblings(gguf_file *gguf, const char *path, shard_place given, pl_error *error) {
    char suffix[48];
    size_t length = strlen(path);
    size_t suffix_length = (size_t)snprintf(suffix, sizeof suffix, SHARD_SUFFIX, given.index + 1, given.count);
    if (length < suffix_length || strcmp(path + length - suffix_length, suffix) != 0)
        return error_set(error, PL_ERR_FORMAT, "%s is part of a split model, so its name must end in %s", path, suffix);
    for (int index = 0; index < given.count; index++) {
        if (index == given.index) continue;
        buf name = {0};
        buf_printf(&name, "%.*s" SHARD_SUFFIX, (int)(length - suffix_length), path, index + 1, given.count);
        pl_status status = name.failed ? error_no_memory(error)
                                       : read_sibling(gguf, name.data, (shard_place){index, given.count}, error);
        buf_free(&name);
        TRY(status);
    }
    int64_t found = (int64_t)gguf->table.count, stated = integer_or(&gguf->header, "split.tensors.count", found);
    if (stated == found) return PL_OK;
    return error_set(error, PL_ERR_FORMAT,
                     "%s: the parts hold %" PRId64 " tensors, not %" PRId64 "; download them again", path, found,
                     stated);
}

static pl_status read_all(gguf_file *gguf, const char *path, pl_error *error) {
    shard_place place;
    TRY(read_shard(gguf, path, &gguf->header, &place, error));
    gguf->path = gguf->table.files[0]->path;
    if (place.count > 1) TRY(read_siblings(gguf, path, place, error));
    return tensor_table_sort(&gguf->table, error);
}

pl_status gguf_open(const char *path, gguf_file **out, pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) return error_no_memory(error);
    pl_status status = read_all(*out, path, error);
    if (status == PL_OK) return PL_OK;
    gguf_close(*out);
    *out = NULL;
    return status;
}

void gguf_close(gguf_file *gguf) {
    if (!gguf) return;
    gguf_header_free(&gguf->header);
    tensor_table_free(&gguf->table);
    mem_free(gguf);
}

const char *gguf_path(const gguf_file *gguf) {
    return gguf->path;
}

const tensor_table *gguf_tensors(const gguf_file *gguf) {
    return &gguf->table;
}

const gguf_value *gguf_values(const gguf_file *gguf, size_t *count) {
    *count = gguf->header.value_count;
    return gguf->header.values;
}

pl_status gguf_measure_header(const file *f, uint64_t *bytes, pl_error *error) {
    return gguf_header_measure(f, bytes, error);
}

const gguf_value *gguf_find(const gguf_file *gguf, const char *key) {
    return gguf_header_find(&gguf->header, key);
}

static pl_status wrong_type(const gguf_file *gguf, const char *key, const char *wanted, pl_error *error) {
    return error_set(error, PL_ERR_FORMAT, "%s: %s is not %s", gguf->path, key, wanted);
}

pl_status gguf_get_int(const gguf_file *gguf, const char *key, int64_t *out, pl_error *error) {
    const gguf_value *value = gguf_find(gguf, key);
    if (!value) return PL_OK;
    if (!is_one_integer(value)) return wrong_type(gguf, key, "an integer", error);
    *out = gguf_int_at(value, 0);
    return PL_OK;
}

pl_status gguf_get_float(const gguf_file *gguf, const char *key, float *out, pl_error *error) {
    const gguf_value *value = gguf_find(gguf, key);
    if (!value) return PL_OK;
    bool is_number = !value->is_array && value->type != GGUF_STRING && value->type != GGUF_BOOL;
    if (!is_number || !(fabs(gguf_float_at(value, 0)) <= FLT_MAX))
        return wrong_type(gguf, key, "a finite number", error);
    *out = (float)gguf_float_at(value, 0);
    return PL_OK;
}

pl_status gguf_get_bool(const gguf_file *gguf, const char *key, bool *out, pl_error *error) {
    const gguf_value *value = gguf_find(gguf, key);
    if (!value) return PL_OK;
    if (value->is_array || value->type != GGUF_BOOL) return wrong_type(gguf, key, "true or false", error);
    *out = gguf_int_at(value, 0) != 0;
    return PL_OK;
}

pl_status gguf_get_string(const gguf_file *gguf, const char *key, pl_string *out, pl_error *error) {
    const gguf_value *value = gguf_find(gguf, key);
    if (!value) return PL_OK;
    if (value->is_array || value->type != GGUF_STRING) return wrong_type(gguf, key, "a string", error);
    *out = value->strings[0];
    return PL_OK;
}

pl_status gguf_get_array(const gguf_file *gguf, const char *key, gguf_type type, const gguf_value **out,
                         pl_error *error) {
    const gguf_value *value = gguf_find(gguf, key);
    if (!value) return PL_OK;
    if (!value->is_array || value->type != type) return wrong_type(gguf, key, "an array of the right type", error);
    *out = value;
    return PL_OK;
}
