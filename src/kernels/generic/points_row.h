/* The product of one row and weights of a codebook type, for the instruction sets that load each point. Loading is
 * scalar work and multiplying is vector work, so this loads the next block's points while it multiplies by a block's.
 * The sums are those of matmul.h, which includes this once it has defined dot_sums and store_outputs. */
#pragma once

#include "kernels/generic/points.h"

_Static_assert(COLUMNS == 1, "a block is one vector of outputs");

/* `points` are this block's. `coming` has the next one's indices, which become its points. */
INLINE vi dot_points(quant_type type, const packed_matrix *matrix, recoded_block in, const vu *points, vu *coming,
                     const super_input *row) {
    const packed_format format = packed_format_of(type);
    const recoded_layout layout = recoded_layout_of(type);
    const recoded_tables *tables = matrix->tables;
    const uint32_t run_pairs = 2 * layout.low_words, share = layout.coded_runs * run_pairs * LANES / (4 * BLOCK_RUNS);
    const int parts = format.halved ? 2 : 1, step = MIN(RUN_QUADS / parts, DOT_QUADS(__builtin_ctz(format.zero) + 1));
    vu words[4];
    vi scales[2 * BLOCK_RUNS];
    UNROLLED for (int i = 0; i < 2 * parts; i++) words[i] = expanded_scales(layout, in, i, 0);
    UNROLLED for (int i = 0; i < BLOCK_RUNS * parts; i++) scales[i] = scale_at(words, i);
    vi total = -(dot_sums(format, words, row) * (int)format.zero), partial = {0};
#pragma GCC unroll 1
    for (uint32_t run = 0; run < BLOCK_RUNS; run++) {
        const int8_t *inputs = row->q + run * RUN;
        prefetch_weights(in.runs + run * in.stream_bytes + matrix->prefetch_ahead, layout.run_words * PLANE);
        vu planes[4];
        UNROLLED for (uint32_t j = 0; j < 4; j++) planes[j] =
            expanded_plane(type, in, run, j, points + run * run_pairs, 0);
        UNROLLED for (int quad = 0; quad < RUN_QUADS; quad++) {
            if (quad % 2 == 0) load_points(tables, (uint32_t *)coming + (4 * run + quad / 2) * share, share);
            vu codes = vu_lookup(planes[quad / 2] >> quad % 2 * 4 & BYTES(15), tables->codes);
            partial = quad % step ? dot_quad(partial, codes, inputs, quad) : dot_first_quad(codes, inputs, quad);
            if ((quad + 1) % step == 0)
                total = dot_add_scaled(total, partial, scales[run * parts + quad * parts / RUN_QUADS], false);
        }
    }
    return total;
}

INLINE void multiply_points_as(quant_type type, const matmul_tile *tile) {
    const packed_matrix matrix = *tile->matrix;
    const recoded_layout layout = recoded_layout_of(type);
    const size_t last = (tile->first_group + tile->groups) * matrix.blocks - 1;
    size_t block = tile->first_group * matrix.blocks;
    vu points[2][4 * BLOCK_RUNS];
    index_pairs(type, recoded_block_at(type, &matrix, block), 0, points[block % 2]);
    load_vectors_of_points(matrix.tables, points[block % 2], 2 * layout.low_words * layout.coded_runs);
    for (size_t group = 0; group < tile->groups; group++) {
        const super_input *row = tile->inputs;
        vf sum = {0};
        for (size_t end = block + matrix.blocks; block < end; block++, row += TILE_ROWS) {
            const recoded_block in = recoded_block_at(type, &matrix, block);
            vu *coming = points[(block + 1) % 2];
            prefetch_weights(in.header + matrix.prefetch_ahead, packed_header_bytes(packed_format_of(type)) * GROUP);
            index_pairs(type, recoded_block_at(type, &matrix, MIN(block + 1, last)), 0, coming);
            vi total = dot_points(type, &matrix, in, points[block % 2], coming, row);
            sum = vf_fma(vf_from_int(total), expanded_d(type, in, 0) * row->scale, sum);
        }
        float_tile sums;
        sums[0][0] = sum;
        store_outputs(tile, group, sums);
    }
}

/* Returns false for any other product. */
static bool multiply_points_by_one_row(const matmul_tile *tile) {
    if (tile->rows > 1 || !tile->groups) return false;
    switch (tile->matrix->type) {
#define MULTIPLY_POINTS_AS(name)                                                                                       \
    case QUANT_##name:                                                                                                 \
        multiply_points_as(QUANT_##name, tile);                                                                        \
        return true;
        EACH_CODEBOOK_TYPE(MULTIPLY_POINTS_AS)
    default:
        return false;
    }
}
