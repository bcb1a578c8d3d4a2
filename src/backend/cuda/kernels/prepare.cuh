/* Normalises input rows and converts them to the halves that the matrix products take. A warp sums each chunk, and then
 * the chunks' sums are added, so the bits do not depend on the number of warps or rows. */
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
    NOT_UNROLLED
    for (uint32_t chunk = my_lane(); chunk < in.chunks; chunk += WARP) total += sums[chunk];
    return fast_divide(lanes_sum(total), (float)in.cols);
}

/* Subtracts `mean`, and gives zero past the end of the row. */
DEVICE eight_floats centre(eight_floats x, float mean, uint32_t col, const device_rows &in) {
    UNROLL_FULLY
    for (uint32_t i = 0; i < 8; i++) x.at[i] = col + i < in.cols ? x.at[i] - mean : 0;
    return x;
}

DEVICE void sum_chunk(eight_floats x, bool squared, float *out) {
    float sum = 0;
    UNROLL_FULLY
    for (int i = 0; i < 8; i++) sum = fmaf(x.at[i], squared ? x.at[i] : 1, sum);
    sum = lanes_sum(sum);
    if (!my_lane()) *out = sum;
}

DEVICE eight_floats normalise(const product_args &a, eight_floats x, const float *squares, eight_floats weights) {
    float gain = fast_inverse_root(mean_of(squares, a.in) + a.norm.epsilon);
    UNROLL_FULLY
    for (int i = 0; i < 8; i++) x.at[i] = x.at[i] * gain * weights.at[i];
    return x;
}

DEVICE void store_inputs(input_order order, eight_floats x, uint32_t *first) {
    uint4 pairs = {as_input(x.at[0], x.at[1]), as_input(x.at[2], x.at[3]), as_input(x.at[4], x.at[5]),
                   as_input(x.at[6], x.at[7])};
    if (order == INPUTS_FEW)
        *(uint2 *)first = {pairs.x, pairs.z}, *(uint2 *)(first + 16) = {pairs.y, pairs.w};
    else if (order == INPUTS_NARROW)
        *(uint4 *)first = pairs;
    else
        first[0] = pairs.x, first[4 * WARP] = pairs.y, first[2] = pairs.z, first[4 * WARP + 2] = pairs.w;
}

DEVICE bool is_plain_rms(const device_norm &norm) {
    return norm.weight && !norm.bias && !norm.centred;
}

/* A short form of prepare_rows for decoding. It does only a plain RMS norm, with one warp for each chunk. */
DEVICE void prepare_few_rows(const product_args &a, float *sums, uint32_t *halves) {
    uint32_t warp = my_warp(), chunks = a.in.chunks, col = warp * CHUNK + my_lane() * 8;
    uint32_t rows = warp < chunks ? a.rows : 0;
    eight_floats x[FEW_ROWS] = {}, weights = {};
    if (rows) weights = load_eight(a.norm.weight + col);
    await_earlier_kernels();
    UNROLL_FULLY
    for (uint32_t row = 0; row < FEW_ROWS; row++)
        if (row < rows) x[row] = load_eight(row_of(a.in, row) + col);
    UNROLL_FULLY
    for (uint32_t row = 0; row < FEW_ROWS; row++) {
        if (row >= rows) break;
        x[row] = centre(x[row], 0, col, a.in);
        sum_chunk(x[row], true, sums + row * chunks + warp);
    }
    __syncthreads();
    UNROLL_FULLY
    for (uint32_t row = 0; row < FEW_ROWS; row++) {
        if (row >= rows) break;
        store_inputs(INPUTS_FEW, normalise(a, x[row], sums + row * chunks, weights),
                     halves + input_place(INPUTS_FEW, chunks, row, col));
    }
}

/* Every thread of the block must call this. It waits for the earlier kernels. `sums` has room for two floats for each
 * chunk of the rows. */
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
            use(item, row, col, centre(x, centred ? mean_of(sums + row * chunks, a.in) : 0, col, a.in));
            item += warps;
            for (col += warps * CHUNK; item < items && col >= chunks * CHUNK; row++) col -= chunks * CHUNK;
        }
    };
    auto sum_chunks = [&](bool squared, float *out) {
        for_each_chunk(squared && a.norm.centred,
                       [&](uint32_t item, uint32_t, uint32_t, eight_floats x) { sum_chunk(x, squared, out + item); });
        __syncthreads();
    };
    if (a.norm.centred) sum_chunks(false, sums);
    if (a.norm.weight) sum_chunks(true, squares);

    for_each_chunk(a.norm.centred, [&](uint32_t item, uint32_t row, uint32_t col, eight_floats x) {
        if (a.norm.weight)
            x = normalise(a, x, squares + row * chunks, item == warp ? own_weights : load_eight(a.norm.weight + col));
        if (a.norm.bias) {
            eight_floats bias = load_eight(a.norm.bias + col);
            UNROLL_FULLY
            for (int i = 0; i < 8; i++) x.at[i] += bias.at[i];
        }
        store_inputs(order_for(a.rows), x, halves + input_place(order_for(a.rows), chunks, first_row + row, col));
    });
}
