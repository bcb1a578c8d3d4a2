/* Mamba-2 on the CPU, in three steps: the convolution, the scan, in which a task takes one head of one sequence through
 * its rows, and the norm of each row. A layer's state is its convolution's, and then each head's matrix. */
#include "backend/cpu/ops.h"
#include "backend/cpu/short_conv.h"

_Static_assert((int)OP_NARROW_UNIT % (int)SCAN_STRIP == 0, "a head is whole strips");

enum { INPUTS, STEPS };

typedef struct {
    const cpu_backend *cpu;
    const mamba_op *op;
    recurrence recurrence;
} mamba_job;

typedef struct {
    const mamba_job *job;
    uint32_t head;
    recurrence_rows rows;
    float *gates; /* the head's, in the span's first row; NULL in a replay */
} head_task;

/* Rows are far apart and a head reads only a little of each, so the hardware prefetcher does not predict them. */
static void prefetch_row(const head_task *t, uint32_t row) {
    const mamba_op *op = t->job->op;
    size_t dim = op->weights.shape.head_dim;
    for (size_t i = 0; i < dim; i += SCAN_STRIP) {
        __builtin_prefetch(recurrence_input(&t->rows, INPUTS, row) + t->head * dim + i, 0, 2);
        if (t->gates) __builtin_prefetch(t->gates + row * op->gates->stride + i, 1, 2);
    }
}

static void advance(const void *task, float *state, uint32_t first, uint32_t end) {
    const head_task *t = task;
    const mamba_op *op = t->job->op;
    const backend_mamba *w = &op->weights;
    const mamba_config *shape = &w->shape;
    size_t group = t->head / (shape->heads / shape->groups), size = shape->state_size;
    scan_run run = {.state = state,
                    .head_dim = shape->head_dim,
                    .state_size = size,
                    .input_stride = t->rows.strides[INPUTS],
                    .rate = w->rates->values[t->head],
                    .skip = w->skips->values[t->head],
                    .gate_stride = t->gates ? op->gates->stride : 0};
    for (; first < end; first += SCAN_ROWS) {
        const float *inputs = recurrence_input(&t->rows, INPUTS, first);
        run.x = inputs + (size_t)t->head * shape->head_dim;
        run.b = inputs + mamba_width(shape) + group * size;
        run.c = run.b + shape->groups * size;
        run.gates = t->gates ? t->gates + first * run.gate_stride : NULL;
        run.rows = MIN(SCAN_ROWS, end - first);
        for (uint32_t i = 0; i < run.rows; i++) {
            if (first + i + SCAN_ROWS < end) prefetch_row(t, first + i + SCAN_ROWS);
            run.steps[i] = recurrence_input(&t->rows, STEPS, first + i)[t->head] + w->step_biases->values[t->head];
        }
        t->job->cpu->kernels->scan(&run);
    }
}

static void scan_head(void *context, uint32_t task, uint32_t thread) {
    const mamba_job *job = context;
    const recurrence *r = &job->recurrence;
    const backend_mamba *w = &job->op->weights;
    uint32_t span = task / w->shape.heads;
    head_task t = {job, task % w->shape.heads, .rows = recurrence_rows_of(r, span)};
    if (!r->kept)
        t.gates = buffer_row(job->op->gates, r->batch->spans[span].first_row) + (size_t)t.head * w->shape.head_dim;
    size_t count = mamba_head_values(&w->shape), first = conv_state_values(w->conv.shape) + t.head * count;
    recurrence_advance(r, span, &(recurrence_part){first, count, cpu_thread_space(job->cpu, thread), advance, &t});
}

static void normalise_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const mamba_job *job = context;
    const backend_mamba *w = &job->op->weights;
    size_t width = mamba_width(&w->shape), size = width / w->shape.groups;
    float *values = buffer_row(job->op->gates, row);
    for (size_t at = 0; at < width; at += size)
        job->cpu->kernels->rms_norm(values + at, w->norm->values + at, NULL, w->epsilon, size, values + at);
}

void cpu_mamba(cpu_backend *cpu, const backend_op *op) {
    const mamba_op *mamba = &op->mamba;
    const backend_mamba *w = &mamba->weights;
    mamba_job job = {cpu, mamba, {mamba->pool, mamba->layer, op->batch, mamba->kept, {mamba->inputs, mamba->steps}}};
    if (!cpu_reserve_per_thread(cpu, mamba_head_values(&w->shape) * sizeof(float))) return;
    recurrence_log(&job.recurrence);
    if (!cpu_conv_in_place(cpu, &job.recurrence, &w->conv)) return;
    pool_for(cpu->pool, op->batch->span_count * w->shape.heads, scan_head, &job);
    if (!mamba->kept) pool_for(cpu->pool, op->rows, normalise_row, &job);
}
