/* The matrix product for many rows. Each slab of weights is unpacked once and meets every row while it is in L1, and
 * the rows' inputs for it stay in L2 for the slabs of the other outputs. Every output still adds its blocks in order.
 *
 * A header before this one defines ready_slab, make_ready, and multiply_slab for SLAB_ROWS rows. With STAGES_INPUTS
 * it also defines stage_inputs, which copies every row's inputs for the coming slabs into a layout of its own. */
#pragma once

#include "kernels/generic/slab.h"

enum { SLAB_OUTPUTS = SLAB_COLUMNS * LANES, SLAB_GROUPS = SLAB_COLUMNS / COLUMNS };

typedef struct {
    ready_slab weights;
    const int8_t *inputs[MANY_ROWS + 2 * SLAB_ROWS]; /* a row past the end repeats the last, and is not stored */
    vf sums[MANY_OUTPUTS / SLAB_OUTPUTS][MANY_ROWS + SLAB_ROWS][SLAB_COLUMNS];
} many_rows_space;

_Static_assert(sizeof(many_rows_space) <= MANY_ROWS_SPACE, "the caller's space is enough");
_Static_assert(MANY_ROWS % TILE_ROWS == 0, "a call can start at a tile");
_Static_assert(MANY_OUTPUTS % SLAB_OUTPUTS == 0, "the sums are whole slabs");

INLINE void prefetch_to_l2(const uint8_t *at, size_t bytes) {
    for (size_t line = 0; line < bytes; line += CACHE_LINE) __builtin_prefetch(at + line, 0, 2);
}

/* A slab is stored in pieces: for each group, its runs and their headers. */
enum { GROUP_PIECES = SLAB_RUNS + 1, SLAB_PIECES = SLAB_GROUPS * GROUP_PIECES };

INLINE void prefetch_piece(const packed_matrix *matrix, const packed_format *format, size_t group, size_t first_run,
                           size_t piece) {
    const size_t block_runs = input_values(format->input) / RUN, header_bytes = packed_header_bytes(*format) * GROUP;
    const size_t first = (group + piece / GROUP_PIECES) * matrix->blocks * block_runs + first_run;
    if (piece % GROUP_PIECES < SLAB_RUNS)
        prefetch_to_l2(packed_run(matrix, first + piece % GROUP_PIECES), format->bits * PLANE);
    else
        prefetch_to_l2(packed_header(matrix, *format, GROUP, first / block_runs),
                       SLAB_RUNS / block_runs * header_bytes);
}

INLINE void store_slab_rows(const matmul_tile *tile, size_t first_row, size_t first_output,
                            const vf sums[][SLAB_COLUMNS]) {
    const size_t rows = MIN(SLAB_ROWS, tile->rows - first_row), outputs = tile->groups * GROUP,
                 stride = tile->out_stride;
    const bool add = tile->add;
    EACH_SLAB_COLUMN(c) {
        const size_t output = first_output + c * LANES;
        if (output >= outputs) break;
        const bool is_scaled = tile->matrix->scales_at;
        const vf scale = is_scaled ? output_scales(tile->matrix, tile->first_group * GROUP + output) : (vf){0};
        const float *bias = tile->bias ? tile->bias + output : NULL;
        float *out = tile->out + first_row * stride + output;
        for (size_t r = 0; r < rows; r++, out += stride) {
            vf result = is_scaled ? sums[r][c] * scale : sums[r][c];
            if (bias) result += vf_load(bias);
            vf_store(out, add ? vf_load(out) + result : result);
        }
    }
}

/* Multiplies every row by the slab at that group of the tile and that run. */
static void multiply_by_slab(const matmul_tile *tile, size_t group, size_t run, many_rows_space *space) {
    static const vf zeros[SLAB_ROWS][SLAB_COLUMNS];
    const packed_matrix *matrix = tile->matrix;
    slab *s = &space->weights.slab;
    const size_t runs = matrix->cols / RUN;
    const size_t last_vector = (tile->first_group + tile->groups) * COLUMNS - 1;
    for (int c = 0; c < SLAB_COLUMNS; c++) /* a column past the end repeats the last, and is not stored */
        unpackers[matrix->type](matrix, MIN((tile->first_group + group) * COLUMNS + c, last_vector), run, c, s);
    make_ready(&space->weights);

    /* The next slab arrives a few pieces at a time. After the last comes the first of the groups that follow. */
    const bool is_last = run + SLAB_RUNS >= runs, wraps = group + SLAB_GROUPS >= tile->groups;
    const size_t next_group = tile->first_group + (!wraps ? group + SLAB_GROUPS : is_last ? tile->groups : 0);
    const size_t next_run = !wraps ? run : is_last ? 0 : run + SLAB_RUNS;
    const size_t pieces = ceil_div(SLAB_PIECES, ceil_div(tile->rows, SLAB_ROWS));

    vf(*sums)[SLAB_COLUMNS] = space->sums[group / SLAB_GROUPS];
    for (size_t row = 0, piece = 0; row < tile->rows; row += SLAB_ROWS) {
        for (size_t end = MIN(piece + pieces, SLAB_PIECES); piece < end; piece++)
            prefetch_piece(matrix, &s->format, next_group, next_run, piece);
        if (is_last)
            for (size_t r = row; r < MIN(row + SLAB_ROWS, tile->rows); r++)
                UNROLLED for (size_t i = 0; i < SLAB_OUTPUTS; i += CACHE_LINE / sizeof(float))
                    __builtin_prefetch(tile->out + r * tile->out_stride + group * GROUP + i, 1);
        slab_rows rows = {row, space->inputs + row, zeros, sums + row};
        if (run) rows.before = sums + row;
        multiply_slab(&space->weights, &rows);
        if (is_last) store_slab_rows(tile, row, group * GROUP, sums + row);
    }
}

static void multiply_many_rows(const matmul_tile *tile, size_t tile_bytes, many_rows_space *space) {
    const packed_format format = space->weights.slab.format = packed_format_of(tile->matrix->type);
    const size_t block_bytes = input_bytes(format.input), pointers = tile->rows + 2 * SLAB_ROWS;
    const size_t slab_bytes = SUPER_BLOCK_VALUES / input_values(format.input) * TILE_ROWS * block_bytes;
    for (size_t i = 0; i < pointers; i++) {
        const size_t row = MIN(i, tile->rows - 1);
        space->inputs[i] = (const int8_t *)tile->inputs + row / TILE_ROWS * tile_bytes + row % TILE_ROWS * block_bytes;
    }
    for (size_t run = 0; run < tile->matrix->cols / RUN; run += SLAB_RUNS) {
        for (size_t i = 0; run && i < pointers; i++) space->inputs[i] += slab_bytes;
        space->weights.slab.runs = (int)MIN(SLAB_RUNS, tile->matrix->cols / RUN - run);
#ifdef STAGES_INPUTS
        stage_inputs(&space->weights, space->inputs, round_up(tile->rows, SLAB_ROWS));
#endif
        for (size_t group = 0; group < tile->groups; group += SLAB_GROUPS) multiply_by_slab(tile, group, run, space);
    }
}
