/* Writes GGUF files. gguf.h declares these functions. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "format/gguf.h"
#include "format/whole_file.h"

struct gguf_writer {
    buf *entries; /* each as it will be stored, starting with its key */
    size_t entry_count, entry_capacity;
    buf spare; /* takes the appends when an entry cannot be allocated */

    buf descriptions;
    uint64_t *tensor_bytes, data_bytes;
    size_t tensor_count, tensor_capacity;
    bool failed;

    whole_file file;
    size_t current; /* the tensor being written */
    uint64_t written;
};

pl_status gguf_writer_create(gguf_writer **out, pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    return *out ? PL_OK : error_no_memory(error);
}

void gguf_writer_destroy(gguf_writer *writer) {
    if (!writer) return;
    whole_file_close(&writer->file);
    for (size_t i = 0; i < writer->entry_count; i++) buf_free(&writer->entries[i]);
    mem_free(writer->entries);
    buf_free(&writer->spare);
    buf_free(&writer->descriptions);
    mem_free(writer->tensor_bytes);
    mem_free(writer);
}

static void append_u32(buf *out, uint32_t value) {
    buf_append(out, &value, sizeof value);
}

static void append_u64(buf *out, uint64_t value) {
    buf_append(out, &value, sizeof value);
}

static void append_string(buf *out, pl_string text) {
    append_u64(out, text.length);
    buf_append(out, text.data, text.length);
}

static bool has_key(const buf *entry, pl_string key) {
    uint64_t length = key.length;
    return entry->length >= sizeof length + length && memcmp(entry->data, &length, sizeof length) == 0 &&
           memcmp(entry->data + sizeof length, key.data, key.length) == 0;
}

static buf *empty_entry_for(gguf_writer *writer, pl_string key) {
    for (size_t i = 0; i < writer->entry_count; i++) {
        if (!has_key(&writer->entries[i], key)) continue;
        buf_free(&writer->entries[i]);
        return &writer->entries[i];
    }
    if (!mem_reserve(&writer->entries, &writer->entry_capacity, writer->entry_count + 1, sizeof *writer->entries)) {
        writer->failed = true;
        return &writer->spare;
    }
    writer->entries[writer->entry_count] = (buf){0};
    return &writer->entries[writer->entry_count++];
}

/* Writes an entry up to its elements. */
static buf *start_entry(gguf_writer *writer, pl_string key, gguf_type type, bool is_array, size_t count) {
    buf *entry = empty_entry_for(writer, key);
    append_string(entry, key);
    if (is_array) append_u32(entry, GGUF_ARRAY);
    append_u32(entry, type);
    if (is_array) append_u64(entry, count);
    return entry;
}

static void put_scalar(gguf_writer *writer, const char *key, gguf_type type, const void *value) {
    buf_append(start_entry(writer, text_from(key), type, false, 1), value, gguf_type_bytes(type));
}

void gguf_put_u32(gguf_writer *writer, const char *key, uint32_t value) {
    put_scalar(writer, key, GGUF_U32, &value);
}

void gguf_put_i32(gguf_writer *writer, const char *key, int32_t value) {
    put_scalar(writer, key, GGUF_I32, &value);
}

void gguf_put_float(gguf_writer *writer, const char *key, float value) {
    put_scalar(writer, key, GGUF_F32, &value);
}

void gguf_put_bool(gguf_writer *writer, const char *key, bool value) {
    put_scalar(writer, key, GGUF_BOOL, &(uint8_t){value});
}

void gguf_put_text(gguf_writer *writer, const char *key, const char *text) {
    if (text) append_string(start_entry(writer, text_from(key), GGUF_STRING, false, 1), text_from(text));
}

void gguf_put_strings(gguf_writer *writer, const char *key, const pl_string *strings, size_t count) {
    buf *entry = start_entry(writer, text_from(key), GGUF_STRING, true, count);
    for (size_t i = 0; i < count; i++) append_string(entry, strings[i]);
}

