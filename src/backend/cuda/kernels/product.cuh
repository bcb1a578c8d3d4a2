/* The arithmetic that all the matrix product kernels share, so that they agree bit for bit.
 *
 * For each output, a tile gives two sums that start from zero: one over the even pairs of inputs and one over the odd
 * pairs. Their total is the tile's *partial*. The partials are added in the order of their chunks. */
#pragma once

#include "backend/cuda/kernels/unpack.cuh"

struct tile_sums {
    float even[4], odd[4];
};

DEVICE void multiply_eight(tile_sums &sums, uint4 even, uint4 odd, uint4 weights) {
    multiply_add(sums.even, even.x, even.y, even.z, even.w, weights.x, weights.z);
    multiply_add(sums.odd, odd.x, odd.y, odd.z, odd.w, weights.y, weights.w);
}

/* Which output a block works on, and its place among that output's blocks. */
struct block_part {
    uint32_t part, index, count;
};

DEVICE block_part part_of_block(const product_args &a) {
    uint32_t part = (blockIdx.x >= a.block_ends[0]) + (blockIdx.x >= a.block_ends[1]);
    uint32_t first = part ? a.block_ends[part - 1] : 0;
    return {part, blockIdx.x - first, a.block_ends[part] - first};
}

/* Gains and biases of two outputs. */
DEVICE float4 output_scales(const device_matrix &matrix, uint32_t col) {
    float2 gains = *(const float2 *)(matrix.gains + col);
    float2 bias = matrix.bias ? *(const float2 *)(matrix.bias + col) : float2{0, 0};
    return {gains.x, gains.y, bias.x, bias.y};
}

DEVICE float2 scaled(float2 sums, float4 scales) {
    return {fmaf(sums.x, scales.x, scales.z), fmaf(sums.y, scales.y, scales.w)};
}

DEVICE float times_sigmoid(float x, float slope) {
    return fast_divide(x, 1 + fast_exp(fminf(-slope, 80)));
}

DEVICE float gelu(float x) {
    return times_sigmoid(x, x * fmaf(x * x, 0.0713548163f, 1.59576912f));
}

/* Applies the product's last step. `other` is the gate, or the value that the product is added to. */
DEVICE float finished(uint32_t finish, float value, float other) {
    if (finish == FINISH_ADD) return other + value;
    if (finish == FINISH_SILU_GATED) return times_sigmoid(other, other) * value;
    if (finish == FINISH_GELU_GATED) return gelu(other) * value;
    if (finish == FINISH_GELU) return gelu(value);
    return value;
}

DEVICE void finish_pair(const product_args &a, uint32_t part, uint32_t row, uint32_t col, float2 value, float2 other) {
    store_pair(a.outs[part], a.rows, row, col,
               {finished(a.finish, value.x, other.x), finished(a.finish, value.y, other.y)});
}
