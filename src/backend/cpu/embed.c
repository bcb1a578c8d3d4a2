/* The operations that start a pass: looking up embeddings, and filling the rotary table. */
#include <string.h>

#include "backend/cpu/deferred.h"
#include "backend/cpu/low_rank.h"
#include "backend/cpu/ops.h"
#include "base/exact_math.h"

static uint32_t position_of(const backend_op *op, uint32_t row) {
    uint32_t in_batch = row_in_batch(op, row);
    const batch_span *span = span_of_row(op->batch, in_batch);
    return span->position + in_batch - span->first_row;
}

static void embed_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    const embed_op *op = &job->op->embed;
    const kernels *k = job->cpu->kernels;
    float *out = buffer_row(op->out, row), *space = cpu_thread_space(job->cpu, thread);
    size_t cols = op->out->cols;
    uint32_t token = (uint32_t)job->op->batch->tokens[row_in_batch(job->op, row)];
    cpu_decode_row(job->cpu, op->tokens, token, out, thread);
    if (op->tokens->adapter) low_rank_add_row(k, op->tokens->adapter, token, space, out);
    memset(out + cols, 0, (round_up(cols, RUN) - cols) * sizeof *out); /* sums into the padding may have left a NaN */
    if (op->gain != 0) k->blend(out, op->gain, out, 0, cols);
    if (!op->positions) return;
    cpu_decode_row(job->cpu, op->positions, position_of(job->op, row), space, thread);
    k->blend(out, 1, space, 1, cols);
}

void cpu_embed(cpu_backend *cpu, const backend_op *op) {
    const matrix_adapter *adapter = op->embed.tokens->adapter;
    if (cpu_reserve_per_thread(cpu, (adapter ? low_rank_row_space(adapter) : op->embed.out->cols) * sizeof(float)))
        pool_for(cpu->pool, op->rows, embed_row, &(row_job){cpu, op});
}

void cpu_rotary_angles(const rotary_table_op *op, double position, float *out) {
    for (size_t i = 0, pairs = op->frequencies->count; i < pairs; i++) {
        double sine, cosine;
        exact_sincos(position * op->frequencies->values[i], &sine, &cosine);
        out[i] = (float)(cosine * op->gain);
        out[pairs + i] = (float)(sine * op->gain);
    }
}

static void fill_rotary_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    const rotary_table_op *op = &job->op->rotary_table;
    cpu_rotary_angles(op, position_of(job->op, row) + op->lead, buffer_row(op->out, row));
}

void cpu_rotary_table(cpu_backend *cpu, const backend_op *op) {
    pool_for(cpu->pool, op->rows, fill_rotary_row, &(row_job){cpu, op});
}
