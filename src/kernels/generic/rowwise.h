/* Kernels that work on one row at a time: norms, activations, RoPE, and scans of logits. */
#pragma once

#include "kernels/generic/vector.h"

/* A sum across a row is split into this many partial sums on every instruction set, so that the order of its additions
 * is always the same. Value i goes to partial sum i % STRANDS. */
enum { STRANDS = 16, STRAND_VECTORS = STRANDS / LANES };

INLINE float join_strands(const vf strands[STRAND_VECTORS]) {
    float sums[STRANDS];
    memcpy(sums, strands, sizeof sums);
    UNROLLED for (int width = STRANDS / 2; width; width /= 2) {
        UNROLLED for (int i = 0; i < width; i++) sums[i] += sums[i + width];
    }
    return sums[0];
}

/* exp(x) for x <= 0, with a relative error under 2e-7. It returns 0 well before the result would be subnormal, because
 * subnormal arithmetic is slow. */
INLINE vf vf_exp_negative(vf x) {
    static const float series[] = {
        0.00138145581f, 0.00836873621f, 0.0416683899f, 0.166665205f, 0.499999934f, 1, 1}; /* minimax */
    vf shifted = vf_fma(x, vf_splat(1.44269504f), vf_splat(ROUNDER)), twos = shifted - ROUNDER;
    vf r = vf_fma(twos, vf_splat(-0x1.7f7d1cp-20f), vf_fma(twos, vf_splat(-0x1.62e4p-1f), x));
    vf sum = vf_splat(series[0]);
    UNROLLED for (size_t i = 1; i < COUNT_OF(series); i++) sum = vf_fma(sum, r, vf_splat(series[i]));
    return (vf)((vi)(sum * (vf)(((vu)shifted + 127) << 23)) & ~(x < -83.0f));
}

/* x / (1 + exp(-slope)) */
INLINE vf times_sigmoid(vf x, vf slope) {
    vf small = vf_exp_negative((vf)((vu)slope | 0x80000000u));
    return vf_choose(slope < 0.0f, x * small, x) / (small + 1.0f);
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2u. */
INLINE vf vf_gelu(vf x) {
    return times_sigmoid(x, x * vf_fma(x * x, vf_splat(0.0713548163f), vf_splat(1.59576912f)));
}

typedef enum { GATE_SILU, GATE_GELU, GATE_SIGMOID } gate_kind;

INLINE void apply_gate(gate_kind kind, const float *gate, float *up, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf x = vf_load_some(gate + i, count - i, 0);
        vf factor = kind == GATE_GELU ? vf_gelu(x) : times_sigmoid(kind == GATE_SILU ? x : vf_splat(1), x);
        vf_store_some(up + i, count - i, factor * vf_load_some(up + i, count - i, 0));
    }
}

static void silu_gate(const float *gate, float *up, size_t count) {
    apply_gate(GATE_SILU, gate, up, count);
}

static void gelu_gate(const float *gate, float *up, size_t count) {
    apply_gate(GATE_GELU, gate, up, count);
}

static void sigmoid_gate(const float *gate, float *up, size_t count) {
    apply_gate(GATE_SIGMOID, gate, up, count);
}

/* log(1 + exp(x)) = max(x, 0) + 2 atanh(z), where z = u / (2 + u) is at most 1/3 for u = exp(-|x|). */
INLINE vf vf_softplus(vf x) {
    static const float series[] = {2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    vf small = vf_exp_negative((vf)((vu)x | 0x80000000u)), z = small / (small + 2.0f), sum = vf_splat(series[0]);
    UNROLLED for (size_t i = 1; i < COUNT_OF(series); i++) sum = vf_fma(sum, z * z, vf_splat(series[i]));
    return vf_fma(sum, z, vf_choose(x < 0.0f, (vf){0}, x));
}

static void softplus_gate(const float *gate, float *up, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf factor = vf_softplus(vf_load_some(gate + i, count - i, 0));
        vf_store_some(up + i, count - i, factor * vf_load_some(up + i, count - i, 0));
    }
}

/* Near 0 the quotient of exponentials loses its digits, so the Taylor series takes over. */
INLINE vf vf_tanh(vf x) {
    vf e = vf_exp_negative((vf)((vu)(x + x) | 0x80000000u)), square = x * x;
    vf far = (vf)((vu)((1.0f - e) / (1.0f + e)) | ((vu)x & 0x80000000u));
    vf series = vf_fma(vf_fma(square, vf_splat(-17.0f / 315), vf_splat(2.0f / 15)), square, vf_splat(-1.0f / 3));
    return vf_choose(square < 0.05f, vf_fma(series * square, x, x), far);
}

static void scaled_tanh(float *values, size_t count, float inner, float outer) {
    for (size_t i = 0; i < count; i += LANES)
        vf_store_some(values + i, count - i, vf_tanh(vf_load_some(values + i, count - i, 0) * inner) * outer);
}

static void gelu(float *values, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vf_store_some(values + i, count - i, vf_gelu(vf_load_some(values + i, count - i, 0)));
}

static void relu_squared(float *values, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf x = vf_load_some(values + i, count - i, 0);
        vf_store_some(values + i, count - i, vf_choose(x < 0.0f, vf_splat(0), x * x));
    }
}