void gguf_put_array(gguf_writer *writer, const char *key, gguf_type type, const void *numbers, size_t count) {
    buf_append(start_entry(writer, text_from(key), type, true, count), numbers, count * gguf_type_bytes(type));
}

void gguf_put_value(gguf_writer *writer, const gguf_value *value) {
    buf *entry = start_entry(writer, value->key, value->type, value->is_array, value->count);
    buf_append(entry, value->stored.data, value->stored.length);
}

void gguf_writer_declare(gguf_writer *writer, const char *name, const quant_traits *traits, uint32_t rows,
                         uint32_t cols) {
    gguf_writer_declare_stack(writer, name, traits, 0, rows, cols);
}

void gguf_writer_declare_stack(gguf_writer *writer, const char *name, const quant_traits *traits, uint32_t count,
                               uint32_t rows, uint32_t cols) {
    if (!mem_reserve(&writer->tensor_bytes, &writer->tensor_capacity, writer->tensor_count + 1, sizeof(uint64_t))) {
        writer->failed = true;
        return;
    }
    buf *out = &writer->descriptions;
    append_string(out, text_from(name));
    append_u32(out, count ? 3 : rows ? 2 : 1);
    append_u64(out, cols);
    if (rows) append_u64(out, rows);
    if (count) append_u64(out, count);
    append_u32(out, traits->type);
    append_u64(out, writer->data_bytes);
    uint64_t bytes = (uint64_t)MAX(count, 1) * MAX(rows, 1) * quant_row_bytes(traits, cols);
    writer->tensor_bytes[writer->tensor_count++] = bytes;
    writer->data_bytes += round_up(bytes, GGUF_DEFAULT_ALIGNMENT);
}

static pl_status write_padding(gguf_writer *writer, uint64_t after, pl_error *error) {
    static const char zeros[GGUF_DEFAULT_ALIGNMENT];
    return whole_file_write(&writer->file, zeros, round_up(after, sizeof zeros) - after, error);
}

pl_status gguf_writer_begin(gguf_writer *writer, const char *path, pl_error *error) {
    buf header = {0};
    buf_puts(&header, GGUF_MAGIC);
    append_u32(&header, 3);
    append_u64(&header, writer->tensor_count);
    append_u64(&header, writer->entry_count);
    for (size_t i = 0; i < writer->entry_count; i++) {
        writer->failed |= writer->entries[i].failed;
        buf_append(&header, writer->entries[i].data, writer->entries[i].length);
    }
    buf_append(&header, writer->descriptions.data, writer->descriptions.length);

    uint64_t size = round_up(header.length, GGUF_DEFAULT_ALIGNMENT) + writer->data_bytes;
    bool failed = writer->failed || writer->descriptions.failed || header.failed;
    pl_status status = failed ? error_no_memory(error) : whole_file_create(&writer->file, path, size, error);
    if (status == PL_OK) status = whole_file_write(&writer->file, header.data, header.length, error);
    if (status == PL_OK) status = write_padding(writer, header.length, error);
    buf_free(&header);
    return status;
}

pl_status gguf_writer_write(gguf_writer *writer, const void *data, size_t length, pl_error *error) {
    for (size_t done = 0; done < length;) {
        if (writer->current == writer->tensor_count)
            return error_set(error, PL_ERR_INVALID, "more tensor data was written than declared");
        uint64_t bytes = writer->tensor_bytes[writer->current];
        size_t piece = MIN(length - done, bytes - writer->written);
        TRY(whole_file_write(&writer->file, (const char *)data + done, piece, error));
        done += piece;
        writer->written += piece;
        if (writer->written < bytes) break;
        TRY(write_padding(writer, bytes, error));
        writer->current++;
        writer->written = 0;
    }
    return PL_OK;
}

pl_status gguf_writer_finish(gguf_writer *writer, pl_error *error) {
    if (writer->current < writer->tensor_count)
        return error_set(error, PL_ERR_INVALID, "less tensor data was written than declared");
    return whole_file_commit(&writer->file, error);
}
