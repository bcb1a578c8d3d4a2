/* How weights and activations lie in device memory. Host and kernels share it.
 *
 * A matrix is tiles[chunk][group]: a group is 8 outputs, and a chunk 256 inputs. Lane 4g + t of a warp owns 64
 * consecutive weights of output g, from input 64t on. A quantized weight is code * step + base, where the code is read
 * as a subnormal half, so that one mask and one multiply-add unpack a pair. To keep steps within a half's range, each
 * output's weights are scaled by a power of two, which its `gain` undoes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/portable.h"

enum { WARP = 32, GROUP = 8, CHUNK = 256, LANE_VALUES = 64 };

typedef enum {
    SCALES_NONE,      /* the codes are halves */
    SCALES_STEP,      /* a step for each 32 weights; the middle code means zero */
    SCALES_STEP_BASE, /* a step and a base for each 32 weights */
    /* For each 32 weights, a byte that scales the step and one that scales the base. A lane stores its two step bytes
     * and then its two base bytes. They multiply two halves that the output has for the whole chunk. */
    SCALES_NESTED,
    /* For each 16 weights, a step byte with 128 added, which multiplies one half. The middle code means zero. */
    SCALES_NESTED_16,
    SCALES_NIBBLES_16, /* for each 16 weights, a step nibble and a base nibble, which multiply two halves */
} scale_kind;

#define TILE_FORMAT(bits, scales) ((bits)*8 + (scales))
/* clang-format off */
#define EACH_TILE_FORMAT(X)                                                                                            \
    X(4, SCALES_STEP) X(4, SCALES_STEP_BASE) X(4, SCALES_NESTED) X(4, SCALES_NESTED_16) X(4, SCALES_NIBBLES_16)        \
    X(5, SCALES_STEP) X(5, SCALES_STEP_BASE) X(5, SCALES_NESTED) X(6, SCALES_NESTED_16) X(8, SCALES_STEP)              \
    X(16, SCALES_NONE)
/* clang-format on */

/* Counts the words that a lane has in one tile: its codes, and then its scales. */
PORTABLE uint32_t lane_words(uint32_t bits, scale_kind scales) {
    return 2 * bits + (scales == SCALES_NONE ? 0 : scales == SCALES_STEP_BASE ? 2 : 1);
}

/* Returns where one of a lane's words lies in the tile, counted in words. As far as possible a lane's codes are in sets
 * of four words, so that a warp reads 512 bytes at a time. */
PORTABLE uint32_t lane_word_place(uint32_t bits, uint32_t lane, uint32_t word) {
    return word < bits / 2 * 4 ? (word / 4 * WARP + lane) * 4 + word % 4 : word * WARP + lane;
}

/* A tile with nested scales ends with one more word for each output. */
PORTABLE uint32_t tile_bytes(uint32_t bits, scale_kind scales) {
    return (lane_words(bits, scales) * WARP + (scales >= SCALES_NESTED ? GROUP : 0)) * 4;
}

/* The inputs of a product are halves. They are divided by this so that outliers do not overflow, and the gains undo
 * it. */
#define HEADROOM 16.0f

enum { FEW_ROWS = 4, NARROW_ROWS = 8, TILE_ROWS = 16, INPUT_TILE_WORDS = TILE_ROWS * CHUNK / 2 };

/* Products of different row counts take their inputs in different orders. */
typedef enum { INPUTS_FEW, INPUTS_NARROW, INPUTS_WIDE, INPUT_ORDERS } input_order;

PORTABLE input_order order_for(uint32_t rows) {
    return rows <= FEW_ROWS ? INPUTS_FEW : rows <= NARROW_ROWS ? INPUTS_NARROW : INPUTS_WIDE;
}

/* The padding keeps neighbouring rows in different banks of shared memory. */
PORTABLE uint32_t narrow_row_words(uint32_t chunks) {
    return chunks * (CHUNK / 2) + 16;
}

/* The word that holds inputs `col` and col + 1 of a row, placed as multiply_add takes them. */
PORTABLE size_t input_place(input_order order, uint32_t chunks, uint32_t row, uint32_t col) {
    uint32_t chunk = col / CHUNK, t = col / LANE_VALUES % 4, eight = col / 8 % 8, pair = col / 2 % 4;
    uint32_t narrow_start = row * narrow_row_words(chunks) + chunk * (CHUNK / 2);
    if (order == INPUTS_FEW) return narrow_start + (eight / 2 * 8 + pair % 2 * 4 + t) * 4 + eight % 2 * 2 + pair / 2;
    if (order == INPUTS_NARROW) return narrow_start + (eight * 4 + t) * 4 + pair;
    return ((size_t)(row / TILE_ROWS) * chunks + chunk) * INPUT_TILE_WORDS +
           ((eight * 2 + pair % 2) * WARP + row % 8 * 4 + t) * 4 + pair / 2 * 2 + row / 8 % 2;
}

/* A page holds, for each layer and KV head, its key panels and then its value panels. A panel is 32 positions of 32
 * dimensions: keys as [position][dimension] and values as [dimension][position]. In q8_0, codes are bytes plus 128, and
 * a half for each position follows them. */
enum { PANEL = 32, HALF_PANEL_BYTES = PANEL * PANEL * 2, Q8_PANEL_BYTES = PANEL * PANEL + PANEL * 2 };
