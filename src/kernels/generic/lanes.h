/* Moving values between the lanes of a vector. */
#pragma once

#include "kernels/generic/vector.h"

enum { LANE_BITS = __builtin_ctz(LANES) };

INLINE vi lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vi)vu_load(numbers);
}

/* Lane i of the result is lane from[i] of `a` and `b` together. `from` is a constant. */
INLINE vf vf_pick_lanes(vf a, vf b, vi from) {
#ifdef __clang__
    vf picked = {0};
    UNROLLED for (int i = 0; i < LANES; i++) picked[i] = from[i] < LANES ? a[from[i]] : b[from[i] - LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* Exchanges the lanes whose numbers differ in this bit. */
INLINE vf vf_swap_lanes(vf values, int bit) {
    return vf_pick_lanes(values, values, lane_numbers() ^ bit);
}
