/* Reads GGUF versions 2 and 3, and writes 3. An open file is constant, so any thread may use it. */
#pragma once

#include "format/gguf_value.h"
#include "format/stored_tensor.h"

/* ---- Reading ---- */

typedef struct gguf_file gguf_file;

/* `path` may be any shard of a split file. Checks that every tensor lies within its file. */
pl_status gguf_open(const char *path, gguf_file **out, pl_error *error);
void gguf_close(gguf_file *gguf);

/* Measures a file's header, or as much of it as could be read if it is corrupt. If the end of the header has been
 * replaced by zeros, the result is never more than its true length. */
pl_status gguf_measure_header(const file *f, uint64_t *bytes, pl_error *error);

/* The path of the shard that holds the metadata. */
const char *gguf_path(const gguf_file *gguf);

/* The tensors of every shard; none in a vocabulary-only file. */
const tensor_table *gguf_tensors(const gguf_file *gguf);

const gguf_value *gguf_values(const gguf_file *gguf, size_t *count);

/* NULL when the key is absent. */
const gguf_value *gguf_find(const gguf_file *gguf, const char *key);

/* These leave *out as it is when the key is absent, so set the default first. A wrong type or a number that does not
 * fit is PL_ERR_FORMAT, naming the file and the key. */
pl_status gguf_get_int(const gguf_file *gguf, const char *key, int64_t *out, pl_error *error);
pl_status gguf_get_float(const gguf_file *gguf, const char *key, float *out, pl_error *error);
pl_status gguf_get_bool(const gguf_file *gguf, const char *key, bool *out, pl_error *error);
pl_status gguf_get_string(const gguf_file *gguf, const char *key, pl_string *out, pl_error *error);
pl_status gguf_get_array(const gguf_file *gguf, const char *key, gguf_type type, const gguf_value **out,
                         pl_error *error);

/* ---- Writing: put the metadata, declare the tensors, begin, write their data in order, finish ---- */

typedef struct gguf_writer gguf_writer;

pl_status gguf_writer_create(gguf_writer **out, pl_error *error);

/* Leaves nothing on disk unless gguf_writer_finish succeeded. */
void gguf_writer_destroy(gguf_writer *writer);

/* Everything is copied. Putting a key again replaces its value. gguf_writer_begin reports a failed allocation. */
void gguf_put_u32(gguf_writer *writer, const char *key, uint32_t value);
void gguf_put_i32(gguf_writer *writer, const char *key, int32_t value);
void gguf_put_float(gguf_writer *writer, const char *key, float value);
void gguf_put_bool(gguf_writer *writer, const char *key, bool value);
void gguf_put_text(gguf_writer *writer, const char *key, const char *text); /* NULL puts nothing */
void gguf_put_strings(gguf_writer *writer, const char *key, const pl_string *strings, size_t count);
void gguf_put_array(gguf_writer *writer, const char *key, gguf_type type, const void *numbers, size_t count);
void gguf_put_value(gguf_writer *writer, const gguf_value *value);

/* `rows` is 0 for a vector. */
void gguf_writer_declare(gguf_writer *writer, const char *name, const quant_traits *traits, uint32_t rows,
                         uint32_t cols);

/* `count` matrices of one shape, as a tensor of three dimensions. */
void gguf_writer_declare_stack(gguf_writer *writer, const char *name, const quant_traits *traits, uint32_t count,
                               uint32_t rows, uint32_t cols);

pl_status gguf_writer_begin(gguf_writer *writer, const char *path, pl_error *error);

/* The next bytes of the declared tensors, in pieces of any size. The writer adds the padding. */
pl_status gguf_writer_write(gguf_writer *writer, const void *data, size_t length, pl_error *error);

/* Puts the whole file in place, replacing any that was there. */
pl_status gguf_writer_finish(gguf_writer *writer, pl_error *error);
