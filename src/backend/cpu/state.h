/* What the CPU backend's files share. */
#pragma once

#include "backend/cpu/cpu.h"

struct backend_matrix {
    packed_matrix packed;
    input_kind input;
    size_t group_bytes;
};

/* Vectors and buffer rows are followed by zeros up to a whole run, so kernels need no tails. */
struct backend_vector {
    float *values;
    uint32_t count;
};

struct backend_buffer {
    float *values;
    uint32_t cols;
    size_t stride;
};

/* A page holds, for each layer and head, the key panels and then the value panels. */
struct backend_kv {
    kv_shape shape;
    uint32_t panels; /* across one head */
    size_t panel_bytes, page_bytes;
    uint8_t *pages;
};

typedef struct {
    uint8_t *data;
    size_t bytes;
} mapping;

typedef struct {
    backend base;
    const kernels *kernels;
    pool *pool;

    mapping *owned; /* everything that handles point into */
    size_t owned_count, owned_capacity;
    uint8_t *arena_next, *arena_end;

    /* Working memory that grows to the largest operation seen. */
    mapping inputs[INPUT_KINDS], per_thread, attention_plan, attention_parts;
    size_t per_thread_stride;
    bool out_of_memory;
} cpu_backend;

/* Zeroed memory, aligned to a cache line, until the backend is destroyed. Requests share huge pages. */
void *cpu_allocate(cpu_backend *cpu, size_t bytes);

/* A mapping of its own, until the backend is destroyed. */
void *cpu_map(cpu_backend *cpu, size_t bytes);

/* Contents are lost when these grow. Failure is remembered for `wait`. */
bool cpu_reserve(cpu_backend *cpu, mapping *space, size_t bytes);
bool cpu_reserve_per_thread(cpu_backend *cpu, size_t bytes);

static inline void *cpu_thread_space(const cpu_backend *cpu, uint32_t thread) {
    return cpu->per_thread.data + thread * cpu->per_thread_stride;
}

static inline float *buffer_row(const backend_buffer *buffer, size_t row) {
    return buffer->values + row * buffer->stride;
}

static inline uint8_t *kv_head_panels(const backend_kv *kv, uint32_t page, uint32_t layer, uint32_t head) {
    return kv->pages + page * kv->page_bytes +
           ((size_t)layer * kv->shape.kv_heads + head) * 2 * kv->panels * kv->panel_bytes;
}

static inline void cpu_normalise(const cpu_backend *cpu, const backend_norm *norm, const float *in, float *out) {
    const float *bias = norm->bias ? norm->bias->values : NULL;
    (norm->kind == NORM_RMS ? cpu->kernels->rms_norm : cpu->kernels->layer_norm)(
        in, norm->weight->values, bias, norm->epsilon, norm->weight->count, out);
}

void cpu_release_memory(cpu_backend *cpu);

pl_status cpu_load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);
pl_status cpu_load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error);

/* OP_PROJECT, OP_PROJECT_ADD and OP_ACTIVATE. */
void cpu_project(cpu_backend *cpu, const backend_op *op);
void cpu_store_kv(cpu_backend *cpu, const backend_op *op);
void cpu_attend(cpu_backend *cpu, const backend_op *op);
