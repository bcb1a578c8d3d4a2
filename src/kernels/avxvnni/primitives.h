/* AVX2 with AVX-VNNI's dot products. */
#pragma once

#define SET avxvnni
#define COLUMNS 1
#define TILE_ROWS 6
#define SLAB_COLUMNS 2
#define SLAB_ROWS 6
#define CODE_BITS 8
#define SMALL_QUADS 4
#define DOT_QUADS(bits) 8
#include "kernels/avx2/shared.h"

/* Around these intrinsics gcc copies and regroups the sums, slowly, so it gets the instructions spelled out. */
#if defined(__AVXVNNI__) && !defined(__clang__)
INLINE vi add_byte_products(vi sum, vu a, vi b) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

INLINE vi add_half_products(vi sum, vi a, vi b) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
#else
INLINE vi add_byte_products(vi sum, vu a, vi b) {
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

INLINE vi add_half_products(vi sum, vi a, vi b) {
    return (vi)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}
#endif

INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]) {
    return add_half_products(total, (vi)halves, (vi)splat_word(pair));
}

INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad) {
    return dot_quad((vi){0}, codes, inputs, quad);
}

INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad) {
    return add_byte_products(partial, codes, (vi)splat_word(inputs + 4 * quad));
}

/* A small partial sum fits its lane's low half, and the scale's high half is zero. */
INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small) {
    return small ? add_half_products(total, partial, scale) : total + partial * scale;
}
