/* The gated delta net on the CPU. A task takes one value head of one sequence through its rows, in order.
 *
 * Each head's state is complete by itself: it holds the last inputs of the convolution for its query, key and value,
 * and then its matrix. Heads that share a key each keep a copy of that key's inputs. This costs little, and lets the
 * heads run in any order. */
#include <math.h>
#include <string.h>

#include "backend/cpu/ops.h"
#include "backend/cpu/recurrence.h"
#include "base/exact_math.h"
#include "base/mem.h"

_Static_assert((int)OP_WIDTH_UNIT % (int)PANEL == 0, "a head is whole strips");

enum { PARTS = 3, LINE_VALUES = 16, RUN_ROWS = 16 /* stay in L1 beside a strip of the matrix */ };

enum { QKV, STEP, STRENGTH }; /* the recurrence's inputs */

typedef struct {
    const cpu_backend *cpu;
    const delta_net_op *op; /* in a replay it has no buffers */
    recurrence recurrence;
    const delta_config *shape;
    size_t history_values, head_values;
} recur_job;

typedef struct {
    const recur_job *job;
    uint32_t head;
    size_t channels[PARTS]; /* where its query, key and value start in a row */
    recurrence_rows rows;   /* from the span's first */
    float *gates;           /* of that row; NULL when no output is wanted */
    float *space;           /* RUN_ROWS rows for the kernel, then room for a state */
} head_task;

/* Returns input number `index` of the convolution, counting first through the history and then the rows from
 * `first`. */
static const float *raw_input(const head_task *t, const float *history, uint32_t first, uint32_t index, size_t part) {
    uint32_t past = t->job->shape->taps - 1;
    if (index < past) return history + (index * PARTS + part) * t->job->shape->head_dim;
    return recurrence_input(&t->rows, QKV, first + index - past) + t->channels[part];
}

static void scale_to_length(const kernels *k, float *values, size_t count, float length) {
    k->blend(values, length / sqrtf(k->dot(values, values, count) + 1e-6f), values, 0, count);
}

static void convolve_row(const head_task *t, const float *history, uint32_t first, uint32_t index, float *out) {
    const kernels *k = t->job->cpu->kernels;
    const delta_config *shape = t->job->shape;
    size_t dim = shape->head_dim;
    for (size_t part = 0; part < PARTS; part++) {
        const float *inputs[OP_MAX_TAPS];
        for (uint32_t tap = 0; tap < shape->taps; tap++) inputs[tap] = raw_input(t, history, first, index + tap, part);
        k->convolve(inputs, t->job->op->weights.taps->values + t->channels[part], delta_channels(shape), shape->taps,
                    NULL, true, dim, out + part * dim);
    }
    scale_to_length(k, out, dim, 1 / sqrtf((float)dim));
    scale_to_length(k, out + dim, dim, 1);
}

/* A decay too small to matter becomes 0, before it makes the state subnormal and slow. */
static float decay_of(double rate, double step) {
    double exponent = rate * (step > 30 ? step : exact_log(1 + exact_exp(step)));
    return exponent < -40 ? 0 : (float)exact_exp(exponent);
}

static void write_output(const head_task *t, uint32_t row, float *read) {
    const recur_job *job = t->job;
    float *gate = t->gates + row * job->op->gates->stride;
    cpu_normalise(job->cpu, &job->op->weights.norm, read, read);
    const kernels *k = job->cpu->kernels;
    (job->op->weights.gates_by_sigmoid ? k->sigmoid_gate : k->silu_gate)(gate, read, job->shape->head_dim);
    memcpy(gate, read, job->shape->head_dim * sizeof *gate);
}

/* Rows are far apart and a head reads only a little of each, so the hardware prefetcher does not predict them. */
static void prefetch_row(const head_task *t, uint32_t row) {
    for (size_t i = 0; i < t->job->shape->head_dim; i += LINE_VALUES) {
        for (size_t part = 0; part < PARTS; part++)
            __builtin_prefetch(recurrence_input(&t->rows, QKV, row) + t->channels[part] + i, 0, 2);
        if (t->gates) __builtin_prefetch(t->gates + row * t->job->op->gates->stride + i, 1, 2);
    }
}

