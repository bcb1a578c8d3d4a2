/* The CPU backend's entry points: it dispatches operations, and makes and copies buffers and pages. */
#include "backend/cpu/cpu.h"

#include <string.h>

#include "backend/cpu/deferred.h"
#include "backend/cpu/expert_stream.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/recurrence.h"

enum { COPY_TASK_BYTES = 128 << 10 };

#define TABLE_ENTRY(kind, function) [kind] = (function),
static cpu_op_function *const op_functions[OP_KINDS] = {CPU_OPS(TABLE_ENTRY)};

static bool supports(const backend *self, const backend_op *op) {
    (void)self;
    return op_functions[op->kind];
}

static void submit(backend *self, const backend_op *op) {
    cpu_backend *cpu = (cpu_backend *)self;
    if (!supports(self, op))
        cpu->unsupported = backend_op_name(op->kind);
    else if (!cpu->out_of_memory && !deferred_has_failed(cpu) && cpu->failure.status == PL_OK)
        op_functions[op->kind](cpu, op);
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

static void copy_page(backend *self, backend_state_pool *states, uint32_t from, uint32_t to) {
    copy_job job = {states->pages + from * states->page_bytes, states->pages + to * states->page_bytes,
                    states->page_bytes};
    pool_for(((cpu_backend *)self)->pool, (uint32_t)ceil_div(job.bytes, COPY_TASK_BYTES), copy_part, &job);
}

static void read_page(backend *self, const backend_state_pool *states, uint32_t page, void *out) {
    (void)self;
    memcpy(out, states->pages + page * states->page_bytes, states->page_bytes);
}

static void write_page(backend *self, backend_state_pool *states, uint32_t page, const void *bytes) {
    (void)self;
    memcpy(states->pages + page * states->page_bytes, bytes, states->page_bytes);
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

static void size_heads(backend_state_pool *kv, kv_type type, uint32_t heads, uint32_t dim, uint32_t rope_dim) {
    kv->is_integer = type == KV_K12V8;
    kv->padded = (integer_kv_shape){(uint32_t)round_up(dim, PANEL), (uint32_t)round_up(rope_dim, PANEL)};
    kv->streams = packed_prefers_streams();
    kv->heads = heads;
    kv->panels = (kv->padded.dim + kv->padded.rope_dim) / PANEL;
    kv->head_bytes = kv->page_bytes / kv->shape.layers / heads;
    kv->panel_bytes = type == KV_F16 ? sizeof(uint16_t[PANEL][PANEL]) : sizeof(q8_panel);
}

static pl_status start_gains(cpu_backend *cpu, backend_state_pool *kv, pl_error *error) {
    size_t count = (size_t)kv->shape.layers * kv->heads * 2 * kv->padded.dim;
    kv->gains = cpu_allocate(cpu, count * sizeof *kv->gains);
    if (!kv->gains) return error_no_memory(error);
    for (size_t i = 0; i < count; i++) kv->gains[i] = 1;
    return PL_OK;
}

static void balance_keys(backend *self, backend_state_pool *kv, uint32_t layer, const float *gains) {
    (void)self;
    for (uint32_t head = 0; head < kv->heads; head++) {
        for (size_t i = 0; i < kv->shape.kv.head_dim; i++, gains++) {
            kv_gains(kv, layer, head, false)[i] = *gains;
            kv_gains(kv, layer, head, true)[i] = 1 / *gains;
        }
    }
}

static pl_status finish_paged_pool(cpu_backend *cpu, backend_state_pool *kv, pl_error *error) {
    const state_pool_shape *shape = &kv->shape;
    if (shape->kind == STATE_KV) size_heads(kv, shape->kv.type, shape->kv.kv_heads, shape->kv.head_dim, 0);
    if (shape->kind == STATE_LATENT) size_heads(kv, shape->latent.type, 1, shape->latent.dim, shape->latent.rope_dim);
    if (shape->kind == STATE_KV && kv->is_integer) TRY(start_gains(cpu, kv, error));
    if (kv->pages) return PL_OK;
    return error_set(error, PL_ERR_MEMORY, "cannot reserve memory for a pool of %llu tokens",
                     (unsigned long long)kv->shape.page_count * PAGE_TOKENS);
}

size_t cpu_replay_log_bytes(const state_pool_shape *shape) {
    return recurrence_log_bytes(shape);
}

static pl_status finish_recurrent_pool(cpu_backend *cpu, backend_state_pool *states, pl_error *error) {
    const state_pool_shape *shape = &states->shape;
    states->layer_bytes = states->page_bytes / shape->layers;
    states->log = cpu_map(cpu, recurrence_log_bytes(shape));
    if (states->pages && states->log) return PL_OK;
    return error_set(error, PL_ERR_MEMORY, "cannot reserve memory for %u recurrent states", shape->page_count);
}

static pl_status create_state_pool(backend *self, const state_pool_shape *shape, backend_state_pool **out,
                                   pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    backend_state_pool *states = cpu_allocate(cpu, sizeof *states);
    if (!states) return error_no_memory(error);
    *states = (backend_state_pool){*shape, .page_bytes = state_pool_page_bytes(shape)};
    size_t bytes;
    if (!__builtin_mul_overflow(states->page_bytes, shape->page_count, &bytes)) states->pages = cpu_map(cpu, bytes);
    bool is_paged = shape->kind == STATE_KV || shape->kind == STATE_INDEX || shape->kind == STATE_LATENT;
    TRY(is_paged ? finish_paged_pool(cpu, states, error) : finish_recurrent_pool(cpu, states, error));
    *out = states;
    return PL_OK;
}

static pl_status wait_for_ops(backend *self, pl_error *error) {
    cpu_backend *cpu = (cpu_backend *)self;
    const char *unsupported = cpu->unsupported;
    bool out_of_memory = cpu->out_of_memory;
    pl_status failure = cpu->failure.status;
    cpu->failure.status = PL_OK;
    cpu->unsupported = NULL;
    cpu->out_of_memory = false;
    TRY(deferred_take_failure(cpu, error));
    if (unsupported) return error_set(error, PL_ERR_UNSUPPORTED, "the cpu backend does not support %s", unsupported);
    if (failure != PL_OK) return error_set(error, failure, "%s", cpu->failure.message);
    return out_of_memory ? error_no_memory(error) : PL_OK;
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
    deferred_free((cpu_backend *)self);
    expert_reader_destroy(((cpu_backend *)self)->expert_reader);
    cpu_release_memory((cpu_backend *)self);
    mem_free(self);
}

pl_status cpu_backend_create(const kernels *table, pool *threads, backend **out, pl_error *error) {
    cpu_backend *cpu = mem_alloc(1, sizeof *cpu);
    if (!cpu) return error_no_memory(error);
    *cpu = (cpu_backend){.kernels = table, .pool = threads};
    cpu->base = (backend){
        .name = "cpu",
        .default_kv = KV_CPU_DEFAULT,
        .supports = supports,
        .load_matrix = cpu_load_matrix,
        .adapt_matrix = cpu_adapt_matrix,
        .defer_matrix = cpu_defer_matrix,
        .load_more = cpu_load_more,
        .progress = cpu_load_progress,
        .load_vector = cpu_load_vector,
        .create_buffer = create_buffer,
        .create_state_pool = create_state_pool,
        .balance_keys = balance_keys,
        .submit = submit,
        .copy_page = copy_page,
        .wait = wait_for_ops,
        .read = read_rows,
        .write = write_rows,
        .read_page = read_page,
        .write_page = write_page,
        .destroy = destroy,
        .stream_experts = cpu_stream_experts,
        .take_expert_reads = cpu_take_expert_reads,
    };
    *out = &cpu->base;
    return PL_OK;
}
