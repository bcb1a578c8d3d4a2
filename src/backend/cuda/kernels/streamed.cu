/* Matrix products of up to MAX_STREAMED_ROWS rows, as in decoding. They read each weight once for every 16 rows.
 *
 * A thread block computes some groups of outputs, over every chunk of the inputs. Each warp takes a run of those tiles,
 * a chunk at a time so that its inputs stay in registers, and streams them through a ring buffer in shared memory. It
 * starts to fill the ring while the previous kernel is still running. */
#include "backend/cuda/kernels/prepare.cuh"
#include "backend/cuda/kernels/product.cuh"

struct tile_stream {
    const uint8_t *next; /* to be copied */
    uint32_t next_group, groups, tile_bytes, skip_bytes, uncopied;
    uint8_t *ring;
    copy_signal *signals;
};

DEVICE void refill(tile_stream &s, const product_args &a, uint32_t slot) {
    if (!s.uncopied) return;
    copy_start_once(s.ring + slot * a.slot_bytes, s.next, s.tile_bytes, s.signals + slot);
    s.next += s.tile_bytes;
    s.uncopied--;
    if (++s.next_group == s.groups) s.next_group = 0, s.next += s.skip_bytes;
}

/* With few rows the weights are the left matrix: their even pairs above, and their odd ones below. Each row is then two
 * columns, its even pairs and its odd ones, which halves the multiply_adds. */
template <int BITS, scale_kind SCALES>
DEVICE void multiply_tile(const uint8_t *tile, const uint4 (&x)[4], uint32_t rows, float *partials) {
    uint32_t lane = my_lane();
    float sums[4] = {};
    unpack<BITS, SCALES>(tile, lane, [&](int i, uint4 w) {
        multiply_add(sums, w.x, w.y, w.z, w.w, i % 2 ? x[i / 2].z : x[i / 2].x, i % 2 ? x[i / 2].w : x[i / 2].y);
    });
    if (lane % 4 < rows) partials[lane % 4 * GROUP + lane / 4] = sums[0] + sums[3];
}

/* Narrow inputs fill both halves of the left matrix with the same rows: the even pairs above, and the odd ones below.
 */
template <int BITS, scale_kind SCALES, int COUNT>
DEVICE void multiply_tile(const uint8_t *tile, const uint4 (&x)[COUNT], uint32_t rows, float *partials) {
    constexpr bool WIDE = COUNT == 16;
    constexpr int ODD = WIDE ? 0 : 2;
    uint32_t lane = my_lane();
    tile_sums sums = {};
    unpack<BITS, SCALES>(tile, lane, [&](int i, uint4 weights) {
        multiply_eight(sums, x[WIDE ? 2 * i : i], x[WIDE ? 2 * i + 1 : i], weights);
    });
    float2 *own = (float2 *)partials + lane;
    if (lane < rows * 4) own[0] = {sums.even[0] + sums.odd[ODD], sums.even[1] + sums.odd[ODD + 1]};
    if (WIDE && lane + WARP < rows * 4) own[WARP] = {sums.even[2] + sums.odd[2], sums.even[3] + sums.odd[3]};
}

/* `inputs` are the lane's, at the first tile's chunk, and `partials` the first tile's. */
template <input_order ORDER, int BITS, scale_kind SCALES>
DEVICE void multiply_tiles(tile_stream &s, const product_args &a, uint32_t rows, uint32_t count, uint32_t group,
                           const uint4 *inputs, float *partials) {
    constexpr int COUNT = 4 << ORDER, STRIDE = ORDER == INPUTS_FEW ? 8 : ORDER == INPUTS_NARROW ? 4 : WARP;
    uint32_t slot = 0, turn = 0;
    NOT_UNROLLED
    while (count) {
        uint4 x[COUNT];
        UNROLL_FULLY
        for (int i = 0; i < COUNT; i++) x[i] = inputs[i * STRIDE];
        inputs += COUNT * STRIDE;
        uint32_t tiles = least(count, s.groups - group);
        count -= tiles, group = 0;
        NOT_UNROLLED
        for (; tiles; tiles--, partials += rows * GROUP) {
            copy_await(s.signals + slot, turn);
            multiply_tile<BITS, SCALES>(s.ring + slot * a.slot_bytes, x, rows, partials);
            __syncwarp();
            refill(s, a, slot);
            if (++slot == a.depth) slot = 0, turn++;
        }
    }
}

DEVICE float2 add_partials(const float2 *partials, uint32_t chunks, uint32_t stride) {
    float2 total = {0, 0};
    for (uint32_t chunk = 0; chunk < chunks; chunk++, partials += stride)
        total.x += partials->x, total.y += partials->y;
    return total;
}

