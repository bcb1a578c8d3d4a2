/* The interface of a backend: the place, CPU or GPU, where a model's weights live and its operations run.
 *
 * Operations run in the order in which they are submitted, but perhaps later: their results can be read only after
 * `wait`. The handles that a backend gives out are opaque, and live as long as it does. Only one thread at a time may
 * use a backend. */
#pragma once

#include "backend/load_progress.h"
#include "backend/op.h"
#include "backend/state_pool.h"
#include "backend/streaming.h"
#include "format/weight_adapter.h"

/* A stretch of time on a device's own clock. */
typedef struct {
    double began_ms, ended_ms;
} device_span;

typedef struct backend backend;

struct backend {
    const char *name;  /* "cpu" or "cuda". Backends differ in their arithmetic and in how they lay out a page */
    const char *model; /* the device's name, for people; NULL on the CPU */
    kv_type default_kv;

    /* Whether the backend can run this operation. It judges by the kind and the scalar arguments, so it may be asked
     * before any weight is loaded, with the batch and every handle NULL. */
    bool (*supports)(const backend *self, const backend_op *op);

    pl_status (*load_matrix)(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);
    pl_status (*load_vector)(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error);
    pl_status (*create_buffer)(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error);
    pl_status (*create_state_pool)(backend *self, const state_pool_shape *shape, backend_state_pool **out,
                                   pl_error *error);

    /* Queues a copy of the operation. If it is not supported or it fails, the next `wait` says so. */
    void (*submit)(backend *self, const backend_op *op);

    /* Queues a copy of one page over another, in order with the operations. */
    void (*copy_page)(backend *self, backend_state_pool *states, uint32_t from, uint32_t to);

    /* Finishes everything that was submitted, and reports the first failure in it. */
    pl_status (*wait)(backend *self, pl_error *error);

    /* After `wait`, gives some rows of a buffer in host memory, `*stride` floats apart, or NULL if they could not be
     * fetched. They stay valid until that buffer is read again or named in another operation. */
    float *(*read)(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, size_t *stride);

    /* Fills some rows of a buffer from host memory. Earlier operations must have been flushed or waited for, and this
     * takes effect after them. `values` may be reused on return. The next `wait` reports a failure. */
    void (*write)(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, const float *values,
                  size_t stride);

    /* Copy a page to or from state_pool_page_bytes of host memory. Call them only after `wait`. The next `wait` reports
     * a failure. */
    void (*read_page)(backend *self, const backend_state_pool *states, uint32_t page, void *out);
    void (*write_page)(backend *self, backend_state_pool *states, uint32_t page, const void *bytes);

    void (*destroy)(backend *self);

    /* ---- Only a backend that picks tokens has these five: see backend_picks ---- */

    /* Starts what was submitted without waiting for it, so that another batch can be queued behind it. */
    void (*flush)(backend *self);

    /* Makes the token slots 0 to count - 1 (pick.h); call it once. `*memory` becomes their address on the device, and
     * `*queue` the stream that orders all work on them. */
    pl_status (*create_slots)(backend *self, uint32_t count, void **memory, void **queue, pl_error *error);

    /* These describe the work that the last `wait` finished. They transfer nothing, and hold until the next `wait`. */
    const pl_token *(*slots)(backend *self);     /* the contents of every slot, if that work named any */
    const pick_result *(*picked)(backend *self); /* the results of its last OP_PICK, one for each logit row */
    device_span (*span)(backend *self);          /* from its first to its last operation whose batch has time_span */

    /* ---- NULL unless the backend has KV_K12V8 ---- */

    /* Has one layer of such a pool keep its keys times these powers of two, [kv_heads, head_dim], which its queries are
     * then divided by. Call it before anything is stored. */
    void (*balance_keys)(backend *self, backend_state_pool *states, uint32_t layer, const float *gains);

    /* ---- NULL unless the backend applies LoRA adapters ---- */

    /* Gives a matrix that shares the weights of `base` and acts as their sum with the adapter's change. Only
     * OP_PROJECT, OP_FFN_UP and the tokens of OP_EMBED may be given it. */
    pl_status (*adapt_matrix)(backend *self, const backend_matrix *base, const weight_adapter *adapter,
                              const backend_matrix **out, pl_error *error);

    /* ---- NULL unless the backend can compute with weights that it has not loaded yet ---- */

    /* As load_matrix for a tensor that has `advise`, but reads nothing. Until the matrix is loaded, operations read
     * what they need from the tensor and give the same bits, and the next `wait` reports a read that failed. So the
     * tensor's files must stay open while any bytes are left. */
    pl_status (*defer_matrix)(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);

    /* Loads some more of the deferred matrices, which takes a few milliseconds. Call it only after `wait`, and while
     * bytes are left. After a failure it may be called again. */
    pl_status (*load_more)(backend *self, pl_error *error);
    load_progress (*progress)(const backend *self);

    /* ---- NULL unless the backend can leave experts in their file ---- */

    /* Sets the `stream` of `experts` and its routed matrices, and reads nothing. The backend keeps up to `kept` of them
     * in memory, and has `buffers` for the reads of all layers. Each tensor must have `advise`, and outlive the
     * backend's last operation. */
    pl_status (*stream_experts)(backend *self, const expert_stacks *stacks, uint32_t kept, uint32_t buffers,
                                backend_experts *experts, pl_error *error);

    /* What those experts have cost since the last call. */
    expert_reads (*take_expert_reads)(backend *self);

    /* ---- Where these are NULL, the backend uses the host's memory and keeps weights at their size in the file ---- */

    uint64_t (*free_memory)(backend *self);
    uint64_t (*weight_bytes)(quant_type type, uint64_t parameters); /* not counting padding */
};

/* Whether the backend samples tokens itself, as a GPU does, so that the host need not fetch logits. */
static inline bool backend_picks(const backend *device) {
    const backend_op op = {.kind = OP_PICK};
    return device->supports(device, &op);
}
