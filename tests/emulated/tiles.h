/* AMX's tile instructions in plain C, after their descriptions in Intel's manual. Where the processor would raise an
 * exception, these end the program. Each thread has its own tiles. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef _tile_loadd
#undef _tile_stored
#undef _tile_zero
#undef _tile_dpbssd
#define _tile_loadconfig emulated_ldtilecfg
#define _tile_release emulated_tilerelease
#define _tile_zero emulated_tilezero
#define _tile_loadd emulated_tileloadd
#define _tile_stored emulated_tilestored
#define _tile_dpbssd emulated_tdpbssd

/* These are the limits of palette 1. */
enum { EMULATED_TILES = 8, EMULATED_TILE_ROWS = 16, EMULATED_TILE_BYTES = 64 };

typedef struct {
    unsigned rows, row_bytes; /* 0 for a tile that is not configured */
    int8_t data[EMULATED_TILE_ROWS][EMULATED_TILE_BYTES];
} emulated_tile;

static _Thread_local __attribute__((unused)) emulated_tile emulated_tiles[EMULATED_TILES];

static inline void tiles_require(bool holds, const char *rule) {
    if (holds) return;
    fprintf(stderr, "AMX would fault: %s\n", rule);
    abort();
}

static inline void emulated_tilerelease(void) {
    memset(emulated_tiles, 0, sizeof emulated_tiles);
}

/* The 64 bytes are the palette, the start row, 14 reserved, 16 row sizes of two bytes, and 16 row counts. */
static inline void emulated_ldtilecfg(const void *config) {
    const uint8_t *bytes = config;
    emulated_tilerelease();
    if (bytes[0] == 0) return;
    tiles_require(bytes[0] == 1, "the palette must exist");
    tiles_require(bytes[1] == 0, "a start row is only for resuming an instruction");
    for (int i = 2; i < 16; i++) tiles_require(bytes[i] == 0, "reserved bytes must be zero");
    for (int i = 0; i < 16; i++) {
        unsigned row_bytes = bytes[16 + 2 * i] | bytes[17 + 2 * i] << 8, rows = bytes[48 + i];
        tiles_require(rows <= EMULATED_TILE_ROWS && row_bytes <= EMULATED_TILE_BYTES, "a tile must fit the palette");
        tiles_require(!rows == !row_bytes, "a tile has both sizes or neither");
        tiles_require(i < EMULATED_TILES || !rows, "the palette has eight tiles");
        if (i < EMULATED_TILES) emulated_tiles[i].rows = rows, emulated_tiles[i].row_bytes = row_bytes;
    }
}

static inline emulated_tile *configured_tile(int number) {
    tiles_require(number >= 0 && number < EMULATED_TILES && emulated_tiles[number].rows, "a tile must be configured");
    tiles_require(emulated_tiles[number].row_bytes % 4 == 0, "a row must be whole words");
    return &emulated_tiles[number];
}

static inline void emulated_tilezero(int number) {
    memset(configured_tile(number)->data, 0, sizeof emulated_tiles->data);
}

static inline void emulated_tileloadd(int number, const void *base, size_t stride) {
    emulated_tile *tile = configured_tile(number);
    emulated_tilezero(number);
    for (size_t row = 0; row < tile->rows; row++)
        memcpy(tile->data[row], (const char *)base + row * stride, tile->row_bytes);
}

static inline void emulated_tilestored(int number, void *base, size_t stride) {
    const emulated_tile *tile = configured_tile(number);
    for (size_t row = 0; row < tile->rows; row++) memcpy((char *)base + row * stride, tile->data[row], tile->row_bytes);
}

/* Word n of row m gains, for each k, the dot product of word k of the first source's row m and word n of the second's
 * row k. */
static __attribute__((unused)) void emulated_tdpbssd(int destination, int first, int second) {
    emulated_tile *c = configured_tile(destination);
    const emulated_tile *a = configured_tile(first), *b = configured_tile(second);
    tiles_require(c != a && c != b && a != b, "the three tiles must differ");
    tiles_require(c->rows == a->rows && c->row_bytes == b->row_bytes && a->row_bytes / 4 == b->rows,
                  "the shapes must agree");
    for (size_t m = 0; m < c->rows; m++) {
        uint32_t sums[EMULATED_TILE_BYTES / 4];
        memcpy(sums, c->data[m], sizeof sums);
        for (size_t k = 0; k < b->rows; k++) {
            const int8_t *x = a->data[m] + 4 * k, *y = b->data[k];
            for (size_t n = 0; n < EMULATED_TILE_BYTES / 4; n++, y += 4) /* bytes past the end of a row are zero */
                sums[n] += (uint32_t)(x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]);
        }
        memcpy(c->data[m], sums, sizeof sums);
    }
}
