/* The causal convolution of the recurrent layers. Each lane owns a channel, and adds its taps from the oldest on. */
#pragma once

#include "kernels/generic/rowwise.h"

static void convolve(const float *const *inputs, const float *weights, size_t weight_stride, uint32_t taps,
                     const float *bias, bool silu, size_t count, float *out) {
    for (size_t i = 0; i < count; i += LANES) {
        vf sum = bias ? vf_load(bias + i) : (vf){0};
        for (uint32_t tap = 0; tap < taps; tap++)
            sum = vf_fma(vf_load(inputs[tap] + i), vf_load(weights + tap * weight_stride + i), sum);
        vf_store(out + i, silu ? times_sigmoid(sum, sum) : sum);
    }
}

static void elementwise_product(const float *a, const float *b, size_t count, float *out) {
    for (size_t i = 0; i < count; i += LANES) vf_store(out + i, vf_load(a + i) * vf_load(b + i));
}
