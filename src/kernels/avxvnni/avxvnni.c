/* AVX2 with AVX-VNNI's dot products. */
#define COLUMNS 1
#define TILE_ROWS 6
#define CODE_BITS 8
#define SMALL_QUADS 4
#define DOT_QUADS(bits) 8
#include "kernels/avx2/primitives.h"

INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]) {
    return (vi)_mm256_dpwssd_avx_epi32((__m256i)total, (__m256i)halves, splat_word(pair));
}

INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad) {
    return dot_quad((vi){0}, codes, inputs, quad);
}

INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad) {
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)partial, (__m256i)codes, splat_word(inputs + 4 * quad));
}

/* A small partial sum fits its lane's low half, and the scale's high half is zero. */
INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small) {
    return small ? (vi)_mm256_dpwssd_avx_epi32((__m256i)total, (__m256i)partial, (__m256i)scale)
                 : total + partial * scale;
}

#include "kernels/generic/table.h"

const kernels kernels_avxvnni = KERNEL_TABLE("avxvnni");
