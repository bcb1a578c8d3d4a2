/* The backend's entry points, and the operations that work row by row. */
#include <string.h>

#include "backend/cpu/state.h"
#include "base/exact_math.h"
#include "base/mem.h"

enum { COPY_TASK_BYTES = 128 << 10 };

typedef struct {
    const cpu_backend *cpu;
    const backend_op *op;
} row_job;

static const batch_span *span_of(const batch *rows, uint32_t row) {
    const batch_span *span = rows->spans;
    while (row >= span->first_row + span->row_count) span++;
    return span;
}

static uint32_t position_of(const batch *rows, uint32_t row) {
    const batch_span *span = span_of(rows, row);
    return span->position + row - span->first_row;
}

static void embed_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    const backend_op *op = job->op;
    const kernels *k = job->cpu->kernels;
    float *out = buffer_row(op->outs[0], row), *positional = cpu_thread_space(job->cpu, thread);
    size_t cols = op->outs[0]->cols;
    k->decode_row(&op->linears[0].matrix->packed, (uint32_t)op->batch->tokens[row], out);
    memset(out + cols, 0, (round_up(cols, RUN) - cols) * sizeof *out); /* sums into the padding may have left a NaN */
    if (op->gain != 0) k->blend(out, op->gain, out, 0, cols);
    if (!op->linears[1].matrix) return;
    k->decode_row(&op->linears[1].matrix->packed, position_of(op->batch, row), positional);
    k->blend(out, 1, positional, 1, cols);
}

static void rotary_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const backend_op *op = ((const row_job *)context)->op;
    double position = position_of(op->batch, row);
    float *out = buffer_row(op->outs[0], row);
    for (size_t i = 0, pairs = op->frequencies->count; i < pairs; i++) {
        double sine, cosine;
        exact_sincos(position * op->frequencies->values[i], &sine, &cosine);
        out[i] = (float)(cosine * op->gain);
        out[pairs + i] = (float)(sine * op->gain);
    }
}

static void add_normalised_row(void *context, uint32_t row, uint32_t thread) {
    const row_job *job = context;
    float *normalised = cpu_thread_space(job->cpu, thread);
    cpu_normalise(job->cpu, &job->op->norm, buffer_row(job->op->in, row), normalised);
    job->cpu->kernels->blend(buffer_row(job->op->outs[0], row), 1, normalised, 1, job->op->in->cols);
}

static void normalise_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    cpu_normalise(job->cpu, &job->op->norm, buffer_row(job->op->in, row), buffer_row(job->op->outs[0], row));
}

static void convolve_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const backend_op *op = ((const row_job *)context)->op;
    const backend_convolution *c = &op->convolution;
    size_t width = op->in->cols, groups = width / c->group;
    float *out = buffer_row(op->outs[0], row);
    if (!c->adds) memset(out, 0, width * sizeof *out);
    for (uint32_t t = 0; t < c->taps && row >= span_of(op->batch, row)->first_row + t; t++) {
        size_t tap = (size_t)c->side * c->taps + t;
        const float *in = buffer_row(op->in, row - t), *base = c->base->values + tap * width;
        const float *weights = buffer_row(c->weights, row) + tap * groups;
        for (size_t group = 0; group < groups; group++)
            for (size_t i = group * c->group; i < (group + 1) * c->group; i++)
                out[i] += (base[i] + weights[group]) * in[i];
    }
}

static void gate_row(void *context, uint32_t row, uint32_t thread) {
    (void)thread;
    const row_job *job = context;
    job->cpu->kernels->sigmoid_gate(buffer_row(job->op->in, row), buffer_row(job->op->outs[0], row), job->op->in->cols);
}

static void gather(const backend_op *op) {
    for (uint32_t i = 0; i < op->rows; i++)
        memcpy(buffer_row(op->outs[0], i), buffer_row(op->in, op->batch->logit_rows[i]), op->in->cols * sizeof(float));
}

static void tap(const backend_op *op) {
    size_t cols = op->in->cols;
    for (uint32_t i = 0; i < op->rows; i++)
        memcpy(buffer_row(op->outs[0], i) + op->layer * cols, buffer_row(op->in, i), cols * sizeof(float));
}

