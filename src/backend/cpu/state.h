/* The CPU backend's own structures, and the helpers that its operations share. */
#pragma once

#include <string.h>

#include "backend/backend.h"
#include "base/mem.h"
#include "base/pool.h"
#include "kernels/kernels.h"

/* How many bytes of weights one task multiplies. With a single tile of rows the weights are read only once, so small
 * tasks cost nothing and let the threads finish together. With more tiles, the weights stay in L2 while the tiles pass
 * through L1, and a larger task makes more use of each tile. */
enum { STREAM_PANEL_BYTES = 32 << 10, REUSE_PANEL_BYTES = 160 << 10, TASKS_PER_THREAD = 8 };

/* A weight_adapter, loaded. */
typedef struct {
    const backend_matrix *down, *up;
    float scale;
} matrix_adapter;

/* deferred.c defines these. */
typedef struct deferred_matrix deferred_matrix;
typedef struct deferred_weights deferred_weights;

/* Operations reach `packed.data` only through deferred.h, since it may not be filled yet. */
struct backend_matrix {
    packed_matrix packed;
    input_kind input;
    size_t group_bytes;
    const matrix_adapter *adapter; /* may be NULL */
    deferred_matrix *deferred;     /* NULL if it was loaded at once */
};

/* Vectors and the rows of buffers are padded with zeros to a multiple of RUN, so kernels need no code for a
 * remainder. */
struct backend_vector {
    float *values;
    uint32_t count;
};

struct backend_buffer {
    float *values;
    uint32_t cols;
    size_t stride;
};

struct backend_state_pool {
    state_pool_shape shape;
    uint8_t *pages;
    size_t page_bytes;

    /* STATE_KV and STATE_LATENT. A page holds each layer's heads in turn; latent attention has one. In k12v8 a head is
     * a tile (kernels/integer_kv.h). Otherwise it is the panels of its keys and then those of its values, or those of
     * the latent and then those of the rotary key. */
    bool is_integer, streams;
    integer_kv_shape padded; /* whatever the type */
    uint32_t heads, panels;  /* panels across a key, or across both parts of a latent one */
    size_t head_bytes, panel_bytes;
    float *gains; /* of STATE_KV in k12v8: for each layer and head, its keys' and then its queries', padded */

    /* Recurrent state. A page holds each layer's in turn. */
    size_t layer_bytes;
    float *log; /* each layer's inputs for the last pass's tentative rows, kept for their replay */
};

/* How many heads of the queries share each key-value head. A draft head that reads its target's pool may have fewer. */
static inline uint32_t heads_sharing(const backend_buffer *queries, const kv_shape *shape) {
    return queries->cols / shape->head_dim / shape->kv_heads;
}

typedef struct {
    uint8_t *data;
    size_t bytes;
} mapping;

/* The unused end of a mapping that is handed out in pieces. */
typedef struct {
    uint8_t *next, *end;
} arena;

typedef struct {
    backend base;
    const kernels *kernels;
    pool *pool;

    mapping *owned; /* everything that handles point into */
    size_t owned_count, owned_capacity;
    arena general;
    arena untouched; /* for deferred matrices, so that nothing beside them faults their huge pages in early */
    deferred_weights *deferred; /* NULL unless some matrix is still to be loaded */

    /* Working memory. It grows to the largest operation seen, and holds nothing from one operation to the next. */
    mapping inputs[INPUT_KINDS]; /* rows prepared for matrix products */
    mapping low_rank;            /* the same, between the two factors of an adapter */
    mapping unpacked;            /* for each thread, the space of matmul_many */
    mapping per_thread;
    mapping scratch[4]; /* for whatever else an operation needs */
    size_t per_thread_stride;
    bool out_of_memory;      /* since the last wait */
    const char *unsupported; /* the name of an operation that was refused since then */
    pl_error failure;        /* weights that could not be read since then; otherwise its status is PL_OK */

    struct expert_reader *expert_reader; /* NULL unless some experts stay in their file */
    expert_reads expert_reads;
} cpu_backend;

/* Returns zeroed memory that is aligned to a cache line and lasts as long as the backend. Allocations share huge
 * pages. */
void *cpu_allocate_in(cpu_backend *cpu, arena *from, size_t bytes);

static inline void *cpu_allocate(cpu_backend *cpu, size_t bytes) {
    return cpu_allocate_in(cpu, &cpu->general, bytes);
}

/* Returns a separate mapping that lasts as long as the backend. */
void *cpu_map(cpu_backend *cpu, size_t bytes);

/* These make working memory at least this large. Growing loses its contents. The next `wait` reports a failure. */
bool cpu_reserve(cpu_backend *cpu, mapping *space, size_t bytes);
bool cpu_reserve_per_thread(cpu_backend *cpu, size_t bytes);

static inline void *cpu_thread_space(const cpu_backend *cpu, uint32_t thread) {
    return cpu->per_thread.data + thread * cpu->per_thread_stride;
}

/* One extra cache line for each row keeps the rows out of each other's cache sets. */
static inline size_t cpu_row_stride(size_t cols) {
    return round_up(cols, RUN) + 16;
}

/* The size of one tile of input rows that have been prepared for a matrix product. */
static inline size_t cpu_tile_bytes(const cpu_backend *cpu, size_t cols, input_kind kind) {
    return ceil_div(cols, input_values(kind)) * cpu->kernels->tile_rows * input_bytes(kind);
}

