/* Small helpers that most of the CUDA kernels use. */
#pragma once

#include <math.h>

#include "backend/cuda/kernels/args.h"
#include "backend/cuda/kernels/device.cuh"

#ifdef __CUDACC__
#define NOT_UNROLLED _Pragma("unroll 1")
#else
#define NOT_UNROLLED
#endif

DEVICE uint32_t my_lane() {
    return threadIdx.x % WARP;
}

/* Going through a warp shuffle tells the compiler that the value is the same in every lane. */
DEVICE uint32_t my_warp() {
    return from_lane(threadIdx.x / WARP, 0);
}

DEVICE uint32_t least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

DEVICE float second_half(uint32_t pair) {
    return first_half(pair >> 16);
}

template <typename T> DEVICE T *shared_at(uint32_t offset) {
    return (T *)(shared_memory() + offset);
}

/* Sums a value over each set of `lanes` neighbouring lanes. */
DEVICE float lanes_sum(float value, int lanes = WARP) {
    UNROLL_FULLY
    for (int mask = lanes / 2; mask; mask /= 2) value += from_lane_xor(value, mask);
    return value;
}

DEVICE float lanes_max(float value, int lanes = WARP) {
    UNROLL_FULLY
    for (int mask = lanes / 2; mask; mask /= 2) value = fmaxf(value, from_lane_xor(value, mask));
    return value;
}

DEVICE float *row_of(const device_rows &rows, uint32_t row) {
    return rows.values + (size_t)row * rows.chunks * CHUNK;
}

DEVICE uint32_t as_input(float first, float second) {
    return halves_of(first * (1 / HEADROOM), second * (1 / HEADROOM));
}

/* `col` is even, and `rows` is the operation's count. */
DEVICE void store_pair(const device_rows &out, uint32_t rows, uint32_t row, uint32_t col, float2 pair) {
    *(float2 *)(row_of(out, row) + col) = pair;
    if (out.halves) out.halves[input_place(order_for(rows), out.chunks, row, col)] = as_input(pair.x, pair.y);
}
