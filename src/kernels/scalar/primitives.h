/* One lane, in portable C: the definition that the other instruction sets must equal. */
#pragma once

#define SET scalar
#define LANES 1
#define COLUMNS 1
#define TILE_ROWS 1
#define PANEL_SUMS 8
#define CODE_BITS 8
#define SMALL_QUADS 8
#define DOT_QUADS(bits) 8
#include "kernels/generic/vector.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return (vf){fmaf(a[0], b[0], c[0])};
}

INLINE vf vf_max(vf a, vf b) {
    return a[0] > b[0] ? a : b;
}

INLINE vf vf_load_half(const void *halves) {
    return (vf){half_to_float((uint16_t)vi_load_u16(halves)[0])};
}

INLINE void vf_store_half(void *halves, vf values) {
    *(uint16_t *)halves = half_from_float(values[0]);
}

INLINE vi vi_load_u16(const void *values) {
    uint16_t value;
    memcpy(&value, values, sizeof value);
    return (vi){value};
}

INLINE vi vi_load_i8(const void *values) {
    return (vi){*(const int8_t *)values};
}

INLINE void vi_store_i8(void *out, vi values) {
    *(int8_t *)out = (int8_t)values[0];
}

INLINE vi vi_max(vi a, vi b) {
    return a[0] > b[0] ? a : b;
}

INLINE int32_t vi_max_of_lanes(vi values) {
    return values[0];
}

INLINE int32_t vi_sum_of_lanes(vi values) {
    return values[0];
}

INLINE uint32_t vi_sign_bits(vi values) {
    return values[0] < 0;
}

INLINE vu vu_lookup(vu indices, const uint8_t table[16]) {
    uint32_t word = 0;
    UNROLLED for (int shift = 0; shift < 32; shift += 8) word |= (uint32_t)table[indices[0] >> shift & 15] << shift;
    return (vu){word};
}

INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]) {
    return total + (halves[0] * pair[0] + halves[1] * pair[1]);
}

INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad) {
    return dot_quad((vi){0}, codes, inputs, quad);
}

INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad) {
    UNROLLED for (int i = 0; i < 4; i++) partial += (int32_t)(codes[0] >> 8 * i & 255) * inputs[4 * quad + i];
    return partial;
}

INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small) {
    (void)small;
    return total + partial * scale;
}
