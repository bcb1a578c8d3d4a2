/* Short causal convolutions on the CPU. A task takes a strip of channels of one sequence through its rows. A strip's
 * state is its last inputs, [past, the strip's channels], with the oldest first. */
#include "backend/cpu/short_conv.h"

#include <string.h>

#include "backend/cpu/ops.h"

enum { STRIP = 256, RUN_ROWS = 8, LINE_VALUES = 16 };
enum { INPUT, INPUT_GATE };

typedef struct {
    const cpu_backend *cpu;
    const recurrence *recurrence;
    const backend_conv *weights;
    bool gated;
    const backend_buffer *output_gates; /* if gated, and not in a replay */
    uint32_t strips;
    size_t past; /* how many earlier positions the taps reach */
} conv_job;

typedef struct {
    const conv_job *job;
    recurrence_rows rows;
    uint32_t first_row; /* of the span, in the batch */
    size_t channel, count;
    float *window; /* [past + RUN_ROWS, count]: the state, and then the inputs of a run of rows */
} strip_task;

static float *input_of(const strip_task *t, size_t input, uint32_t row) {
    return recurrence_input(&t->rows, input, row) + t->channel;
}

static float *output_gate_of(const strip_task *t, uint32_t row) {
    return buffer_row(t->job->output_gates, t->first_row + row) + t->channel;
}

/* Rows are far apart and a strip is a small part of each, so the hardware prefetcher does not predict them. */
static void prefetch_row(const strip_task *t, uint32_t row) {
    for (size_t i = 0; i < t->count; i += LINE_VALUES) {
        __builtin_prefetch(input_of(t, INPUT, row) + i, 0, 2);
        if (t->job->gated) __builtin_prefetch(input_of(t, INPUT_GATE, row) + i, 0, 2);
        if (t->job->output_gates) __builtin_prefetch(output_gate_of(t, row) + i, 1, 2);
    }
}

/* Takes in one row. `oldest` is where its earlier inputs start in the window, and its own input follows them. */
static void convolve_row(const strip_task *t, float *oldest, uint32_t row) {
    const conv_job *job = t->job;
    const kernels *k = job->cpu->kernels;
    const backend_conv *w = job->weights;
    const float *inputs[OP_MAX_TAPS], *taps = w->taps->values + t->channel;
    const float *bias = w->bias ? w->bias->values + t->channel : NULL;
    for (uint32_t tap = 0; tap < w->shape.taps; tap++) inputs[tap] = oldest + tap * t->count * (w->gap + 1);
    float *input = input_of(t, INPUT, row), *newest = oldest + job->past * t->count, sums[STRIP];
    if (!job->gated) {
        memcpy(newest, input, t->count * sizeof *input);
        k->convolve(inputs, taps, w->shape.channels, w->shape.taps, bias, true, t->count, input);
        return;
    }
    k->product(input, input_of(t, INPUT_GATE, row), t->count, newest);
    if (!job->output_gates) return;
    k->convolve(inputs, taps, w->shape.channels, w->shape.taps, bias, false, t->count, sums);
    k->product(sums, output_gate_of(t, row), t->count, output_gate_of(t, row));
}

static void advance(const void *task, float *state, uint32_t first, uint32_t end) {
    const strip_task *t = task;
    size_t bytes = t->job->past * t->count * sizeof *state;
    for (; first < end; first += RUN_ROWS) {
        uint32_t rows = MIN(RUN_ROWS, end - first);
        memcpy(t->window, state, bytes);
        for (uint32_t i = 0; i < rows; i++) {
            if (first + i + RUN_ROWS < end) prefetch_row(t, first + i + RUN_ROWS);
            convolve_row(t, t->window + i * t->count, first + i);
        }
        memcpy(state, t->window + rows * t->count, bytes);
    }
}

static void convolve_strip(void *context, uint32_t task, uint32_t thread) {
    const conv_job *job = context;
    const recurrence *r = job->recurrence;
    uint32_t span = task / job->strips;
    size_t past = job->past, channel = (size_t)(task % job->strips) * STRIP;
    size_t count = MIN(STRIP, job->weights->shape.channels - channel);
    float *spare = cpu_thread_space(job->cpu, thread);
    const strip_task t = {job,   recurrence_rows_of(r, span), r->batch->spans[span].first_row, channel,
                          count, spare + past * count};
    recurrence_advance(r, span, &(recurrence_part){past * channel, past * count, spare, advance, &t});
}

static bool run_strips(cpu_backend *cpu, conv_job job) {
    job.past = (size_t)(job.weights->shape.taps - 1) * (job.weights->gap + 1);
    if (!cpu_reserve_per_thread(cpu, (2 * job.past + RUN_ROWS) * sizeof(float[STRIP]))) return false;
    job.strips = (uint32_t)ceil_div(job.weights->shape.channels, STRIP);
    pool_for(cpu->pool, job.recurrence->batch->span_count * job.strips, convolve_strip, &job);
    return true;
}

bool cpu_conv_in_place(cpu_backend *cpu, const recurrence *r, const backend_conv *weights) {
    return run_strips(cpu, (conv_job){cpu, r, weights, .gated = false});
}

void cpu_short_conv(cpu_backend *cpu, const backend_op *op) {
    const short_conv_op *conv = &op->short_conv;
    const recurrence r = {conv->pool, conv->layer, op->batch, conv->kept, {conv->in, conv->input_gates}};
    recurrence_log(&r);
    run_strips(cpu,
               (conv_job){cpu, &r, &conv->weights, .gated = !conv->is_ungated, .output_gates = conv->output_gates});
}
