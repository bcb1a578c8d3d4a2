/* A header's length is not stored, so it is walked twice. The first walk reads as much as it needs and checks every
 * count against the file; the second, over bytes that no longer move, keeps pointers. */
#include "format/gguf_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { READ_STEP = 256 << 10, MAX_HEADER_BYTES = 512 << 20, MAX_ENTRIES = 1 << 20, GGUF_MAX_DIMS = 4 };

typedef struct {
    const file *file;
    gguf_header *header;
    size_t loaded, capacity, at;
    size_t string_count;
    tensor_table *table; /* NULL during the first walk */
    pl_error *error;
} walker;

static pl_status corrupt(const walker *w, const char *what) {
    return error_set(w->error, PL_ERR_FORMAT, "%s is corrupt: %s, near byte %zu", w->file->path, what, w->at);
}

/* Moves past count * size bytes, reading them if need be. */
static pl_status skip(walker *w, uint64_t count, size_t size) {
    if (count > (w->file->size - w->at) / size)
        return error_set(w->error, PL_ERR_FORMAT, "%s is cut short or corrupt in its header; download or copy it again",
                         w->file->path);
    size_t end = w->at + count * size;
    if (end > MAX_HEADER_BYTES) return corrupt(w, "the header is too large");
    if (end > w->loaded) {
        size_t wanted = MIN(end + READ_STEP, w->file->size);
        if (!mem_reserve(&w->header->bytes, &w->capacity, wanted, 1)) return error_no_memory(w->error);
        TRY(file_read_at(w->file, w->loaded, w->header->bytes + w->loaded, wanted - w->loaded, w->error));
        w->loaded = wanted;
    }
    w->at = end;
    return PL_OK;
}

static pl_status take(walker *w, void *out, size_t size) {
    TRY(skip(w, size, 1));
    memcpy(out, w->header->bytes + w->at - size, size);
    return PL_OK;
}

static pl_status take_string(walker *w, pl_string *out) {
    uint64_t length;
    TRY(take(w, &length, sizeof length));
    TRY(skip(w, length, 1));
    *out = (pl_string){w->header->bytes + w->at - length, length};
    return PL_OK;
}

static pl_status walk_elements(walker *w, gguf_value *value) {
    if (value->type != GGUF_STRING) return skip(w, value->count, gguf_type_bytes(value->type));
    pl_string *strings = w->table ? w->header->strings + w->string_count : NULL, unused;
    for (size_t i = 0; i < value->count; i++) TRY(take_string(w, strings ? &strings[i] : &unused));
    value->strings = strings;
    w->string_count += value->count;
    return PL_OK;
}

static pl_status walk_value(walker *w, gguf_value *value) {
    uint32_t type;
    uint64_t count = 1;
    TRY(take_string(w, &value->key));
    TRY(take(w, &type, sizeof type));
    value->is_array = type == GGUF_ARRAY;
    if (value->is_array) {
        TRY(take(w, &type, sizeof type));
        TRY(take(w, &count, sizeof count));
    }
    if (type == GGUF_ARRAY || type >= GGUF_TYPE_END) return corrupt(w, "a metadata value has an unknown type");
    value->type = type;
    value->count = count;
    size_t start = w->at;
    TRY(walk_elements(w, value));
    value->stored = (pl_string){w->header->bytes + start, w->at - start};
    return PL_OK;
}

static void set_type(stored_tensor *tensor, uint32_t type) {
    static const char *const unsupported[] = {
        [9] = "q8_1", [15] = "q8_k",     [24] = "i8",       [25] = "i16",      [26] = "i32",     [27] = "i64",
        [28] = "f64", [31] = "q4_0_4_4", [32] = "q4_0_4_8", [33] = "q4_0_8_8", [43] = "f8_e4m3",
    };
    enum { OLLAMAS_MXFP4 = 4 }; /* which Ollama used before llama.cpp gave the type a number */
    if (type == OLLAMAS_MXFP4) tensor->encoding = ENCODING_MXFP4_NEIGHBOURS;
    if (type < QUANT_FILE_TYPE_END) tensor->traits = quant_traits_of(type == OLLAMAS_MXFP4 ? QUANT_MXFP4 : type);
    const char *name = tensor->traits ? tensor->traits->name : type < COUNT_OF(unsupported) ? unsupported[type] : NULL;
    if (name)
        snprintf(tensor->type_name, sizeof tensor->type_name, "%s", name);
    else
        snprintf(tensor->type_name, sizeof tensor->type_name, "#%" PRIu32, type);
}

static pl_status walk_tensor(walker *w) {
    pl_string name;
    uint32_t dims, type;
    uint64_t shape[GGUF_MAX_DIMS], offset;
    TRY(take_string(w, &name));
    TRY(take(w, &dims, sizeof dims));
    if (dims > GGUF_MAX_DIMS) return corrupt(w, "a tensor has too many dimensions");
    TRY(take(w, shape, dims * sizeof *shape));
    TRY(take(w, &type, sizeof type));
    TRY(take(w, &offset, sizeof offset));
    if (!w->table) return PL_OK;

    stored_tensor *tensor = tensor_table_append(w->table, w->file, name);
    if (!tensor) return error_no_memory(w->error);
    tensor->dims = dims;
    tensor->offset = offset;
    for (uint32_t i = 0; i < dims; i++) tensor->shape[i] = shape[dims - 1 - i];
    set_type(tensor, type);
    if (tensor->traits && !stored_tensor_measure(tensor)) return corrupt(w, "a tensor has an impossible shape");
    return PL_OK;
}

