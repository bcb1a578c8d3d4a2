/* The primitives that AVX2 and AVX-VNNI share: all but the dot products. */
#pragma once

#include <immintrin.h>

#define LANES 8
#define LOADS_POINTS_AHEAD /* see points_row.h */
#define PANEL_SUMS 12
#include "kernels/generic/vector.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

INLINE vf vf_load_half(const void *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128(halves));
}

INLINE void vf_store_half(void *halves, vf values) {
    _mm_storeu_si128(halves, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vi vi_load_u16(const void *values) {
    return (vi)_mm256_cvtepu16_epi32(_mm_loadu_si128(values));
}

INLINE vi vi_load_i8(const void *values) {
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(values));
}

INLINE __m128i low_lanes(vi values) {
    return _mm256_castsi256_si128((__m256i)values);
}

INLINE __m128i high_lanes(vi values) {
    return _mm256_extracti128_si256((__m256i)values, 1);
}

INLINE void vi_store_i8(void *out, vi values) {
    __m128i shorts = _mm_packs_epi32(low_lanes(values), high_lanes(values));
    _mm_storel_epi64(out, _mm_packs_epi16(shorts, shorts));
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE int32_t vi_max_of_lanes(vi values) {
    __m128i four = _mm_max_epi32(low_lanes(values), high_lanes(values));
    __m128i two = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0x4E));
    return _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32(two, 0xB1)));
}

INLINE int32_t vi_sum_of_lanes(vi values) {
    __m128i four = _mm_add_epi32(low_lanes(values), high_lanes(values));
    __m128i two = _mm_add_epi32(four, _mm_shuffle_epi32(four, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 0xB1)));
}

INLINE uint32_t vi_sign_bits(vi values) {
    return (uint32_t)_mm256_movemask_ps((vf)values);
}

INLINE vu vu_lookup(vu indices, const uint8_t table[16]) {
    return (vu)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)), (__m256i)indices);
}

INLINE __m256i splat_word(const void *bytes) {
    return _mm256_set1_epi32(word_at(bytes));
}