template <input_order ORDER> KERNEL(WARP *STREAMED_WARPS(ORDER), 2) streamed_product(IN_PLACE kernel_args args) {
    constexpr bool WIDE = ORDER == INPUTS_WIDE, FEW = ORDER == INPUTS_FEW;
    const product_args &a = args.product;
    let_next_kernel_start();
    uint32_t lane = my_lane(), warp = my_warp(), chunks = a.in.chunks;
    block_part block = part_of_block(a);
    uint32_t all_groups = a.matrices[block.part].groups;
    uint32_t first_group = block.index * (all_groups / block.count) + least(block.index, all_groups % block.count);
    uint32_t groups = all_groups / block.count + (block.index < all_groups % block.count), tiles = groups * chunks;
    uint32_t first_row = WIDE ? blockIdx.y * TILE_ROWS : 0, rows = least(a.rows - first_row, TILE_ROWS);

    /* In a gated product, the odd warps compute the gate. */
    uint32_t gated = is_gated(a.finish), side = warp & gated, peers = blockDim.x / WARP >> gated;
    uint32_t first = (warp >> gated) * tiles / peers, count = ((warp >> gated) + 1) * tiles / peers - first;
    uint32_t chunk = first / groups, group = first % groups;
    const device_matrix &matrix = a.matrices[block.part + side];
    tile_stream s = {matrix.tiles + ((size_t)chunk * all_groups + first_group + group) * matrix.tile_bytes,
                     group,
                     groups,
                     matrix.tile_bytes,
                     (all_groups - groups) * matrix.tile_bytes,
                     count,
                     shared_at<uint8_t>(SIGNAL_BYTES + warp * a.depth * a.slot_bytes),
                     shared_at<copy_signal>(0) + warp * MAX_RING_DEPTH};
    if (lane < a.depth) signal_init(s.signals + lane);
    __syncwarp();
    NOT_UNROLLED
    for (uint32_t slot = 0; slot < a.depth; slot++) refill(s, a, slot);

    float4 *scales = shared_at<float4>(a.scales_at);
    uint32_t pairs = groups * 4, first_col = first_group * GROUP;
    NOT_UNROLLED
    for (uint32_t i = threadIdx.x; i < pairs << gated; i += blockDim.x)
        scales[i] = output_scales(a.matrices[block.part + (i & gated)], first_col + (i >> gated) * 2);

    const uint32_t *halves = a.in.halves;
    if (WIDE || halves) {
        await_earlier_kernels();
    } else {
        float *sums = shared_at<float>(a.sums_at);
        if (FEW && is_plain_rms(a.norm) && chunks <= STREAMED_WARPS(ORDER))
            prepare_few_rows(a, sums, shared_at<uint32_t>(a.inputs_at));
        else
            prepare_rows(a, 0, rows, sums, shared_at<uint32_t>(a.inputs_at));
        halves = shared_at<uint32_t>(a.inputs_at);
        __syncthreads();
    }
    /* This is fetched early, so that the end of the kernel need not wait for it. */
    const device_rows &out = a.outs[block.part];
    float2 first_addend = {0, 0};
    if (a.finish == FINISH_ADD && threadIdx.x < pairs)
        first_addend = ((float2 *)(row_of(out, first_row) + first_col))[threadIdx.x];

    uint32_t own_row = WIDE ? first_row + lane / 4 : least(lane / (FEW ? 8 : 4), rows - 1);
    uint32_t own_col = chunk * CHUNK + lane % 4 * LANE_VALUES + (FEW ? lane / 4 % 2 * 2 : 0);
    const uint4 *inputs = (const uint4 *)(halves + input_place(ORDER, chunks, own_row, own_col));
    float2 *partials = shared_at<float2>(a.partials_at); /* [side][chunk][group][row][pair] */
    switch (matrix.format) {
#define MULTIPLY(bits, kind)                                                                                           \
    case TILE_FORMAT(bits, kind):                                                                                      \
        multiply_tiles<ORDER, bits, kind>(s, a, rows, count, group, inputs,                                            \
                                          (float *)partials + (side * tiles + first) * rows * GROUP);                  \
        break;
        EACH_TILE_FORMAT(MULTIPLY)
    }
    __syncthreads();

    NOT_UNROLLED
    for (uint32_t i = threadIdx.x; i < rows * pairs; i += blockDim.x) {
        uint32_t row = i < pairs ? 0 : i / pairs, pair = i - row * pairs, col = first_col + pair * 2;
        const float2 *own = partials + (pair / 4 * rows + row) * 4 + pair % 4;
        float2 other = first_addend;
        if (a.finish == FINISH_ADD && (row || i != threadIdx.x))
            other = *(float2 *)(row_of(out, first_row + row) + col);
        if (gated) other = scaled(add_partials(own + tiles * rows * 4, chunks, pairs * rows), scales[2 * pair + 1]);
        finish_pair(a, block.part, first_row + row, col,
                    scaled(add_partials(own, chunks, pairs * rows), scales[pair << gated]), other);
    }
}

/* Prepares input rows that do not fit in a product's shared memory. Each thread block takes one row, if any is left. */
KERNEL(WARP *PREPARE_WARPS, 2) prepare(IN_PLACE kernel_args args) {
    const product_args &a = args.product;
    let_next_kernel_start();
    prepare_rows(a, blockIdx.x, blockIdx.x < a.rows, shared_at<float>(0), a.in.halves);
}

const void *streamed_product_kernel(input_order order) {
    if (order == INPUTS_FEW) return (const void *)streamed_product<INPUTS_FEW>;
    return order == INPUTS_WIDE ? (const void *)streamed_product<INPUTS_WIDE>
                                : (const void *)streamed_product<INPUTS_NARROW>;
}

const void *prepare_kernel(void) {
    return (const void *)prepare;
}
