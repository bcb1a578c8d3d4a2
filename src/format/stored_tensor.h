/* A table of named tensors and where they lie in one or more files. The GGUF and safetensors readers both fill it. */
#pragma once

#include "base/file.h"
#include "quant/quant.h"

enum { TENSOR_MAX_DIMS = 8 };

/* How the bytes in a file differ from the tensor that `traits` and `shape` describe. See tensor_read.h. */
typedef enum {
    ENCODING_PLAIN,
    ENCODING_MXFP4_NEIGHBOURS, /* each byte holds two neighbouring codes, where GGUF's holds codes 16 apart */
    ENCODING_MXFP4_APART,      /* the same, and the blocks' exponents are kept apart, as its scales */
    ENCODING_FP8,              /* each float is an E4M3 byte times a scale */
    ENCODING_NVFP4_APART,      /* the blocks lack their scale, which each matrix has once, as an f32 among its scales */
} tensor_encoding;

/* A second tensor, with a scale for each tile of the first one's matrices. */
typedef struct {
    const file *file;
    uint64_t offset;
    const quant_traits *traits; /* NULL for a byte that is the exponent of a power of two (E8M0) */
    uint64_t tile_rows, tile_cols;
    bool is_single; /* one scale serves every matrix of a stack */
} tensor_scales;

typedef struct {
    char *name;
    const quant_traits *traits; /* NULL for a type that Paceline cannot run */
    char type_name[16];
    uint32_t dims;
    uint64_t shape[TENSOR_MAX_DIMS]; /* outermost first, as NumPy writes it */
    const file *file;
    uint64_t offset, bytes; /* known to lie within the file; bytes is 0 if the type's size is unknown */
    tensor_encoding encoding;
    tensor_scales scales;
} stored_tensor;

/* Start from {0}. Owns the tensors and their files. */
typedef struct {
    stored_tensor *tensors;
    size_t count, capacity;
    file **files;
    size_t file_count, file_capacity;
} tensor_table;

/* Opens a file of weights for the table. Refuses a Git LFS pointer. */
pl_status tensor_table_open_file(tensor_table *table, const char *path, const file **out, pl_error *error);

/* Appends a zeroed tensor, valid until the next append. NULL means no memory. */
stored_tensor *tensor_table_append(tensor_table *table, const file *f, pl_string name);

/* Sorts by name, after the last append. A name that occurs twice is an error. */
pl_status tensor_table_sort(tensor_table *table, pl_error *error);

const stored_tensor *tensor_table_find(const tensor_table *table, const char *name);
void tensor_table_free(tensor_table *table);

/* Sets `bytes` from the shape and the traits. False if it overflows, or rows are not whole blocks. */
bool stored_tensor_measure(stored_tensor *tensor);

/* An error unless `bytes` from `offset` lie within the file. */
pl_status stored_tensor_check_extent(const stored_tensor *tensor, pl_error *error);
