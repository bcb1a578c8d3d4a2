/* Matrix products in which each head of a row has a matrix of its own. The matrices are small, so a task takes one of
 * them whole, with some of the rows, and prepares its inputs itself. */
#include <string.h>

#include "backend/cpu/deferred.h"
#include "backend/cpu/ops.h"

_Static_assert((int)OP_WIDTH_UNIT % (int)RUN == 0, "a head's matrix starts at a group, and its inputs need no padding");

typedef struct {
    const cpu_backend *cpu;
    const project_heads_op *op;
    uint32_t rows, rows_per_task, row_parts;
} heads_job;

static void project_head(void *context, uint32_t task, uint32_t thread) {
    const heads_job *job = context;
    const project_heads_op *op = job->op;
    const kernels *k = job->cpu->kernels;
    const packed_matrix *matrix = &op->matrices->packed;
    input_kind kind = op->matrices->input;
    size_t head = task / job->row_parts, groups = matrix->groups / op->heads, in_stride = op->in->cols / op->heads;
    uint32_t first = task % job->row_parts * job->rows_per_task, end = MIN(job->rows, first + job->rows_per_task);
    uint8_t *inputs = cpu_thread_space(job->cpu, thread);
    /* The kernel may compute a row beyond the last, which must not hold another operation's leftovers. */
    if (end - first < k->tile_rows) memset(inputs, 0, cpu_tile_bytes(job->cpu, matrix->cols, kind));

    for (uint32_t row = first; row < end; row += k->tile_rows) {
        const matmul_tile product = {matrix,
                                     head * groups,
                                     groups,
                                     inputs,
                                     MIN(k->tile_rows, end - row),
                                     .out = buffer_row(op->out, row) + head * groups * k->lanes,
                                     .out_stride = op->out->stride};
        for (uint32_t r = 0; r < product.rows; r++)
            k->prepare_input[kind](buffer_row(op->in, row + r) + head * in_stride, matrix->cols,
                                   inputs + r * input_bytes(kind));
        cpu_multiply(job->cpu, op->matrices, product, thread);
    }
}

void cpu_project_heads(cpu_backend *cpu, const backend_op *op) {
    heads_job job = {cpu, &op->project_heads, .rows = op->rows};
    const backend_matrix *matrices = job.op->matrices;
    size_t wanted_parts = ceil_div((size_t)pool_threads(cpu->pool) * TASKS_PER_THREAD, job.op->heads);
    job.rows_per_task = (uint32_t)round_up(ceil_div(op->rows, wanted_parts), cpu->kernels->tile_rows);
    job.row_parts = (uint32_t)ceil_div(op->rows, job.rows_per_task);
    if (cpu_reserve_per_thread(cpu, cpu_tile_bytes(cpu, matrices->packed.cols, matrices->input)))
        pool_for(cpu->pool, job.op->heads * job.row_parts, project_head, &job);
}
