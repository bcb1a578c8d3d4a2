/* Adds a LoRA adapter's product, scale * up(down(x)), to that of the matrix which it belongs to. Both factors go
 * through the ordinary kernels for floats, so the result is as exact as any other product. */
#pragma once

#include "backend/cpu/state.h"

/* The adapters of one operation, whose matrices all have the same input. Start from {0}. */
typedef struct {
    const cpu_backend *cpu;
    const matrix_adapter *adapters[OP_MAX_LINEARS];
    size_t
        first_runs[OP_MAX_LINEARS + 1]; /* where each one's ranks start in a tile, in runs of RUN, and then the end */
    uint32_t count, rows;
} low_rank_job;

/* Takes on the matrix's adapter, if it has one. */
void low_rank_include(low_rank_job *job, const backend_matrix *matrix);

/* Computes scale * down(x) for each adapter, from rows that are prepared as INPUT_FLOAT. False without memory. */
bool low_rank_reduce(low_rank_job *job, cpu_backend *cpu, uint32_t rows);

/* Adds the adapter's share to the outputs of `product`, which was for that tile of the rows. */
void low_rank_add(const low_rank_job *job, const matrix_adapter *adapter, uint32_t tile, matmul_tile product);

/* Adds the adapter's share of one row of its matrix to `out`. `space` has room for low_rank_row_space floats. */
void low_rank_add_row(const kernels *k, const matrix_adapter *adapter, uint32_t row, float *space, float *out);

static inline size_t low_rank_row_space(const matrix_adapter *adapter) {
    return round_up(adapter->down->packed.rows, RUN) + round_up(adapter->down->packed.cols, RUN);
}
