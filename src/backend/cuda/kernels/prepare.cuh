/* Normalises rows and turns them into the halves that products take. A warp sums a chunk, and chunks add up in order,
 * so the number of warps and rows changes nothing. */
#pragma once

#include "backend/cuda/kernels/common.cuh"

struct eight_floats {
    float at[8];
};

DEVICE eight_floats load_eight(const float *values) {
    float4 low = ((const float4 *)values)[0], high = ((const float4 *)values)[1];
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

DEVICE float mean_of(const float *sums, const device_rows &in) {
    float total = 0;
    for (uint32_t chunk = 0; chunk < in.chunks; chunk++) total += sums[chunk];
    return fast_divide(total, (float)in.cols);
}

/* The whole block calls it, and it awaits the earlier kernels. `sums` has two floats for each chunk of the rows. */
DEVICE void prepare_rows(const product_args &a, uint32_t first_row, uint32_t rows, float *sums, uint32_t *halves) {
    uint32_t lane = my_lane(), warp = my_warp(), warps = blockDim.x / WARP, chunks = a.in.chunks;
    uint32_t items = rows * chunks, own_row = warp / chunks, own_col = warp % chunks * CHUNK + lane * 8;
    float *squares = sums + items;

    /* A warp's first chunk, which in decoding is its only one, stays in registers. */
    eight_floats own = {}, own_weights = {};
    if (a.norm.weight) own_weights = load_eight(a.norm.weight + own_col);
    await_earlier_kernels();
    if (warp < items) own = load_eight(row_of(a.in, first_row + own_row) + own_col);

    /* Calls use(item, row, col, x), with x less the row's mean if `centred`, and zero past the row's end. */
    auto for_each_chunk = [&](bool centred, auto use) {
        NOT_UNROLLED
        for (uint32_t item = warp, row = own_row, col = own_col; item < items;) {
            eight_floats x = item == warp ? own : load_eight(row_of(a.in, first_row + row) + col);
            float mean = centred ? mean_of(sums + row * chunks, a.in) : 0;
            UNROLL_FULLY
            for (uint32_t i = 0; i < 8; i++) x.at[i] = col + i < a.in.cols ? x.at[i] - mean : 0;
            use(item, row, col, x);
            item += warps;
            for (col += warps * CHUNK; item < items && col >= chunks * CHUNK; row++) col -= chunks * CHUNK;
        }
    };
    auto sum_chunks = [&](bool squared, float *out) {
        for_each_chunk(squared && a.norm.centred, [&](uint32_t item, uint32_t, uint32_t, eight_floats x) {
            float sum = 0;
            UNROLL_FULLY
            for (int i = 0; i < 8; i++) sum = fmaf(x.at[i], squared ? x.at[i] : 1, sum);
            sum = lanes_sum(sum);
            if (!lane) out[item] = sum;
        });
        __syncthreads();
    };
    if (a.norm.centred) sum_chunks(false, sums);
    if (a.norm.weight) sum_chunks(true, squares);

    for_each_chunk(a.norm.centred, [&](uint32_t item, uint32_t row, uint32_t col, eight_floats x) {
        if (a.norm.weight) {
            eight_floats weights = item == warp ? own_weights : load_eight(a.norm.weight + col);
            float gain = fast_inverse_root(mean_of(squares + row * chunks, a.in) + a.norm.epsilon);
            UNROLL_FULLY
            for (int i = 0; i < 8; i++) x.at[i] = x.at[i] * gain * weights.at[i];
        }
        if (a.norm.bias) {
            eight_floats bias = load_eight(a.norm.bias + col);
            UNROLL_FULLY
            for (int i = 0; i < 8; i++) x.at[i] += bias.at[i];
        }
        uint4 pairs = {as_input(x.at[0], x.at[1]), as_input(x.at[2], x.at[3]), as_input(x.at[4], x.at[5]),
                       as_input(x.at[6], x.at[7])};
        uint32_t *first = halves + input_place(a.rows, chunks, first_row + row, col);
        if (a.rows <= NARROW_ROWS)
            *(uint4 *)first = pairs;
        else
            first[0] = pairs.x, first[4 * WARP] = pairs.y, first[2] = pairs.z, first[4 * WARP + 2] = pairs.w;
    });
}
