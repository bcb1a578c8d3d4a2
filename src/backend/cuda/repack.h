/* Converts rows of weights from their layout in a file to the tiles that the GPU's kernels read (kernels/layout.h). */
#pragma once

#include "backend/cuda/kernels/layout.h"
#include "quant/quant.h"

typedef struct {
    uint32_t bits;
    scale_kind scales;
} tile_format;

tile_format tile_format_of(quant_type type);

/* Writes a row as output `output` of the tiles at `tiles`, which are `stride` bytes apart and start as zeros. `floats`
 * has room for the row, rounded up to a chunk. Returns the row's gain. */
float repack_row(const quant_traits *traits, const void *row, uint32_t cols, uint32_t output, uint8_t *tiles,
                 size_t stride, float *floats);
