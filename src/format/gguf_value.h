/* The constants of the GGUF format, and one value of a file's metadata. */
#pragma once

#include "base/error.h"

#define GGUF_MAGIC "GGUF"
enum { GGUF_DEFAULT_ALIGNMENT = 32 };

typedef enum {
    GGUF_U8 = 0,
    GGUF_I8 = 1,
    GGUF_U16 = 2,
    GGUF_I16 = 3,
    GGUF_U32 = 4,
    GGUF_I32 = 5,
    GGUF_F32 = 6,
    GGUF_BOOL = 7,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
    GGUF_U64 = 10,
    GGUF_I64 = 11,
    GGUF_F64 = 12,
    GGUF_TYPE_END,
} gguf_type;

/* The width of a number or a bool; 0 for a string or an array. */
static inline size_t gguf_type_bytes(gguf_type type) {
    static const uint8_t bytes[GGUF_TYPE_END] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return bytes[type];
}

/* One metadata entry. The file owns it. Its strings do not end with a NUL and may not be UTF-8. */
typedef struct {
    pl_string key;
    gguf_type type; /* of the elements, for an array */
    bool is_array;
    size_t count;             /* 1 unless it is an array */
    const pl_string *strings; /* `count` of them, for GGUF_STRING */
    pl_string stored;         /* the elements as the file holds them */
} gguf_value;

/* Element `index` < count of a value that holds integers or bools; for gguf_float_at, numbers of any type. */
int64_t gguf_int_at(const gguf_value *value, size_t index);
double gguf_float_at(const gguf_value *value, size_t index);