static void advance_run(const head_task *t, float *state, uint32_t first, uint32_t rows, uint32_t end) {
    const recur_job *job = t->job;
    const kernels *k = job->cpu->kernels;
    size_t dim = job->shape->head_dim;
    float decays[RUN_ROWS], strengths[RUN_ROWS], scores[RUN_ROWS];
    for (uint32_t i = 0; i < rows; i++) {
        if (first + i + RUN_ROWS < end) prefetch_row(t, first + i + RUN_ROWS);
        convolve_row(t, state, first, i, t->space + i * PARTS * dim);
        decays[i] =
            decay_of(job->op->weights.rates->values[t->head], recurrence_input(&t->rows, STEP, first + i)[t->head]);
        scores[i] = recurrence_input(&t->rows, STRENGTH, first + i)[t->head];
        strengths[i] = 1;
    }
    k->sigmoid_gate(scores, strengths, rows);
    k->advance_delta(&(delta_run){state + job->history_values, dim, t->space, decays, strengths, rows});
    for (uint32_t i = 0; t->gates && i < rows; i++) write_output(t, first + i, t->space + (i * PARTS + 2) * dim);
    for (uint32_t i = 0; i + 1 < job->shape->taps; i++)
        for (size_t part = 0; part < PARTS; part++)
            memcpy(state + (i * PARTS + part) * dim, raw_input(t, state, first, rows + i, part), dim * sizeof *state);
}

static void advance(const void *t, float *state, uint32_t first, uint32_t end) {
    for (; first < end; first += RUN_ROWS) advance_run(t, state, first, MIN(RUN_ROWS, end - first), end);
}

static head_task start_task(const recur_job *job, uint32_t task, uint32_t thread) {
    const delta_config *shape = job->shape;
    uint32_t head = task % shape->value_heads;
    uint32_t key_head =
        job->op->weights.groups_heads ? head / (shape->value_heads / shape->key_heads) : head % shape->key_heads;
    size_t dim = shape->head_dim, keys = shape->key_heads * dim, query = key_head * dim;
    return (head_task){
        job, head, {query, keys + query, 2 * keys + head * dim}, .space = cpu_thread_space(job->cpu, thread)};
}

/* When decoding, these short and scattered pieces are not in the cache, so each task prefetches those of the next. */
static void prefetch_convolution(const head_task *t, uint32_t block) {
    const delta_config *shape = t->job->shape;
    const float *history = recurrence_state(&t->job->recurrence, block) + t->head * t->job->head_values;
    const float *taps = t->job->op->weights.taps->values;
    for (size_t i = 0; i < t->job->history_values; i += LINE_VALUES) __builtin_prefetch(history + i, 1, 2);
    for (size_t tap = 0; tap < shape->taps; tap++, taps += delta_channels(shape))
        for (size_t part = 0; part < PARTS; part++)
            for (size_t i = 0; i < shape->head_dim; i += LINE_VALUES)
                __builtin_prefetch(taps + t->channels[part] + i, 0, 2);
}

static void recur_head(void *context, uint32_t task, uint32_t thread) {
    const recur_job *job = context;
    const recurrence *r = &job->recurrence;
    uint32_t index = task / job->shape->value_heads;
    const batch_span *span = &r->batch->spans[index];
    if (r->kept && !r->kept[index]) return;
    head_task t = start_task(job, task, thread), next = start_task(job, task + 1, thread);
    if (next.head) prefetch_convolution(&next, span->state);
    t.rows = recurrence_rows_of(r, index);
    if (!r->kept) t.gates = buffer_row(job->op->gates, span->first_row) + t.head * job->shape->head_dim;
    float *spare = t.space + RUN_ROWS * PARTS * job->shape->head_dim;
    recurrence_advance(r, index, &(recurrence_part){t.head * job->head_values, job->head_values, spare, advance, &t});
}

static void run_heads(cpu_backend *cpu, const delta_net_op *op, const batch *rows, const uint32_t *kept) {
    recur_job job = {
        cpu, op, {op->pool, op->layer, rows, kept, {op->qkv, op->steps, op->strengths}}, .shape = &op->weights.shape};
    size_t dim = job.shape->head_dim;
    job.head_values = delta_head_values(job.shape);
    job.history_values = job.head_values - dim * dim;
    if (!cpu_reserve_per_thread(cpu, (RUN_ROWS * PARTS * dim + job.head_values) * sizeof(float))) return;
    pool_for(cpu->pool, rows->span_count * job.shape->value_heads, recur_head, &job);
    recurrence_log(&job.recurrence);
}

void cpu_delta_net(cpu_backend *cpu, const backend_op *op) {
    run_heads(cpu, &op->delta_net, op->batch, NULL);
}

void cpu_delta_replay(cpu_backend *cpu, const backend_op *op) {
    const delta_replay_op *replay = &op->delta_replay;
    const delta_net_op net = {.weights = replay->weights, .pool = replay->pool, .layer = replay->layer};
    run_heads(cpu, &net, op->batch, replay->kept);
}