/* The context of an operation's tasks, where they need nothing but the operation. */
typedef struct {
    const cpu_backend *cpu;
    const backend_op *op;
} row_job;

static inline const batch_span *span_of_row(const batch *rows, uint32_t row) {
    const batch_span *span = rows->spans;
    while (row >= span->first_row + span->row_count) span++;
    return span;
}

/* The row of the batch that a row of the operation's buffers stands for. */
static inline uint32_t row_in_batch(const backend_op *op, uint32_t row) {
    return op->only_logit_rows ? op->batch->logit_rows[row] : row;
}

/* Rows of an operation that are at consecutive positions of one sequence, and so can share a reading of its cache. */
typedef struct {
    const batch_span *span;
    uint32_t first_row, position, count;
} row_run;

/* The longest run that starts at this row of the operation's buffers. Past the last row its count is 0. */
static inline row_run run_from(const backend_op *op, uint32_t row) {
    if (row == op->rows) return (row_run){0};
    uint32_t first = row_in_batch(op, row), count = 1;
    const batch_span *span = span_of_row(op->batch, first);
    uint32_t most = MIN(op->rows - row, span->first_row + span->row_count - first);
    while (count < most && row_in_batch(op, row + count) == first + count) count++;
    return (row_run){span, row, span->position + first - span->first_row, count};
}

static inline float *buffer_row(const backend_buffer *buffer, size_t row) {
    return buffer->values + row * buffer->stride;
}

static inline uint8_t *kv_head(const backend_state_pool *kv, uint32_t page, uint32_t layer, uint32_t head) {
    return kv->pages + page * kv->page_bytes + ((size_t)layer * kv->heads + head) * kv->head_bytes;
}

static inline float *kv_gains(const backend_state_pool *kv, uint32_t layer, uint32_t head, bool of_queries) {
    return kv->gains + (((size_t)layer * kv->heads + head) * 2 + of_queries) * kv->padded.dim;
}

static inline void prefetch_floats(const float *values, size_t count) {
    for (size_t i = 0; i < count; i += 16) __builtin_prefetch(values + i);
}

static inline void copy_runs(uint8_t *to, size_t to_stride, const uint8_t *from, size_t from_stride, size_t lines,
                             size_t bytes) {
#pragma GCC unroll 8
    for (size_t line = 0; line < lines; line++) memcpy(to + line * to_stride, from + line * from_stride, bytes);
}

/* Copies a few bytes of each of many lines. With a constant size, each copy is one move and not a call. */
static inline void copy_strided(void *to, size_t to_stride, const void *from, size_t from_stride, size_t lines,
                                size_t bytes) {
    if (bytes == 4)
        copy_runs(to, to_stride, from, from_stride, lines, 4);
    else if (bytes == 8)
        copy_runs(to, to_stride, from, from_stride, lines, 8);
    else if (bytes == 16)
        copy_runs(to, to_stride, from, from_stride, lines, 16);
    else
        copy_runs(to, to_stride, from, from_stride, lines, bytes);
}

static inline void cpu_normalise(const cpu_backend *cpu, const backend_norm *norm, const float *in, float *out) {
    const float *bias = norm->bias ? norm->bias->values : NULL;
    (norm->kind == NORM_RMS ? cpu->kernels->rms_norm : cpu->kernels->layer_norm)(
        in, norm->weight->values, bias, norm->epsilon, norm->weight->count, out);
}

/* up = activation(up, gate). `gate` is not read unless the activation is gated. */
static inline void cpu_activate(const cpu_backend *cpu, ffn_kind activation, swiglu_clamp clamp, const float *gate,
                                float *up, size_t count) {
    const kernels *k = cpu->kernels;
    if (activation == FFN_SWIGLU_CLAMPED)
        k->clamped_swiglu(gate, up, clamp.alpha, clamp.limit, count);
    else if (ffn_is_gated(activation))
        (activation == FFN_GELU_GATED ? k->gelu_gate : k->silu_gate)(gate, up, count);
    else
        (activation == FFN_GELU ? k->gelu : k->relu_squared)(up, count);
}

void cpu_release_memory(cpu_backend *cpu);

/* Reads `groups` groups of the tensor from `first_group` on, and packs them into `to` from its group `to_group` on.
 * `rows` is working space of group_bytes for each group. Any thread may call it. */
pl_status cpu_pack_groups(const weight_tensor *tensor, size_t first_group, size_t groups, const packed_matrix *to,
                          size_t to_group, void *rows, pl_error *error);

/* A matrix for the tensor, whose memory is reserved in that arena and not filled. NULL when out of memory. */
backend_matrix *cpu_plan_matrix(cpu_backend *cpu, const weight_tensor *tensor, arena *from);

/* Fills groups `first_group` to end_group - 1 of such a matrix, on every thread. */
pl_status cpu_fill_matrix(cpu_backend *cpu, const backend_matrix *matrix, const weight_tensor *tensor,
                          size_t first_group, size_t end_group, pl_error *error);

pl_status cpu_load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);
pl_status cpu_adapt_matrix(backend *self, const backend_matrix *base, const weight_adapter *adapter,
                           const backend_matrix **out, pl_error *error);
pl_status cpu_load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error);
