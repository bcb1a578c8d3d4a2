/* The operations on several residual streams. A row of such a buffer holds one stream after another. */
#include <math.h>
#include <string.h>

#include "backend/cpu/ops.h"

static void mix_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const mix_streams_op *op = &job->op->mix_streams;
    const kernels *k = job->cpu->kernels;
    size_t width = op->out->cols, count = op->in->cols / width;
    float *in = buffer_row(op->in, row), *out = buffer_row(op->out, row);
    k->sigmoid_gate(buffer_row(op->gates, row), in, op->in->cols);
    memset(out, 0, width * sizeof *out);
    for (size_t stream = 0; stream < count; stream++) k->blend(out, 1, in + stream * width, 1 / (float)count, width);
}

void cpu_mix_streams(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, mix_row, &(row_job){cpu, op});
}

static void add_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const add_to_streams_op *op = &job->op->add_to_streams;
    const kernels *k = job->cpu->kernels;
    size_t width = op->in->cols, count = op->shares->cols;
    float *mean = buffer_row(op->mean, row);
    memset(mean, 0, width * sizeof *mean);
    for (size_t stream = 0; stream < count; stream++) {
        float *values = buffer_row(op->streams, row) + stream * width;
        float score = buffer_row(op->shares, row)[stream] / (float)count, share = 2;
        k->sigmoid_gate(&score, &share, 1);
        k->blend(values, 1, buffer_row(op->in, row), share, width);
        k->blend(mean, 1, values, 1 / (float)count, width);
    }
}

void cpu_add_to_streams(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, add_row, &(row_job){cpu, op});
}

static void match_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const gate_by_match_op *op = &job->op->gate_by_match;
    const kernels *k = job->cpu->kernels;
    size_t width = op->values->cols;
    for (size_t first = 0; first < op->out->cols; first += width) {
        float match = k->dot(buffer_row(op->queries, row) + first, buffer_row(op->keys, row) + first, width) /
                      sqrtf((float)width);
        float score = match == 0 ? 0 : copysignf(sqrtf(MAX(fabsf(match), 1e-6f)), match), gate = 1;
        k->sigmoid_gate(&score, &gate, 1);
        float *out = memcpy(buffer_row(op->out, row) + first, buffer_row(op->values, row), width * sizeof *out);
        k->blend(out, gate, out, 0, width);
    }
}

void cpu_gate_by_match(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, match_row, &(row_job){cpu, op});
}
