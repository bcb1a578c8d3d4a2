/* Arm NEON with the dot product extension. */
#pragma once

#include <arm_neon.h>

#define SET neon
#define LANES 4
#define COLUMNS 2
#define TILE_ROWS 6
#define PANEL_SUMS 16
#define SLAB_COLUMNS 2
#define SLAB_ROWS 6
#define CODE_BITS 8
#define SIGNED_CODES 1
#define SMALL_QUADS 8
#define DOT_QUADS(bits) 8
#include "kernels/generic/vector.h"

INLINE vf vf_fma(vf a, vf b, vf c) {
    return (vf)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE vf vf_max(vf a, vf b) {
    return (vf)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}

INLINE vf vf_load_half(const void *halves) {
    return (vf)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves)));
}

INLINE void vf_store_half(void *halves, vf values) {
    vst1_u16(halves, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)values)));
}

INLINE vi vi_load_u16(const void *values) {
    return (vi)vmovl_u16(vld1_u16(values));
}

INLINE vi vi_load_i8(const void *values) {
    return (vi)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word_at(values))))));
}

INLINE void vi_store_i8(void *out, vi values) {
    int16x4_t shorts = vmovn_s32((int32x4_t)values);
    int32_t word = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(shorts, shorts))), 0);
    memcpy(out, &word, sizeof word);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE int32_t vi_max_of_lanes(vi values) {
    return vmaxvq_s32((int32x4_t)values);
}

INLINE int32_t vi_sum_of_lanes(vi values) {
    return vaddvq_s32((int32x4_t)values);
}

INLINE uint32_t vi_sign_bits(vi values) {
    return (uint32_t)vi_sum_of_lanes(values >> 31 & (vi){1, 2, 4, 8});
}

INLINE vu vu_lookup(vu indices, const uint8_t table[16]) {
    return (vu)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

INLINE vi dot_pair(vi total, vs halves, const int16_t pair[2]) {
    int16x4_t factors = vreinterpret_s16_s32(vdup_n_s32(word_at(pair)));
    int32x4_t sum = vmlal_lane_s16((int32x4_t)total, vmovn_s32((int32x4_t)halves), factors, 0);
    return (vi)vmlal_lane_s16(sum, vshrn_n_s32((int32x4_t)halves, 16), factors, 1);
}

INLINE vi dot_first_quad(vu codes, const int8_t *inputs, int quad) {
    return dot_quad((vi){0}, codes, inputs, quad);
}

/* One load serves four quads. The instruction names its quad by a literal. */
INLINE vi dot_quad(vi partial, vu codes, const int8_t *inputs, int quad) {
    int32x4_t sum = (int32x4_t)partial;
    int8x16_t weights = (int8x16_t)codes, four = vld1q_s8(inputs + quad / 4 * 16);
    switch (quad % 4) {
    case 0:
        return (vi)vdotq_laneq_s32(sum, weights, four, 0);
    case 1:
        return (vi)vdotq_laneq_s32(sum, weights, four, 1);
    case 2:
        return (vi)vdotq_laneq_s32(sum, weights, four, 2);
    default:
        return (vi)vdotq_laneq_s32(sum, weights, four, 3);
    }
}

INLINE vi dot_add_scaled(vi total, vi partial, vi scale, bool small) {
    (void)small;
    return total + partial * scale;
}
