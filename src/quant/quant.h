/* The tensor types that Paceline can run, and how to convert them to and from floats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "quant/type.h"

typedef struct {
    quant_type type;
    const char *name; /* lower case, such as q4_k */
    uint32_t block_values, block_bytes;
    /* `count` is a multiple of block_values. */
    void (*decode)(const void *blocks, float *values, size_t count);
    void (*encode)(const float *values, void *blocks, size_t count); /* NULL for types that are only read */
    float largest;                                                   /* the greatest magnitude that `encode` takes */
    uint32_t held_bytes; /* of a block in the CPU's memory, where that differs from block_bytes */
    bool was_widened;    /* earlier releases ran it as Q8_0, which gave other bits */
} quant_traits;

/* NULL for a type that Paceline cannot run. */
const quant_traits *quant_traits_of(uint32_t type);
const quant_traits *quant_traits_named(const char *name);

/* False if a value is not finite, or too large for the type. Check before encoding anything untrusted. */
bool quant_can_encode(const quant_traits *traits, const float *values, size_t count);

static inline size_t quant_row_bytes(const quant_traits *traits, size_t values) {
    return values / traits->block_values * traits->block_bytes;
}

/* What a matrix takes in the CPU's memory, not counting padding. */
uint64_t quant_held_bytes(const quant_traits *traits, uint64_t rows, uint64_t cols);
