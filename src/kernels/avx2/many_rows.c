/* The matrix product for many rows, on AVX2. */
#include "kernels/avx2/primitives.h"

#include "kernels/generic/slab_dots.h"

#include "kernels/generic/many_rows.h"

void avx2_matmul_many(const matmul_tile *tile, size_t tile_bytes, void *space) {
    multiply_many_rows(tile, tile_bytes, space);
}
