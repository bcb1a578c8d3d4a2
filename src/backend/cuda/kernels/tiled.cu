/* Matrix products of many rows, as in prefill. A thread block takes 64 rows. Each warp takes two groups of outputs,
 * which are neighbours or else a group and its gate, and unpacks their tiles once for all those rows. The chunks pass
 * through a ring of stages in shared memory. */
#include "backend/cuda/kernels/product.cuh"

enum { INPUT_TILE_BYTES = INPUT_TILE_WORDS * 4, INPUT_STAGE_BYTES = TILED_ROW_TILES * INPUT_TILE_BYTES };

KERNEL(WARP *TILED_WARPS, 1) tiled_product(IN_PLACE kernel_args args) {
    const product_args &a = args.product;
    let_next_kernel_start();
    uint32_t lane = my_lane(), warp = my_warp(), chunks = a.in.chunks, gated = is_gated(a.finish);
    block_part block = part_of_block(a);
    const device_matrix *matrices[2] = {&a.matrices[block.part], &a.matrices[block.part + gated]};
    uint32_t all_groups = matrices[0]->groups, first_group = (block.index * TILED_WARPS + warp) << !gated;
    uint32_t groups[2] = {first_group, first_group + !gated};
    uint32_t first_tile = blockIdx.y * TILED_ROW_TILES;
    uint32_t row_tiles = least(TILED_ROW_TILES, (a.rows + TILE_ROWS - 1) / TILE_ROWS - first_tile);

    uint32_t stage_bytes = INPUT_STAGE_BYTES + 2 * TILED_WARPS * a.slot_bytes;
    auto inputs_in = [&](uint32_t stage, uint32_t tile) {
        return shared_at<uint8_t>(SIGNAL_BYTES + stage * stage_bytes + tile * INPUT_TILE_BYTES);
    };
    auto weights_in = [&](uint32_t stage, int side) {
        return inputs_in(stage, TILED_ROW_TILES) + (2 * warp + side) * a.slot_bytes;
    };
    auto signal = [&](uint32_t stage, uint32_t which) {
        return shared_at<copy_signal>(0) + stage * TILED_SIGNALS + which;
    };
    auto fetch = [&](uint32_t stage, uint32_t chunk) {
        if (chunk >= chunks) return;
        if (warp < row_tiles)
            copy_start(inputs_in(stage, warp),
                       a.in.halves + ((size_t)(first_tile + warp) * chunks + chunk) * INPUT_TILE_WORDS,
                       INPUT_TILE_BYTES, signal(stage, warp));
        UNROLL_FULLY
        for (int side = 0; side < 2; side++) {
            size_t tile = (size_t)chunk * all_groups + least(groups[side], all_groups - 1);
            copy_start(weights_in(stage, side), matrices[side]->tiles + tile * matrices[side]->tile_bytes,
                       matrices[side]->tile_bytes, signal(stage, TILED_ROW_TILES + 2 * warp + side));
        }
    };

    if (threadIdx.x < a.depth * TILED_SIGNALS) signal_init(signal(0, threadIdx.x));
    __syncthreads();
    await_earlier_kernels();
    NOT_UNROLLED
    for (uint32_t stage = 0; stage < a.depth; stage++) fetch(stage, stage);

    float totals[TILED_ROW_TILES][2][4] = {};
    NOT_UNROLLED
    for (uint32_t chunk = 0, stage = 0, turn = 0; chunk < chunks; chunk++) {
        uint4 weights[2][8];
        UNROLL_FULLY
        for (int side = 0; side < 2; side++) {
            copy_await(signal(stage, TILED_ROW_TILES + 2 * warp + side), turn);
            unpack_all(matrices[side]->format, weights_in(stage, side), lane, weights[side]);
        }
        UNROLL_FULLY
        for (uint32_t tile = 0; tile < TILED_ROW_TILES; tile++) {
            if (tile >= row_tiles) continue;
            copy_await(signal(stage, tile), turn);
            const uint4 *inputs = (const uint4 *)inputs_in(stage, tile) + lane;
            tile_sums sums[2] = {};
            UNROLL_FULLY
            for (int i = 0; i < 8; i++) {
                uint4 even = inputs[2 * i * WARP], odd = inputs[(2 * i + 1) * WARP];
                UNROLL_FULLY
                for (int side = 0; side < 2; side++) multiply_eight(sums[side], even, odd, weights[side][i]);
            }
            UNROLL_FULLY
            for (int i = 0; i < 8; i++) totals[tile][i / 4][i % 4] += sums[i / 4].even[i % 4] + sums[i / 4].odd[i % 4];
        }
        __syncthreads();
        fetch(stage, chunk + a.depth);
        if (++stage == a.depth) stage = 0, turn++;
    }

    uint32_t cols[2];
    float4 scales[2];
    UNROLL_FULLY
    for (int side = 0; side < 2; side++) {
        cols[side] = least(groups[side], all_groups - 1) * GROUP + lane % 4 * 2;
        scales[side] = output_scales(*matrices[side], cols[side]);
    }
    UNROLL_FULLY
    for (int eight = 0; eight < 2 * TILED_ROW_TILES; eight++) {
        uint32_t row = first_tile * TILE_ROWS + eight * 8 + lane / 4;
        float2 values[2];
        UNROLL_FULLY
        for (int side = 0; side < 2; side++) {
            const float *sums = totals[eight / 2][side] + eight % 2 * 2;
            values[side] = scaled({sums[0], sums[1]}, scales[side]);
        }
        UNROLL_FULLY
        for (int side = 0; side < 2; side++) {
            if (row >= a.rows || groups[side] >= all_groups || (side && gated)) continue;
            float2 other = a.finish == FINISH_ADD ? *(float2 *)(row_of(a.outs[0], row) + cols[side]) : values[1];
            finish_pair(a, block.part, row, cols[side], values[side], other);
        }
    }
}

const void *tiled_product_kernel(void) {
    return (const void *)tiled_product;
}