static void clamped_swiglu(const float *gate, float *up, float alpha, float limit, size_t count) {
    vf most = vf_splat(limit);
    for (size_t i = 0; i < count; i += LANES) {
        vf g = vf_load_some(gate + i, count - i, 0), u = vf_load_some(up + i, count - i, 0);
        g = vf_choose(g > most, most, g);
        u = vf_choose(u > most, most, vf_choose(u < -most, -most, u));
        vf_store_some(up + i, count - i, times_sigmoid(g, g * alpha) * (u + 1.0f));
    }
}

static float dot(const float *a, const float *b, size_t count) {
    vf strands[STRAND_VECTORS] = {0};
    for (size_t i = 0; i < count; i += STRANDS) {
        UNROLLED for (size_t s = 0; s < STRAND_VECTORS; s++) {
            size_t at = MIN(i + s * LANES, count);
            strands[s] = vf_fma(vf_load_some(a + at, count - at, 0), vf_load_some(b + at, count - at, 0), strands[s]);
        }
    }
    return join_strands(strands);
}

/* The mean of value - centre, or of its square. */
INLINE float moment(const float *values, size_t count, float centre, bool squared) {
    vf strands[STRAND_VECTORS] = {0};
    for (size_t i = 0; i < count; i += STRANDS) {
        UNROLLED for (size_t s = 0; s < STRAND_VECTORS; s++) {
            size_t at = MIN(i + s * LANES, count);
            vf x = vf_load_some(values + at, count - at, centre) - centre;
            strands[s] = squared ? vf_fma(x, x, strands[s]) : strands[s] + x;
        }
    }
    return join_strands(strands) / (float)count;
}

INLINE void normalise(const float *in, const float *weight, const float *bias, float epsilon, size_t count, float mean,
                      float *out) {
    float gain = 1 / sqrtf(moment(in, count, mean, true) + epsilon);
    for (size_t i = 0; i < count; i += LANES) {
        vf y = (vf_load_some(in + i, count - i, 0) - mean) * gain * vf_load_some(weight + i, count - i, 0);
        vf_store_some(out + i, count - i, bias ? y + vf_load_some(bias + i, count - i, 0) : y);
    }
}

static void rms_norm(const float *in, const float *weight, const float *bias, float epsilon, size_t count, float *out) {
    normalise(in, weight, bias, epsilon, count, 0, out);
}

static void layer_norm(const float *in, const float *weight, const float *bias, float epsilon, size_t count,
                       float *out) {
    normalise(in, weight, bias, epsilon, count, moment(in, count, 0, false), out);
}

static void rotate(float *values, const float *table, size_t pairs) {
    for (size_t i = 0; i < pairs; i += LANES) {
        size_t left = pairs - i;
        vf a = vf_load_some(values + i, left, 0), b = vf_load_some(values + pairs + i, left, 0);
        vf cosine = vf_load_some(table + i, left, 0), sine = vf_load_some(table + pairs + i, left, 0);
        vf_store_some(values + i, left, a * cosine - b * sine);
        vf_store_some(values + pairs + i, left, b * cosine + a * sine);
    }
}

static void to_half(const float *values, size_t count, uint16_t *out) {
    for (size_t i = 0; i < count; i += LANES) {
        vf x = vf_load_some(values + i, count - i, 0), limit = vf_splat(65504);
        x = vf_choose(x > limit, limit, vf_choose(x < -limit, -limit, x));
        if (count - i >= LANES) {
            vf_store_half(out + i, x);
        } else {
            uint16_t halves[LANES];
            vf_store_half(halves, x);
            memcpy(out + i, halves, (count - i) * sizeof *out);
        }
    }
}

static void blend(float *out, float keep, const float *in, float take, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf taken = vf_load_some(in + i, count - i, 0) * take;
        vf_store_some(out + i, count - i, vf_fma(vf_load_some(out + i, count - i, 0), vf_splat(keep), taken));
    }
}

/* Maps floats to integers in the same order, with every NaN highest and -0 below 0. Their maximum is then the same in
 * whatever order they are compared. */
INLINE vi order_key(vf values) {
    vi bits = (vi)values, is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return (bits ^ (bits >> 31 & 0x7FFFFFFF & ~is_nan)) & ~(is_nan & INT32_MIN);
}

static float row_max(const float *values, size_t count) {
    vi best = vi_splat(INT32_MIN);
    for (size_t i = 0; i < count; i += LANES)
        best = vi_max(best, order_key(vf_load_some(values + i, count - i, -INFINITY)));
    int32_t key = vi_max_of_lanes(best);
    return float_from_bits((uint32_t)(key < 0 ? key ^ 0x7FFFFFFF : key));
}

static float exp_sum(const float *values, size_t count, float shift, float scale, float *terms) {
    vf strands[STRAND_VECTORS] = {0};
    for (size_t i = 0; i < count; i += STRANDS) {
        UNROLLED for (size_t s = 0; s < STRAND_VECTORS; s++) {
            size_t at = MIN(i + s * LANES, count);
            vf term = vf_exp_negative((vf_load_some(values + at, count - at, -INFINITY) - shift) * scale);
            strands[s] += term;
            if (terms) vf_store_some(terms + at, count - at, term);
        }
    }
    return join_strands(strands);
}

static size_t select_at_least(const float *values, size_t count, float floor, uint32_t *indices) {
    size_t found = 0;
    for (size_t i = 0; i < count; i += LANES)
        for (uint32_t hits = vi_sign_bits(vf_load_some(values + i, count - i, NAN) >= floor); hits; hits &= hits - 1)
            indices[found++] = (uint32_t)i + (uint32_t)__builtin_ctz(hits);
    return found;
}
