/* Stands in for the compiler's header, so that the AVX-512, AVX-VNNI and AMX kernels run on any CPU with AVX2. SIMDe
 * supplies the arithmetic; the conversions that its 0.7 releases lack are made of two AVX2 halves. */
#ifndef EMULATED_IMMINTRIN_H
#define EMULATED_IMMINTRIN_H

#include_next <immintrin.h>

#include <simde/x86/avx512.h>

#include "tiles.h"

#define __m512i simde__m512i
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_set1_epi32 simde_mm512_set1_epi32
#define _mm512_setzero_si512 simde_mm512_setzero_si512
#define _mm512_max_epi32 simde_mm512_max_epi32
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_cmpgt_epi32_mask simde_mm512_cmpgt_epi32_mask
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8
#define _mm512_broadcast_i32x4 simde_mm512_broadcast_i32x4
#define _mm512_set1_epi16 simde_mm512_set1_epi16
#define _mm512_test_epi16_mask simde_mm512_test_epi16_mask
#define _mm512_mask_blend_epi16 simde_mm512_mask_blend_epi16
#define _mm512_mask2_permutex2var_epi16 simde_mm512_mask2_permutex2var_epi16
#define _mm512_fmadd_ps simde_mm512_fmadd_ps

typedef union {
    simde__m512 floats;
    simde__m512i ints;
    __m256 float_halves[2];
    __m256i int_halves[2];
    int32_t lanes[16];
} emulated_vector;

#define _mm512_cvtph_ps(h)                                                                                             \
    (emulated_vector){                                                                                                 \
        .float_halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(h)), _mm256_cvtph_ps(_mm256_extracti128_si256(h, 1))}} \
        .floats
#define _mm512_cvtepu16_epi32(h)                                                                                       \
    (emulated_vector){.int_halves = {_mm256_cvtepu16_epi32(_mm256_castsi256_si128(h)),                                 \
                                     _mm256_cvtepu16_epi32(_mm256_extracti128_si256(h, 1))}}                           \
        .ints
#define _mm512_cvtepi8_epi32(b)                                                                                        \
    (emulated_vector){.int_halves = {_mm256_cvtepi8_epi32(b), _mm256_cvtepi8_epi32(_mm_srli_si128(b, 8))}}.ints

#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(v, mode)                                                                                       \
    _mm256_set_m128i(_mm256_cvtps_ph((emulated_vector){.floats = (v)}.float_halves[1], mode),                          \
                     _mm256_cvtps_ph((emulated_vector){.floats = (v)}.float_halves[0], mode))

#define _mm512_cvtepi32_epi8(v) emulated_narrow((emulated_vector){.ints = (v)})
#define _mm512_reduce_max_epi32(v) emulated_reduce((emulated_vector){.ints = (v)}, 1)
#define _mm512_reduce_add_epi32(v) emulated_reduce((emulated_vector){.ints = (v)}, 0)

static inline __m128i emulated_narrow(emulated_vector v) {
    int8_t bytes[16];
    for (int i = 0; i < 16; i++) bytes[i] = (int8_t)v.lanes[i];
    return _mm_loadu_si128((const __m128i *)bytes);
}

static inline int32_t emulated_reduce(emulated_vector v, int take_max) {
    int32_t result = v.lanes[0];
    for (int i = 1; i < 16; i++) result = !take_max ? result + v.lanes[i] : v.lanes[i] > result ? v.lanes[i] : result;
    return result;
}

#endif
