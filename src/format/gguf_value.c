#include "format/gguf_value.h"

#include <string.h>

#include "base/mem.h"

int64_t gguf_int_at(const gguf_value *value, size_t index) {
    size_t width = gguf_type_bytes(value->type);
    uint64_t bits = 0;
    memcpy(&bits, value->stored.data + index * width, width);
    switch (value->type) {
    case GGUF_I8:
        return (int8_t)bits;
    case GGUF_I16:
        return (int16_t)bits;
    case GGUF_I32:
        return (int32_t)bits;
    case GGUF_U64:
        return (int64_t)MIN(bits, (uint64_t)INT64_MAX);
    default:
        return (int64_t)bits;
    }
}

double gguf_float_at(const gguf_value *value, size_t index) {
    if (value->type != GGUF_F32 && value->type != GGUF_F64) return (double)gguf_int_at(value, index);
    union {
        float narrow;
        double wide;
    } number;
    size_t width = gguf_type_bytes(value->type);
    memcpy(&number, value->stored.data + index * width, width);
    return value->type == GGUF_F32 ? number.narrow : number.wide;
}
