/* The small operations that treat each row by itself: norms, gates, scales and copies. */
#include <string.h>

#include "backend/cpu/ops.h"

static void normalise_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    const norm_op *op = &job->op->norm;
    float *out = buffer_row(op->out, row), *normalised = op->adds ? cpu_thread_space(job->cpu, thread) : out;
    if (!op->groups) cpu_normalise(job->cpu, &op->norm, buffer_row(op->in, row), normalised);
    for (size_t group = 0; group < op->groups; group++) {
        size_t count = op->in->cols / op->groups, first = group * count;
        job->cpu->kernels->rms_norm(buffer_row(op->in, row) + first, op->norm.weight->values + first, NULL,
                                    op->norm.epsilon, count, normalised + first);
    }
    if (op->adds) job->cpu->kernels->blend(out, 1, normalised, 1, op->in->cols);
}

void cpu_norm(cpu_backend *cpu, const backend_op *op) {
    if (!op->norm.adds || cpu_reserve_per_thread(cpu, op->norm.in->cols * sizeof(float)))
        pool_for(cpu->pool, op->rows, normalise_row, &(row_job){cpu, op});
}

static void gate_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    const gate_op *op = &job->op->gate;
    const kernels *k = job->cpu->kernels;
    void (*apply)(const float *, float *, size_t) = op->function == GATING_SIGMOID ? k->sigmoid_gate
                                                    : op->function == GATING_GELU  ? k->gelu_gate
                                                                                   : k->softplus_gate;
    size_t gates = op->gate->cols, group = op->out->cols / gates;
    float *out = buffer_row(op->out, row);
    if (group == 1) {
        apply(buffer_row(op->gate, row), out, gates);
        return;
    }
    float *factors = cpu_thread_space(job->cpu, thread);
    for (size_t i = 0; i < gates; i++) factors[i] = 1;
    apply(buffer_row(op->gate, row), factors, gates);
    for (size_t i = 0; i < gates; i++) k->blend(out + i * group, factors[i], out + i * group, 0, group);
}

void cpu_gate(cpu_backend *cpu, const backend_op *op) {
    if (cpu_reserve_per_thread(cpu, op->gate.gate->cols * sizeof(float)))
        pool_for(cpu->pool, op->rows, gate_row, &(row_job){cpu, op});
}

static void blend_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const blend_op *op = &job->op->blend;
    job->cpu->kernels->blend(buffer_row(op->out, row), op->keep, buffer_row(op->in, row) + op->first_column, op->take,
                             op->out->cols);
}

void cpu_blend(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, blend_row, &(row_job){cpu, op});
}

/* A single row of logits is long enough to be shared among the threads. */
enum { SCALE_TASK_VALUES = 16 << 10 };

static void scale_part(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const scale_op *op = &job->op->scale;
    size_t first = (size_t)(task / job->op->rows) * SCALE_TASK_VALUES;
    size_t count = MIN(SCALE_TASK_VALUES, op->x->cols - first);
    float *values = buffer_row(op->x, task % job->op->rows) + first;
    if (op->cap != 0)
        job->cpu->kernels->scaled_tanh(values, count, op->gain / op->cap, op->cap);
    else
        job->cpu->kernels->blend(values, op->gain, values, 0, count);
}

void cpu_scale(cpu_backend *cpu, const backend_op *op) {
    uint32_t parts = (uint32_t)ceil_div(op->scale.x->cols, SCALE_TASK_VALUES);
    pool_for(cpu->pool, op->rows * parts, scale_part, &(row_job){cpu, op});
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