static void submit(backend *self, const backend_op *op) {
    cpu_backend *cpu = (cpu_backend *)self;
    row_job job = {cpu, op};
    if (cpu->out_of_memory) return;
    switch (op->kind) {
    case OP_EMBED:
        if (cpu_reserve_per_thread(cpu, op->outs[0]->cols * sizeof(float)))
            pool_for(cpu->pool, op->rows, embed_row, &job);
        break;
    case OP_ROTARY:
        pool_for(cpu->pool, op->rows, rotary_row, &job);
        break;
    case OP_PROJECT:
    case OP_PROJECT_ADD:
    case OP_ACTIVATE:
        cpu_project(cpu, op);
        break;
    case OP_STORE_KV:
        cpu_store_kv(cpu, op);
        break;
    case OP_ATTEND:
        cpu_attend(cpu, op);
        break;
    case OP_GATHER:
        gather(op);
        break;
    case OP_TAP:
        tap(op);
        break;
    case OP_PICK: /* the sampler reads these logits where they are */
        break;
    case OP_NORM_ADD:
        if (cpu_reserve_per_thread(cpu, op->in->cols * sizeof(float)))
            pool_for(cpu->pool, op->rows, add_normalised_row, &job);
        break;
    case OP_EXPERTS:
        cpu_mix_experts(cpu, op);
        break;
    case OP_GATE:
        pool_for(cpu->pool, op->rows, gate_row, &job);
        break;
    case OP_RECUR:
    case OP_REPLAY:
        cpu_recur(cpu, op);
        break;
    case OP_NORM:
        pool_for(cpu->pool, op->rows, normalise_row, &job);
        break;
    case OP_CONVOLVE:
        pool_for(cpu->pool, op->rows, convolve_row, &job);
        break;
    }
}

typedef struct {
    const uint8_t *from;
    uint8_t *to;
    size_t bytes;
} copy_job;

static void copy_part(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const copy_job *job = context;
    size_t start = (size_t)task * COPY_TASK_BYTES;
    memcpy(job->to + start, job->from + start, MIN(COPY_TASK_BYTES, job->bytes - start));
}

static void copy_page(backend *self, backend_kv *kv, uint32_t from, uint32_t to) {
    copy_job job = {kv->pages + from * kv->page_bytes, kv->pages + to * kv->page_bytes, kv->page_bytes};
    pool_for(((cpu_backend *)self)->pool, (uint32_t)ceil_div(job.bytes, COPY_TASK_BYTES), copy_part, &job);
}

static void read_page(backend *self, const backend_kv *kv, uint32_t page, void *out) {
    (void)self;
    memcpy(out, kv->pages + page * kv->page_bytes, kv->page_bytes);
}

static void write_page(backend *self, backend_kv *kv, uint32_t page, const void *bytes) {
    (void)self;
    memcpy(kv->pages + page * kv->page_bytes, bytes, kv->page_bytes);
}

static pl_status create_buffer(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    size_t stride = cpu_row_stride(cols);
    backend_buffer *buffer = cpu_allocate(cpu, sizeof *buffer);
    float *values = cpu_allocate(cpu, rows * stride * sizeof *values);
    if (!buffer || !values) return error_no_memory(error);
    *buffer = (backend_buffer){values, cols, stride};
    *out = buffer;
    return PL_OK;
}

static pl_status create_kv(backend *self, const kv_shape *shape, backend_kv **out, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    backend_kv *kv = cpu_allocate(cpu, sizeof *kv);
    if (!kv) return error_no_memory(error);
    *kv = (backend_kv){
        .shape = *shape,
        .panels = (uint32_t)ceil_div(shape->head_dim, PANEL),
        .panel_bytes = shape->type == KV_F16 ? sizeof(uint16_t[PANEL][PANEL]) : sizeof(q8_panel),
        .page_bytes = kv_shape_bytes_per_token(shape) * PAGE_TOKENS,
    };
    size_t bytes;
    if (!__builtin_mul_overflow(kv->page_bytes, shape->page_count, &bytes)) kv->pages = cpu_map(cpu, bytes);
    if (!kv->pages)
        return error_set(error, PL_ERR_MEMORY, "cannot reserve memory for a pool of %llu tokens",
                         (unsigned long long)shape->page_count * PAGE_TOKENS);
    *out = kv;
    return PL_OK;
}

static pl_status wait_for_ops(backend *self, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    bool failed = cpu->out_of_memory;
    cpu->out_of_memory = false;
    return failed ? error_no_memory(error) : PL_OK;
}

static float *read_rows(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, size_t *stride) {
    (void)self, (void)rows;
    *stride = buffer->stride;
    return buffer_row(buffer, first_row);
}

static void write_rows(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, const float *values,
                       size_t stride) {
    (void)self;
    for (uint32_t i = 0; i < rows; i++)
        memcpy(buffer_row(buffer, first_row + i), values + i * stride, buffer->cols * sizeof *values);
}

static void destroy(backend *self) {
    cpu_release_memory((cpu_backend *)self);
    mem_free(self);
}

pl_status cpu_backend_create(const kernels *table, pool *threads, backend **out, pl_error *error) {
    cpu_backend *cpu = mem_alloc(1, sizeof *cpu);
    if (!cpu) return error_no_memory(error);
    *cpu = (cpu_backend){
        .base = {cpu_load_matrix, cpu_load_vector, create_buffer, create_kv, submit, copy_page, wait_for_ops, read_rows,
                 read_page, write_page, destroy, .name = "cpu", .runs_experts = true,
                 .create_states = cpu_create_states, .write = write_rows},
        .kernels = table,
        .pool = threads,
    };
    *out = &cpu->base;
    return PL_OK;
}
