/* Parses the header of one GGUF file. Private to src/format. */
#pragma once

#include "format/gguf_value.h"
#include "format/stored_tensor.h"

typedef struct {
    char *bytes;        /* the start of the file, which `values` point into */
    gguf_value *values; /* sorted by key */
    size_t value_count;
    pl_string *strings;
} gguf_header;

/* Appends the file's tensors to `table`. Free the header after a failure too. */
pl_status gguf_header_read(const file *f, gguf_header *out, tensor_table *table, pl_error *error);
void gguf_header_free(gguf_header *header);
const gguf_value *gguf_header_find(const gguf_header *header, const char *key);

/* See gguf_measure_header in gguf.h. */
pl_status gguf_header_measure(const file *f, uint64_t *bytes, pl_error *error);