static pl_status check_signature(walker *w) {
    const char *path = w->file->path;
    char magic[4] = {0};
    uint32_t version;
    if (w->file->size >= sizeof magic) TRY(take(w, magic, sizeof magic));
    if (memcmp(magic, GGUF_MAGIC, sizeof magic) != 0)
        return error_set(w->error, PL_ERR_FORMAT, "%s is %s; a model is a GGUF file or a folder with config.json", path,
                         w->file->size ? "not a GGUF file" : "empty");
    TRY(take(w, &version, sizeof version));
    if (version == 2 || version == 3) return PL_OK;
    if (version && !(version & 0xFFFFFF))
        return error_set(w->error, PL_ERR_UNSUPPORTED, "%s is big-endian GGUF; use a little-endian file", path);
    return error_set(w->error, PL_ERR_UNSUPPORTED, "%s is GGUF version %" PRIu32 "; versions 2 and 3 are supported",
                     path, version);
}

static pl_status walk(walker *w) {
    uint64_t tensor_count, value_count;
    TRY(check_signature(w));
    TRY(take(w, &tensor_count, sizeof tensor_count));
    TRY(take(w, &value_count, sizeof value_count));
    if (tensor_count > MAX_ENTRIES || value_count > MAX_ENTRIES) return corrupt(w, "too many entries");
    w->header->value_count = value_count;
    gguf_value unused;
    for (size_t i = 0; i < value_count; i++) TRY(walk_value(w, w->table ? &w->header->values[i] : &unused));
    for (size_t i = 0; i < tensor_count; i++) TRY(walk_tensor(w));
    return PL_OK;
}

pl_status gguf_header_measure(const file *f, uint64_t *bytes, pl_error *error) {
    gguf_header header = {0};
    walker w = {.file = f, .header = &header, .error = error};
    pl_status status = walk(&w);
    *bytes = w.at;
    gguf_header_free(&header);
    return status == PL_ERR_MEMORY || status == PL_ERR_IO ? status : PL_OK;
}

static int compare_keys(const void *a, const void *b) {
    return text_compare(((const gguf_value *)a)->key, ((const gguf_value *)b)->key);
}

static pl_status sort_values(const walker *w) {
    gguf_value *values = w->header->values;
    qsort(values, w->header->value_count, sizeof *values, compare_keys);
    for (size_t i = 1; i < w->header->value_count; i++)
        if (compare_keys(&values[i - 1], &values[i]) == 0)
            return error_set(w->error, PL_ERR_FORMAT, "%s is corrupt: key %.*s occurs twice", w->file->path,
                             (int)values[i].key.length, values[i].key.data);
    return PL_OK;
}

/* Offsets are stored relative to the aligned end of the header. */
static pl_status place_tensors(const walker *w, size_t first) {
    const gguf_value *stated = gguf_header_find(w->header, "general.alignment");
    uint64_t alignment = GGUF_DEFAULT_ALIGNMENT;
    if (stated) alignment = stated->type == GGUF_U32 && !stated->is_array ? (uint64_t)gguf_int_at(stated, 0) : 0;
    if (!alignment || alignment & (alignment - 1)) return corrupt(w, "general.alignment is not a power of two");
    uint64_t data_start = round_up(w->at, alignment), previous_end = 0;
    for (size_t i = first; i < w->table->count; i++) {
        stored_tensor *tensor = &w->table->tensors[i];
        if (tensor->offset % alignment || __builtin_add_overflow(tensor->offset, data_start, &tensor->offset) ||
            tensor->offset < previous_end)
            return error_set(w->error, PL_ERR_FORMAT, "%s is corrupt: tensor %s is misaligned or overlaps another",
                             w->file->path, tensor->name);
        TRY(stored_tensor_check_extent(tensor, w->error));
        previous_end = tensor->offset + tensor->bytes;
    }
    return PL_OK;
}

pl_status gguf_header_read(const file *f, gguf_header *out, tensor_table *table, pl_error *error) {
    *out = (gguf_header){0};
    walker w = {.file = f, .header = out, .error = error};
    TRY(walk(&w));
    out->values = mem_zalloc(out->value_count, sizeof *out->values);
    out->strings = mem_alloc(w.string_count, sizeof *out->strings);
    if (!out->values || !out->strings) return error_no_memory(error);

    size_t first = table->count;
    w.at = w.string_count = 0;
    w.table = table;
    TRY(walk(&w));
    TRY(sort_values(&w));
    return place_tensors(&w, first);
}

void gguf_header_free(gguf_header *header) {
    mem_free(header->bytes);
    mem_free(header->values);
    mem_free(header->strings);
    *header = (gguf_header){0};
}

const gguf_value *gguf_header_find(const gguf_header *header, const char *key) {
    gguf_value wanted = {.key = text_from(key)};
    return bsearch(&wanted, header->values, header->value_count, sizeof wanted, compare_keys);
}
