#include "backend/cpu/low_rank.h"

#include <string.h>

void low_rank_include(low_rank_job *job, const backend_matrix *matrix) {
    if (!matrix->adapter) return;
    job->first_runs[job->count + 1] = job->first_runs[job->count] + ceil_div(matrix->adapter->down->packed.rows, RUN);
    job->adapters[job->count++] = matrix->adapter;
}

/* One run of ranks, for each row of a tile. Runs follow each other, which is how the kernels want their inputs. */
static float_input *reduced_run(const low_rank_job *job, size_t tile, size_t run) {
    return (float_input *)job->cpu->low_rank.data +
           (tile * job->first_runs[job->count] + run) * job->cpu->kernels->tile_rows;
}

static void reduce_run(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const low_rank_job *job = context;
    const kernels *k = job->cpu->kernels;
    size_t tile = task / job->first_runs[job->count], run = task % job->first_runs[job->count], which = 0;
    while (run >= job->first_runs[which + 1]) which++;
    const packed_matrix *down = &job->adapters[which]->down->packed;
    size_t first_group = (run - job->first_runs[which]) * RUN / k->lanes;
    float_input *out = reduced_run(job, tile, run);
    const matmul_tile product = {
        .matrix = down,
        .first_group = first_group,
        .groups = MIN(RUN / k->lanes, down->groups - first_group),
        .inputs = job->cpu->inputs[INPUT_FLOAT].data + tile * cpu_tile_bytes(job->cpu, down->cols, INPUT_FLOAT),
        .rows = (uint32_t)MIN(k->tile_rows, job->rows - tile * k->tile_rows),
        .out = (float *)out,
        .out_stride = RUN,
    };
    memset(out, 0, k->tile_rows * sizeof *out);
    k->matmul[down->type](&product);
    for (uint32_t r = 0; r < product.rows; r++)
        for (size_t i = 0; i < RUN; i++) out[r].values[i] *= job->adapters[which]->scale;
}

bool low_rank_reduce(low_rank_job *job, cpu_backend *cpu, uint32_t rows) {
    size_t tile_rows = cpu->kernels->tile_rows, tasks = ceil_div(rows, tile_rows) * job->first_runs[job->count];
    job->cpu = cpu;
    job->rows = rows;
    if (!cpu_reserve(cpu, &cpu->low_rank, tasks * tile_rows * sizeof(float_input))) return false;
    pool_for(cpu->pool, (uint32_t)tasks, reduce_run, job);
    return true;
}

void low_rank_add(const low_rank_job *job, const matrix_adapter *adapter, uint32_t tile, matmul_tile product) {
    size_t which = 0;
    while (job->adapters[which] != adapter) which++;
    product.matrix = &adapter->up->packed;
    product.inputs = reduced_run(job, tile, job->first_runs[which]);
    product.bias = NULL;
    product.add = true;
    job->cpu->kernels->matmul[product.matrix->type](&product);
}

void low_rank_add_row(const kernels *k, const matrix_adapter *adapter, uint32_t row, float *space, float *out) {
    const packed_matrix *down = &adapter->down->packed;
    float *shares = space, *down_row = space + round_up(down->rows, RUN);
    k->decode_row(&adapter->up->packed, row, shares);
    for (uint32_t i = 0; i < down->rows; i++) {
        k->decode_row(down, i, down_row);
        k->blend(out, 1, down_row, adapter->scale * shares[i], down->cols);
    }
}
