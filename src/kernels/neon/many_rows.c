/* The matrix product for many rows, on NEON. */
#include "kernels/neon/primitives.h"

#include "kernels/generic/slab_dots.h"

#include "kernels/generic/many_rows.h"

void neon_matmul_many(const matmul_tile *tile, size_t tile_bytes, void *space) {
    multiply_many_rows(tile, tile_bytes, space);
}
