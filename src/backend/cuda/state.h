/* The CUDA backend's own structures, and the functions that its files call in each other. */
#pragma once

#include <cuda_runtime_api.h>

#include "backend/backend.h"
#include "backend/cuda/kernels/args.h"
#include "base/mem.h"
#include "base/pool.h"

struct backend_matrix {
    device_matrix device;
    uint32_t rows;
};

struct backend_vector {
    float *values; /* padded with zeros to a whole chunk */
};

/* What OP_STORE_KV leaves for OP_ATTEND to do to the queries. */
typedef struct {
    device_norm norm;
    device_rows rotary_table;
} query_finish;

/* Device or pinned memory that grows on demand. The old allocation is kept, because queued launches may refer to it. */
typedef struct {
    void *data;
    size_t bytes;
} scratch;

struct backend_buffer {
    device_rows device; /* its `halves` is always NULL */
    uint32_t rows;
    scratch halves[INPUT_ORDERS]; /* one for each order, so that none leaves values in another's padding */
    uint32_t halves_rows;         /* the rows of the last write, if that also made halves; otherwise 0 */
    query_finish unfinished;
    scratch host;
};

struct backend_state_pool {
    kv_shape shape;
    uint32_t layers;
    uint8_t *pages;
    size_t page_bytes;
};

/* One kernel launch. Launches are compared byte for byte. */
typedef struct {
    const void *kernel;
    uint32_t blocks[2], threads, shared_bytes;
    kernel_args args;
} launch;

typedef struct {
    launch *launches;
    size_t count, capacity;
} launch_list;

enum { GRAPH_CACHE = 96, MAX_ATTENTION_PLANS = 4 };

typedef struct {
    uint64_t hash, last_used;
    launch_list list; /* kept only once there is a graph */
    cudaGraphExec_t graph;
    uint32_t uses;
} cached_graph;

/* Holds the descriptions of passes (queue.c): pinned host memory, and a copy of it on the device. */
typedef struct {
    uint8_t *host, *device;
    size_t bytes, used, sent;
} description_block;

/* The attention items of a batch, for the layers that see the same positions. */
typedef struct {
    const backend_state_pool *kv;
    uint32_t window;
    bool sees_ahead;
    const attention_item *items[2]; /* those of short spans, and those of prompts */
    uint32_t counts[2];
    bool can_store;
} attention_plan;

/* Where a batch's rows lie in one pool. */
typedef struct {
    const uint32_t *pages; /* the spans' page tables, one after another */
    const row_place *places;
} page_tables;

/* The device's copy of the batch that is being submitted. */
typedef struct {
    const batch *source;
    const pl_token *tokens;
    const uint32_t *logit_rows;
    page_tables tables[2]; /* by whether the pool is windowed */
    attention_plan plans[MAX_ATTENTION_PLANS];
    uint32_t plan_count;
} device_batch;

typedef enum { ON_DEVICE, PINNED, ON_HOST } memory_kind;

typedef struct {
    void *data;
    memory_kind kind;
} allocation;

/* Results for the host. The device writes them to `arriving`, which is pinned, and `wait` hands them over in
 * `arrived`. */
typedef struct {
    scratch arriving, arrived;
    size_t due_bytes;
} delivery;

typedef struct {
    backend base;
    pool *pool;
    struct cudaDeviceProp device;
    uint32_t most_shared, half_shared; /* a block's bytes of shared memory: alone, and beside another block */
    bool overlaps;                     /* a kernel may start before the last has ended */
    cudaStream_t stream;
    pl_error failure; /* the first since the last wait */

    allocation *owned;
    size_t owned_count, owned_capacity;

    launch_list queued;
    device_batch batch;
    description_block *blocks;
    size_t block_count, block_capacity;
    cached_graph graphs[GRAPH_CACHE];
    uint64_t flushes;

    cudaEvent_t origin, began, ended;
    bool timing;
    device_span span;

    pl_token *slots;
    uint32_t slot_count;
    delivery slot_copy, results;
    scratch staging, parts, arrivals, edited, summaries;
} cuda_backend;

/* ---- memory.c. A failure is kept in `failure`, and makes the rest do nothing ---- */

bool cuda_check(cuda_backend *gpu, cudaError_t status, const char *doing);
#define cuda_fail(gpu, code, ...)                                                                                      \
    ((gpu)->failure.status == PL_OK ? error_write(&(gpu)->failure, code, __VA_ARGS__) : (void)0)
pl_status cuda_take_failure(cuda_backend *gpu, pl_error *error);

/* Returns memory that lasts as long as the backend. It is zeroed unless it is pinned. */
void *cuda_allocate(cuda_backend *gpu, memory_kind kind, size_t bytes);
void *cuda_reserve(cuda_backend *gpu, scratch *space, memory_kind kind, size_t bytes);
void cuda_release_memory(cuda_backend *gpu);

/* Copies in order, after everything that was submitted. With `waits`, the copy has finished on return. */
bool cuda_copy(cuda_backend *gpu, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, bool waits);

/* ---- queue.c ---- */

/* Returns room for part of a pass's description. Fill it in before the next flush. Kernels read it at *on_device. */
void *cuda_describe(cuda_backend *gpu, size_t count, size_t size, const void **on_device);
const void *cuda_describe_copy(cuda_backend *gpu, const void *values, size_t count, size_t size);

/* The caller fills in `args`, which start as zeros. */
launch cuda_launch_of(const void *kernel, size_t blocks, size_t more_blocks, uint32_t threads, size_t shared_bytes);
void cuda_queue(cuda_backend *gpu, const launch *next);
void cuda_start_queued(cuda_backend *gpu);
void cuda_flush(backend *self);
pl_status cuda_wait(backend *self, pl_error *error);

/* ---- graphs.c ---- */

void cuda_launch_all(cuda_backend *gpu, const launch_list *list);
void cuda_release_graphs(cuda_backend *gpu);

/* ---- weights.c ---- */

pl_status cuda_load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);
pl_status cuda_load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error);
uint64_t cuda_weight_bytes(quant_type type, uint64_t parameters);

/* ---- Operations ---- */

/* Describes a buffer for an operation that will write `rows` rows of it. With `as_inputs`, the operation also writes
 * them as halves, so that a product need not convert them. */
device_rows cuda_output(cuda_backend *gpu, backend_buffer *buffer, uint32_t rows, bool as_inputs);
uint32_t *cuda_halves(cuda_backend *gpu, backend_buffer *buffer, uint32_t rows);
device_norm cuda_norm(const backend_norm *norm);

bool cuda_supports(const backend *self, const backend_op *op);
void cuda_submit(backend *self, const backend_op *op);
void cuda_project(cuda_backend *gpu, const backend_op *op);
void cuda_ffn_up(cuda_backend *gpu, const backend_op *op);
void cuda_store_kv(cuda_backend *gpu, const backend_op *op);
void cuda_attend(cuda_backend *gpu, const backend_op *op);
void cuda_pick(cuda_backend *gpu, const backend_op *op);

static inline void cuda_expect_slots(cuda_backend *gpu) {
    gpu->slot_copy.due_bytes = gpu->slot_count * sizeof(pl_token);
}

static inline uint32_t pages_of_span(const batch_span *span) {
    return (uint32_t)ceil_div(span->position + span->row_count, PAGE_TOKENS);
}
