/* The tensor types that Paceline can run, and how to convert them to and from floats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values are GGUF's. */
typedef enum {
    QUANT_F32 = 0,
    QUANT_F16 = 1,
    QUANT_Q4_0 = 2,
    QUANT_Q4_1 = 3,
    QUANT_Q5_0 = 6,
    QUANT_Q5_1 = 7,
    QUANT_Q8_0 = 8,
    QUANT_Q2_K = 10,
    QUANT_Q3_K = 11,
    QUANT_Q4_K = 12,
    QUANT_Q5_K = 13,
    QUANT_Q6_K = 14,
    QUANT_IQ2_XXS = 16,
    QUANT_IQ2_XS = 17,
    QUANT_IQ3_XXS = 18,
    QUANT_IQ1_S = 19,
    QUANT_IQ4_NL = 20,
    QUANT_IQ3_S = 21,
    QUANT_IQ2_S = 22,
    QUANT_IQ4_XS = 23,
    QUANT_IQ1_M = 29,
    QUANT_BF16 = 30,
    QUANT_MXFP4 = 39,
    QUANT_TYPE_END,
} quant_type;

typedef struct {
    quant_type type;
    const char *name; /* lower case, such as q4_k */
    uint32_t block_values, block_bytes;
    /* `count` is a multiple of block_values. */
    void (*decode)(const void *blocks, float *values, size_t count);
    void (*encode)(const float *values, void *blocks, size_t count); /* NULL for types that are only read */
    float largest;                                                   /* the greatest magnitude that `encode` takes */
    bool lacks_kernels;                                              /* the loader converts it */
} quant_traits;

/* NULL for a type that Paceline cannot run. */
const quant_traits *quant_traits_of(uint32_t type);
const quant_traits *quant_traits_named(const char *name);

/* False if a value is not finite, or too large for the type. Check before encoding anything untrusted. */
bool quant_can_encode(const quant_traits *traits, const float *values, size_t count);

static inline size_t quant_row_bytes(const quant_traits *traits, size_t values) {
    return values / traits->block_values * traits->block_bytes;
}
