/* The kernels are written once, in this folder, over vectors of LANES floats or words. An instruction set's
 * primitives.h defines its sizes, includes this header, and defines the primitives declared here. Its source files
 * include that, and then table.h or matmul.h.
 *
 *   SET          its name, which begins the names that its files share
 *   LANES        outputs in a vector: 1, 4, 8 or 16
 *   COLUMNS      vectors of outputs that share one reading of the inputs
 *   TILE_ROWS    input rows that share one reading of the weights: 1, 6 or 8
 *   SLAB_COLUMNS and SLAB_ROWS are the same two for the product of many rows, if the set has one
 *   PANEL_SUMS   vectors that a panel product may keep in registers
 *   CODE_BITS    the widest unsigned codes that dot_quad takes; wider ones go to dot_wide_quad
 *   SIGNED_CODES 1 if it takes signed codes instead
 *   DOT_QUADS(b) how many quads of b-bit codes a partial sum can hold
 *   SMALL_QUADS  the same, for a partial sum of nibbles that dot_add_scaled is told is `small` */
#pragma once

#include <math.h>
#include <string.h>

#include "base/half.h"
#include "base/mem.h"
#include "kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

#define JOIN(set, name) set##_##name
#define JOIN_EXPANDED(set, name) JOIN(set, name)
#define OF_SET(name) JOIN_EXPANDED(SET, name)

#ifndef SIGNED_CODES
#define SIGNED_CODES 0
#endif

/* Whether a partial sum is a plain word that can start at what centres unsigned codes. */
enum { STARTS_CENTRED = CODE_BITS == 8 && !SIGNED_CODES };

/* Loops over registers must vanish. Sanitized builds keep them, to compile in reasonable time. */
#ifndef UNROLLED
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));
typedef int16_t vs __attribute__((vector_size(4 * LANES)));

/* ---- Primitives ---- */

INLINE vf vf_fma(vf a, vf b, vf c);
INLINE vf vf_max(vf a, vf b); /* NaN if `b` is, and either if only `a` is */
INLINE vf vf_load_half(const void *halves);
INLINE void vf_store_half(void *halves, vf values);
INLINE vi vi_load_u16(const void *values);
INLINE vi vi_load_i8(const void *values);
INLINE void vi_store_i8(void *out, vi values); /* values fit */
INLINE vi vi_max(vi a, vi b);
INLINE int32_t vi_max_of_lanes(vi values);
INLINE int32_t vi_sum_of_lanes(vi values);
INLINE uint32_t vi_sign_bits(vi values);

/* Replaces each byte, which is below 16, with that entry of the table. */
INLINE vu vu_lookup(vu indices, const uint8_t table[16]);

#ifdef PERMUTED_INDEX_BITS
/* Replaces each 16-bit half, which has 7 to that many bits, with its entry of a table that is aligned as a vector. */
INLINE vu vu_lookup_halves(vu indices, const uint16_t *table, uint32_t index_bits);
#endif

/* total + the products of each lane's two 16-bit halves with `pair`. */
INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]);

/* Each lane's 4 codes times quad number `quad` of `inputs`, as a partial sum or added to one. Where CODE_BITS is 8 a
 * partial sum is a plain word; elsewhere its form is the instruction set's own. */
INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad);
INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad);

/* The same as dot_first_quad for signed codes of 8 bits. Nothing more can be added to that partial sum. */
INLINE vi dot_wide_quad(vu codes, vu magnitudes, const int8_t *inputs, int quad);
INLINE vu vu_magnitudes(vu codes); /* of signed bytes */

/* total + partial * scale. `small` allows this to be done by halves of words, as in dot_pair. */
INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small);

#if CODE_BITS == 8 /* which needs neither */
INLINE vu vu_magnitudes(vu codes) {
    return codes;
}

INLINE vi dot_wide_quad(vu codes, vu magnitudes, const int8_t *inputs, int quad) {
    (void)magnitudes;
    return dot_first_quad(codes, inputs, quad);
}
#endif

/* ---- What matmul.h defines for table.h ---- */

extern const matmul_kernel OF_SET(matmul)[QUANT_TYPE_END];
void OF_SET(decode_row)(const packed_matrix *matrix, uint32_t row, float *out);

/* ---- Built on them ---- */

INLINE vi vi_splat(int32_t value) {
    return (vi){0} + value;
}

INLINE vf vf_splat(float value) {
    return value - (vf){0}; /* unlike adding zero, this keeps -0, and so compiles to a broadcast */
}

INLINE vf vf_load(const void *values) {
    vf v;
    memcpy(&v, values, sizeof v);
    return v;
}

INLINE vu vu_load(const void *words) {
    vu v;
    memcpy(&v, words, sizeof v);
    return v;
}

/* Keeps gcc from loading the same words again for each use. */
INLINE vu vu_held(vu words) {
#if LANES == 16 && defined(__AVX512F__)
    __asm__("" : "+v"(words));
#endif
    return words;
}

INLINE void vf_store(float *out, vf values) {
    memcpy(out, &values, sizeof values);
}

/* The first `count` values, or a whole vector if there are more; other lanes hold `fill`. */
INLINE vf vf_load_some(const float *values, size_t count, float fill) {
    if (count >= LANES) return vf_load(values);
    float lanes[LANES];
    for (size_t i = 0; i < LANES; i++) lanes[i] = i < count ? values[i] : fill;
    return vf_load(lanes);
}

INLINE void vf_store_some(float *out, size_t count, vf values) {
    if (count >= LANES) {
        vf_store(out, values);
        return;
    }
    float lanes[LANES];
    vf_store(lanes, values);
    for (size_t i = 0; i < count; i++) out[i] = lanes[i];
}

/* Adds each even lane to the next: those of `a`, then those of `b`. */
INLINE vi vi_add_neighbours(vi a, vi b) {
#define FOUR_FROM(i) (i), (i) + 2, (i) + 4, (i) + 6
#if LANES == 4
#define EVERY_OTHER(i) FOUR_FROM(i)
#elif LANES == 8
#define EVERY_OTHER(i) FOUR_FROM(i), FOUR_FROM((i) + 8)
#else
#define EVERY_OTHER(i) FOUR_FROM(i), FOUR_FROM((i) + 8), FOUR_FROM((i) + 16), FOUR_FROM((i) + 24)
#endif
#if LANES == 1
    return a + b;
#else
    return __builtin_shufflevector(a, b, EVERY_OTHER(0)) + __builtin_shufflevector(a, b, EVERY_OTHER(1));
#endif
}

INLINE vf vf_from_int(vi values) {
    return __builtin_convertvector(values, vf);
}

INLINE vf vf_choose(vi mask, vf if_set, vf if_clear) {
    return (vf)((mask & (vi)if_set) | (~mask & (vi)if_clear));
}

INLINE int32_t word_at(const void *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Adding this to a float under 2^22 rounds it to the nearest even integer, which the low bits then hold. */
#define ROUNDER 0x1.8p23f

INLINE vi vi_round(vf values) {
    return (vi)((vu)(values + ROUNDER) - float_bits(ROUNDER));
}
