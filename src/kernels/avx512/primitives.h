/* AVX-512 F, BW, VL and VNNI. */
#pragma once

#include <immintrin.h>

#define SET avx512
#define LANES 16
#define COLUMNS 2 /* a core can start two products a cycle, but only one broadcast */
#define TILE_ROWS 8
#define PANEL_SUMS 16
#define PERMUTED_INDEX_BITS 10
#define SLAB_COLUMNS 4
#define SLAB_ROWS 4
#define CODE_BITS 8
#define SMALL_QUADS 4
#define DOT_QUADS(bits) 8
#include "kernels/generic/vector.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

INLINE vf vf_load_half(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

INLINE void vf_store_half(void *halves, vf values) {
    _mm256_storeu_si256(halves, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vi vi_load_u16(const void *values) {
    return (vi)_mm512_cvtepu16_epi32(_mm256_loadu_si256(values));
}

INLINE vi vi_load_i8(const void *values) {
    return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(values));
}

INLINE void vi_store_i8(void *out, vi values) {
    _mm_storeu_si128(out, _mm512_cvtepi32_epi8((__m512i)values));
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE int32_t vi_max_of_lanes(vi values) {
    return _mm512_reduce_max_epi32((__m512i)values);
}

INLINE int32_t vi_sum_of_lanes(vi values) {
    return _mm512_reduce_add_epi32((__m512i)values);
}

INLINE uint32_t vi_sign_bits(vi values) {
    uint16_t mask = _mm512_cmpgt_epi32_mask(_mm512_setzero_si512(), (__m512i)values);
    /* Without this, GCC 12 may spill the mask as 16 bits and reload it as 32, with stray upper bits. */
    __asm__("" : "+r"(mask));
    return mask;
}

INLINE vu vu_lookup(vu indices, const uint8_t table[16]) {
    return (vu)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)), (__m512i)indices);
}

/* A permutation reads 64 entries. Each takes the lanes whose indices are its own, and leaves the rest as they are. */
INLINE vu vu_lookup_halves(vu indices, const uint16_t *table, uint32_t index_bits) {
    const __m512i *vectors = (const __m512i *)table;
    const __mmask32 late = _mm512_test_epi16_mask((__m512i)indices, _mm512_set1_epi16(64));
    const __mmask32 early = ~late;
    __m512i parts[1 << (PERMUTED_INDEX_BITS - 7)];
    UNROLLED for (uint32_t i = 0; i < 1u << (index_bits - 7); i++, vectors += 4) {
        parts[i] = _mm512_mask2_permutex2var_epi16(vectors[0], (__m512i)indices, early, vectors[1]);
        parts[i] = _mm512_mask2_permutex2var_epi16(vectors[2], parts[i], late, vectors[3]);
    }
    UNROLLED for (uint32_t bit = 7; bit < index_bits; bit++) {
        const __mmask32 set = _mm512_test_epi16_mask((__m512i)indices, _mm512_set1_epi16((int16_t)(1 << bit)));
        UNROLLED for (uint32_t i = 0; i < 1u << (index_bits - bit - 1); i++) parts[i] =
            _mm512_mask_blend_epi16(set, parts[2 * i], parts[2 * i + 1]);
    }
    return (vu)parts[0];
}

/* Around these intrinsics gcc copies each sum back and forth, so it gets the instructions spelled out. */
#if defined(__AVX512VNNI__) && !defined(__clang__)
INLINE vi add_byte_products(vi sum, vu a, vi b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vi add_half_products(vi sum, vi a, vi b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vi fresh_zero(void) {
    vi zero;
    __asm__ volatile("vpxord %x0, %x0, %x0" : "=v"(zero)); /* free, unlike a copy of one shared zero */
    return zero;
}
#else
INLINE vi add_byte_products(vi sum, vu a, vi b) {
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE vi add_half_products(vi sum, vi a, vi b) {
    return (vi)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE vi fresh_zero(void) {
    return (vi){0};
}
#endif

INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]) {
    return add_half_products(total, (vi)halves, vi_splat(word_at(pair)));
}

INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad) {
    return dot_quad(fresh_zero(), codes, inputs, quad);
}

INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad) {
    return add_byte_products(partial, codes, vi_splat(word_at(inputs + 4 * quad)));
}

/* A small partial sum fits its lane's low half, and the scale's high half is zero. */
INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small) {
    return small ? add_half_products(total, partial, scale) : total + partial * scale;
}
