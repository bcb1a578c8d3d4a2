/* AVX2 with FMA and F16C. A partial sum is two 16-bit halves a lane, so it must be widened before they overflow. */
#pragma once

#define SET avx2
#define COLUMNS 1
#define TILE_ROWS 8
#define SLAB_COLUMNS 2
#define SLAB_ROWS 4
#define CODE_BITS 7
#define SMALL_QUADS 8
#define DOT_QUADS(bits) (128 >> (bits)) /* a quad adds 2 products to each half, each under 2^bits * 128 */
#include "kernels/avx2/shared.h"

INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]) {
    __m256i products = _mm256_madd_epi16((__m256i)halves, splat_word(pair));
    __asm__("vpaddd %1, %0, %0" : "+x"(total) : "x"(products)); /* as an intrinsic, gcc regroups and spills */
    return total;
}

INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad) {
    return (vi)_mm256_maddubs_epi16((__m256i)codes, splat_word(inputs + 4 * quad));
}

INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad) {
    vi products = dot_first_quad(codes, inputs, quad);
    /* As an intrinsic, gcc regroups these sums and spills. */
    __asm__("vpaddw %1, %0, %0" : "+x"(partial) : "x"(products));
    return partial;
}

/* The inputs, which are never -128, take the codes' signs. Two products are then at most 2 * 128 * 127, which fits. */
INLINE vi dot_wide_quad(vu codes, vu magnitudes, const int8_t *inputs, int quad) {
    return (vi)_mm256_maddubs_epi16((__m256i)magnitudes,
                                    _mm256_sign_epi8(splat_word(inputs + 4 * quad), (__m256i)codes));
}

INLINE vu vu_magnitudes(vu codes) {
    return (vu)_mm256_abs_epi8((__m256i)codes);
}

INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small) {
    (void)small;
    const vu low_half_twice = (vu){0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101u + 0x01000100u;
    __m256i halves = __builtin_constant_p(scale[0]) ? _mm256_set1_epi16((int16_t)scale[0])
                                                    : _mm256_shuffle_epi8((__m256i)scale, (__m256i)low_half_twice);
    vi scaled = (vi)_mm256_madd_epi16((__m256i)partial, halves);
    if (__builtin_constant_p(total[0]) && total[0] == 0) return scaled; /* a constant total is the same in every lane */
    __asm__("vpaddd %1, %0, %0" : "+x"(total) : "x"(scaled));
    return total;
}
