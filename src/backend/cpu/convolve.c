/* The causal convolution whose weights depend on the row, as DFlash2 draft heads use it. */
#include <string.h>

#include "backend/cpu/ops.h"

static void convolve_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const convolve_op *op = &job->op->convolve;
    size_t width = op->in->cols, groups = width / op->group;
    uint32_t first_row = span_of_row(job->op->batch, row)->first_row;
    float *out = buffer_row(op->out, row);
    if (!op->adds) memset(out, 0, width * sizeof *out);
    for (uint32_t t = 0; t < op->taps && row >= first_row + t; t++) {
        size_t tap = (size_t)op->side * op->taps + t;
        const float *in = buffer_row(op->in, row - t), *base = op->base->values + tap * width;
        const float *weights = buffer_row(op->weights, row) + tap * groups;
        for (size_t group = 0; group < groups; group++)
            for (size_t i = group * op->group; i < (group + 1) * op->group; i++)
                out[i] += (base[i] + weights[group]) * in[i];
    }
}

void cpu_convolve(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, convolve_row, &(row_job){cpu, op});
}
