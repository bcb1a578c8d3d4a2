/* The k12v8 cache, over which attention runs in integers, and the kernels that write and read it.
 *
 * A key, a value and a query are each first turned by a Hadamard transform. That keeps their products as they were, and
 * spreads a few large channels over all of them. Each is then rounded under one scale, so that a whole product is one
 * integer: keys to 12 bits, queries to 14 and values to 8. Eight bits are too few for keys (docs/kv-cache.md).
 *
 * A *tile* is what one page keeps for one head. Its bytes are the same on every instruction set:
 *
 *   scales  [2][32 positions] of 16 bits: the keys', and then the values' or the rotary keys'
 *   keys    [dim / 8][3][32 positions] words. A word's halves belong to two neighbouring dimensions. The top 12 bits of
 *           the three rows are three such pairs, and their low nibbles make up the fourth, lowest nibble first
 *   values  [dim / 32][8][32 dimensions] words. A word's bytes belong to four neighbouring positions
 *
 * Latent attention has its rotary keys, laid out as keys, in place of the values. Its values are its keys' top bytes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/mem.h"

enum {
    TILE_POSITIONS = 32,
    SPAN_POSITIONS = 2 * TILE_POSITIONS, /* these share a scale for their softmax weights */
    SEGMENT = 256,                       /* positions in one softmax_part */
    KEY_CHUNK = 128,                     /* dimensions in one integer product, which must fit 32 bits */
    TILE_SCALE_BYTES = 2 * TILE_POSITIONS * sizeof(uint16_t),
};

/* One query's softmax so far: the score that its weights are relative to, their sum, and the weighted sum of the
 * values. A sum of 0 marks a part that saw no position. */
typedef struct {
    float peak, sum;
    _Alignas(64) float values[];
} softmax_part;

/* Both sizes are multiples of 32. Only latent attention has a rope_dim. */
typedef struct {
    uint32_t dim, rope_dim;
} integer_kv_shape;

static inline size_t integer_key_bytes(size_t dim) {
    return dim * TILE_POSITIONS * 12 / 8;
}

static inline size_t integer_second_part_at(integer_kv_shape shape) {
    return TILE_SCALE_BYTES + integer_key_bytes(shape.dim);
}

static inline size_t integer_tile_bytes(integer_kv_shape shape) {
    return integer_second_part_at(shape) +
           (shape.rope_dim ? integer_key_bytes(shape.rope_dim) : (size_t)shape.dim * TILE_POSITIONS);
}

typedef struct {
    uint32_t first, end; /* the positions that it sees */
    float scales[2];     /* of its dim codes, and of the rope_dim that follow */
    _Alignas(64) int16_t codes[];
} integer_query;

static inline size_t integer_query_bytes(integer_kv_shape shape) {
    return sizeof(integer_query) + ((size_t)shape.dim + shape.rope_dim) * sizeof(int16_t);
}

/* Scores are powers of two here, so the exponential of a part's peak is exp(peak * INTEGER_SCORE_UNIT). */
#define INTEGER_SCORE_UNIT 0.693147181f

/* Some queries, in order of position, over the spans of one segment. */
typedef struct {
    integer_kv_shape shape;
    uint32_t start, spans; /* the first position, which SPAN_POSITIONS divides */
    /* Two for each span, and then two to prefetch. One that no query sees may be any readable tile. */
    const uint8_t *tiles[SEGMENT / TILE_POSITIONS + 2];
    const void *queries; /* integer_query_bytes apart */
    uint32_t count;
    float cap;   /* unless it is 0, each scaled score becomes cap * tanh(score / cap) */
    void *parts; /* the results, which are `part_bytes` apart. Their values are still turned and scaled */
    size_t part_bytes;
    void *scratch; /* of integer_scratch_bytes, aligned to a cache line */
    bool streams;  /* as packed_prefers_streams says */
} integer_segment;

/* For a span: a chunk of its keys unpacked, and a latent's values. For a query: scores, weights and six numbers. */
static inline size_t integer_scratch_bytes(integer_kv_shape shape, size_t queries) {
    return SPAN_POSITIONS * (KEY_CHUNK * sizeof(int16_t) + shape.dim) +
           round_up(queries, 16) * (SPAN_POSITIONS * (sizeof(float) + 2 * sizeof(int16_t)) + 6 * sizeof(float));
}

/* The floats that these take are padded with zeros to the shape's sizes, and are overwritten. */
typedef struct {
    /* Writes one position of a tile, from a key followed by its value or its rotary key. */
    void (*store)(integer_kv_shape shape, float *floats, uint32_t slot, uint8_t *tile);
    /* Sets a query's codes and scales, from dim + rope_dim floats. `scale` is to multiply its scores. */
    void (*prepare_query)(integer_kv_shape shape, float *floats, float scale, integer_query *query);
    void (*attend)(const integer_segment *segment);
    /* Turns a part's dim values back into a plain weighted sum, times `gain`. */
    void (*restore)(integer_kv_shape shape, float *values, float gain);
} integer_kv_kernels;
