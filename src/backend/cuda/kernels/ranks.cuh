/* Helpers that the two sampling kernels share for comparing ranks (kernels/rank.h). */
#pragma once

#include "backend/cuda/kernels/common.cuh"
#include "kernels/noise.h"
#include "kernels/rank.h"

static_assert((int)PICK_BLOCK == (int)NOISE_BLOCK && (int)PICK_BLOCK == (int)CHUNK,
              "a row has a summary for each chunk");

#define NAN_RANK UINT64_MAX

DEVICE rank higher(rank a, rank b) {
    return a > b ? a : b;
}

DEVICE rank lanes_highest(rank value) {
    UNROLL_FULLY
    for (int mask = WARP / 2; mask; mask /= 2) value = higher(value, from_lane_xor(value, mask));
    return value;
}
