/* The small operations that treat each row by itself: norms, gates and copies. */
#include <string.h>

#include "backend/cpu/ops.h"

static void normalise_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    const norm_op *op = &job->op->norm;
    float *out = buffer_row(op->out, row), *normalised = op->adds ? cpu_thread_space(job->cpu, thread) : out;
    cpu_normalise(job->cpu, &op->norm, buffer_row(op->in, row), normalised);
    if (op->adds) job->cpu->kernels->blend(out, 1, normalised, 1, op->in->cols);
}

void cpu_norm(cpu_backend *cpu, const backend_op *op) {
    if (!op->norm.adds || cpu_reserve_per_thread(cpu, op->norm.in->cols * sizeof(float)))
        pool_for(cpu->pool, op->rows, normalise_row, &(row_job){cpu, op});
}

static void gate_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const sigmoid_gate_op *op = &job->op->sigmoid_gate;
    job->cpu->kernels->sigmoid_gate(buffer_row(op->gate, row), buffer_row(op->out, row), op->gate->cols);
}

void cpu_sigmoid_gate(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, gate_row, &(row_job){cpu, op});
}

void cpu_gather(cpu_backend *cpu, const backend_op *op) {
    (void)cpu;
    const backend_buffer *in = op->gather.in;
    for (uint32_t i = 0; i < op->rows; i++)
        memcpy(buffer_row(op->gather.out, i), buffer_row(in, op->batch->logit_rows[i]), in->cols * sizeof(float));
}

void cpu_copy_columns(cpu_backend *cpu, const backend_op *op) {
    (void)cpu;
    const copy_columns_op *copy = &op->copy_columns;
    for (uint32_t i = 0; i < op->rows; i++)
        memcpy(buffer_row(copy->out, i) + copy->first_column, buffer_row(copy->in, i), copy->in->cols * sizeof(float));
}
