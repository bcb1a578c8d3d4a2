/* The kernels that treat each row by itself, such as embeddings, norms and copies. A thread block takes one row. */
#include "backend/cuda/kernels/unpack.cuh"
#include "base/exact_math.h"

/* A thread decodes a lane's weights of one tile. */
DEVICE void decode_row(const device_matrix &matrix, uint32_t row, float times, bool add, float *out) {
    float gain = matrix.gains[row] * (1 / HEADROOM) * times;
    NOT_UNROLLED
    for (uint32_t share = threadIdx.x; share < matrix.chunks * 4; share += blockDim.x) {
        size_t tile = (size_t)(share / 4) * matrix.groups + row / GROUP;
        uint4 weights[8];
        unpack_all(matrix.format, matrix.tiles + tile * matrix.tile_bytes, row % GROUP * 4 + share % 4, weights);
        UNROLL_FULLY
        for (int i = 0; i < 16; i++) {
            uint32_t low = i % 2 ? weights[i / 2].z : weights[i / 2].x,
                     high = i % 2 ? weights[i / 2].w : weights[i / 2].y;
            float4 *place = (float4 *)(out + share * LANE_VALUES) + i, old = add ? *place : float4{0, 0, 0, 0};
            *place = {fmaf(first_half(low), gain, old.x), fmaf(second_half(low), gain, old.y),
                      fmaf(first_half(high), gain, old.z), fmaf(second_half(high), gain, old.w)};
        }
    }
}

KERNEL(64, 1) embed(IN_PLACE kernel_args args) {
    const embed_args &a = args.embed;
    let_next_kernel_start();
    pl_token id = a.ids[blockIdx.x];
    await_earlier_kernels();
    uint32_t token = id < 0 ? a.slots[-1 - id] : id;
    decode_row(a.tokens, token < a.vocab_size ? token : 0, a.gain, false, row_of(a.out, blockIdx.x));
    if (a.positions.tiles) decode_row(a.positions, a.places[blockIdx.x].position, 1, true, row_of(a.out, blockIdx.x));
}

KERNEL(256, 1) rotary(IN_PLACE kernel_args args) {
    const rotary_args &a = args.rotary;
    let_next_kernel_start();
    double sine = 0, cosine = 0;
    if (threadIdx.x < a.pairs)
        exact_sincos((double)a.places[blockIdx.x].position * a.frequencies[threadIdx.x], &sine, &cosine);
    await_earlier_kernels();
    if (threadIdx.x >= a.pairs) return;
    float *out = row_of(a.out, blockIdx.x) + threadIdx.x;
    out[0] = (float)(cosine * a.gain);
    out[a.pairs] = (float)(sine * a.gain);
}

/* Here a block takes a chunk of a row. */
KERNEL(CHUNK, 1) copy_rows(IN_PLACE kernel_args args) {
    const copy_args &a = args.copy;
    let_next_kernel_start();
    uint32_t from = a.from_rows ? a.from_rows[blockIdx.x] : blockIdx.x, col = blockIdx.y * CHUNK + threadIdx.x;
    await_earlier_kernels();
    if (col < a.in.cols) row_of(a.out, blockIdx.x)[a.first_col + col] = row_of(a.in, from)[col];
}

KERNEL(WARP *NORM_WARPS, 2) normalise(IN_PLACE kernel_args args) {
    const norm_args &a = args.norm;
    let_next_kernel_start();
    await_earlier_kernels();
    const float *in = row_of(a.in, blockIdx.x);
    float *out = row_of(a.out, blockIdx.x), *sums = shared_at<float>(0), sum = 0;
    for (uint32_t col = threadIdx.x; col < a.in.cols; col += WARP * NORM_WARPS) sum = fmaf(in[col], in[col], sum);
    sum = lanes_sum(sum);
    if (!my_lane()) sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    sum = lanes_sum(sums[threadIdx.x % NORM_WARPS], NORM_WARPS);
    float gain = fast_inverse_root(fast_divide(sum, (float)a.in.cols) + a.norm.epsilon);
    for (uint32_t col = threadIdx.x; col < a.in.cols; col += WARP * NORM_WARPS)
        out[col] = fmaf(in[col] * gain, a.norm.weight[col], a.adds ? out[col] : 0);
}

/* Here too a block takes a chunk of a row. */
KERNEL(CHUNK, 1) convolve(IN_PLACE kernel_args args) {
    const convolve_args &a = args.convolve;
    let_next_kernel_start();
    uint32_t row = blockIdx.x, col = blockIdx.y * CHUNK + threadIdx.x, taps = least(a.taps, a.places[row].in_span + 1);
    await_earlier_kernels();
    if (col >= a.in.cols) return;
    float *out = row_of(a.out, row) + col, sum = a.adds ? *out : 0;
    for (uint32_t back = 0; back < taps; back++) {
        uint32_t place = (a.side * a.taps + back) * a.in.cols + col;
        sum = fmaf(a.base[place] + row_of(a.weights, row)[place / a.group], row_of(a.in, row - back)[col], sum);
    }
    *out = sum;
}

const void *convolve_kernel(void) {
    return (const void *)convolve;
}

const void *norm_kernel(void) {
    return (const void *)normalise;
}

const void *embed_kernel(void) {
    return (const void *)embed;
}

const void *rotary_kernel(void) {
    return (const void *)rotary;
}

const void *copy_kernel(void) {
    return (const void *)copy_rows;
}
