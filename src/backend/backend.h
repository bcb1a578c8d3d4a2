/* Where a model's weights live and its operations run.
 *
 * Operations are submitted in order and may run later; only `wait` makes their results readable. Handles are opaque,
 * belong to the backend and live as long as it does. One thread at a time uses a backend. */
#pragma once

#include "backend/batch.h"
#include "loader/config.h"
#include "loader/tensor.h"

typedef struct backend_matrix backend_matrix;
typedef struct backend_vector backend_vector;
typedef struct backend_buffer backend_buffer; /* rows of floats */
typedef struct backend_kv backend_kv;         /* a pool: pages of keys and values, or recurrent states */

typedef enum { KV_F16, KV_Q8_0 } kv_type;

/* NULL is the default, f16. */
pl_status kv_type_parse(const char *name, kv_type *out, pl_error *error);
const char *kv_type_name(kv_type type);

typedef struct {
    kv_type type;
    uint32_t layers, heads, kv_heads, head_dim, page_count;
    bool windowed; /* its pages are a span's window_pages */
} kv_shape;

static inline const uint32_t *span_pages(const batch_span *span, const kv_shape *shape) {
    return shape->windowed ? span->window_pages : span->pages;
}

/* What one position takes in every layer. */
uint64_t kv_shape_bytes_per_token(const kv_shape *shape);

typedef struct {
    delta_config delta;
    uint32_t layers, count;
} state_shape;

/* The floats that a value head keeps: its convolution's earlier inputs, and its matrix. */
static inline size_t delta_head_values(const delta_config *delta) {
    return (size_t)(3 * (delta->taps - 1) + delta->head_dim) * delta->head_dim;
}

static inline uint64_t state_shape_bytes(const state_shape *shape) {
    return (uint64_t)shape->layers * shape->delta.value_heads * delta_head_values(&shape->delta) * sizeof(float);
}

typedef struct {
    const backend_vector *weight, *bias; /* no weight: no normalising */
    norm_kind kind;
    float epsilon;
} backend_norm;

typedef struct {
    const backend_matrix *matrix;
    const backend_vector *bias;
} backend_linear;

typedef struct {
    const backend_matrix *up, *gate, *down;
} backend_ffn;

typedef struct {
    expert_config shape;
    backend_ffn routed; /* the rows of one expert follow those of another */
    backend_ffn shared; /* for every row, times the sigmoid of its product with shared_router; or all NULL */
    const backend_vector *shared_router;
} backend_experts;

typedef struct {
    const backend_vector *taps; /* for each tap, the oldest first, a weight for each channel */
    const backend_vector *rates;
    backend_norm norm; /* of each head's output */
} backend_delta;

/* Mixes each row with those before it in its span. For t below `taps`, channel c of the row t places back is weighed by
 * base[(side * taps + t) * width + c] + the row's own weights[(side * taps + t) * width / group + c / group]. */
typedef struct {
    const backend_vector *base;
    const backend_buffer *weights;
    uint32_t taps, group, side;
    bool adds; /* to `out` */
} backend_convolution;

typedef enum {
    OP_EMBED,   /* out = linears[0] at each row's token, times `gain` unless 0, plus linears[1], if any, at its position
                 */
    OP_ROTARY,  /* out = the cosines, then the sines, of each row's position times `frequencies`, times `gain` */
    OP_PROJECT, /* outs[i] = linears[i](norm(in)), for each linear that is set */
    OP_PROJECT_ADD, /* out += linears[0](in) */
    OP_ACTIVATE,    /* out = linears[0](norm(in)) through `ffn`, with linears[1] as the gate */
    OP_STORE_KV,    /* normalises and turns each head of q and k by `in`, if any, and writes k and v to the pages.
                       Afterwards q is only for an OP_ATTEND, and k and v for nothing */
    OP_ATTEND,      /* out = attention of the queries `in` over the pages */
    OP_GATHER,      /* out = the batch's logit rows of `in` */
    OP_TAP,         /* out, from column `layer` times the width of `in`, = in */
    OP_PICK,        /* makes the batch's picks from the logits `in`, and leaves those as they were */
    OP_NORM_ADD,    /* out += norm(in) */

    /* With runs_experts. */
    OP_EXPERTS, /* out += `experts`(norm(out)), chosen by the router's scores `in` */

    /* With create_states. */
    OP_GATE,   /* out *= sigmoid(in) */
    OP_RECUR,  /* `outs` are a delta net's gates, queries with keys and values, steps and strengths. Advances the spans'
                  states in `kv` as batch.h says, and puts the outputs in place of the gates */
    OP_REPLAY, /* advances span i's state over kept[i] of the tentative rows of the layer's last OP_RECUR */

    /* With `write`, for draft heads. */
    OP_NORM,     /* out = norm(in), which is another buffer */
    OP_CONVOLVE, /* out = `convolution` of `in`, which is another buffer */
} backend_op_kind;

enum { OP_MAX_LINEARS = 4 };

typedef struct {
    backend_op_kind kind;
    const batch *batch; /* no other until `flush` or `wait`, and valid until then with all it points to */
    uint32_t rows;
    const backend_buffer *in;
    backend_buffer *outs[OP_MAX_LINEARS]; /* q, k and v for OP_STORE_KV */
    backend_norm norm, key_norm;
    backend_linear linears[OP_MAX_LINEARS];
    ffn_kind ffn;
    const backend_vector *frequencies;
    float gain;
    backend_kv *kv;
    uint32_t layer, window; /* the layer counts only those in `kv` */
    const backend_experts *experts;
    const backend_delta *delta;
    const uint32_t *kept;
    bool sees_ahead; /* with `write`: in OP_ATTEND a row also sees the later rows of its span */
    backend_convolution convolution;
} backend_op;

/* On a device's own clock. */
typedef struct {
    double began_ms, ended_ms;
} device_span;

typedef struct backend backend;

struct backend {
    pl_status (*load_matrix)(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error);
    pl_status (*load_vector)(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error);
    pl_status (*create_buffer)(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error);
    pl_status (*create_kv)(backend *self, const kv_shape *shape, backend_kv **out, pl_error *error);

    void (*submit)(backend *self, const backend_op *op);
    void (*copy_page)(backend *self, backend_kv *kv, uint32_t from, uint32_t to);

    /* Finishes what was submitted, and reports the first failure in it. */
    pl_status (*wait)(backend *self, pl_error *error);

    /* Some rows of a buffer in host memory, after `wait`, and until that buffer is next read or named as an output.
     * NULL if they could not be fetched. */
    float *(*read)(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, size_t *stride);

    /* A page's state as bytes in host memory, kv_shape_bytes_per_token for each position. Call these after `wait`; the
     * next one reports their failure. */
    void (*read_page)(backend *self, const backend_kv *kv, uint32_t page, void *out);
    void (*write_page)(backend *self, backend_kv *kv, uint32_t page, const void *bytes);

    void (*destroy)(backend *self);

    const char *name;  /* "cpu" or "cuda": backends differ in their arithmetic and in the bytes of a page */
    const char *model; /* of the device, for people; NULL on the CPU */

    bool runs_experts;
    /* NULL without recurrent layers. The pool's pages are states of state_shape_bytes, the same on any host. */
    pl_status (*create_states)(backend *self, const state_shape *shape, backend_kv **out, pl_error *error);

    /* NULL without draft heads. Fills some rows of a buffer, behind the work so far, all of which has been flushed or
     * awaited. `values` is free on return; the next `wait` reports a failure. */
    void (*write)(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, const float *values,
                  size_t stride);

    /* The rest is for a device with memory of its own, and NULL on the CPU. Such a backend picks: it has OP_PICK. */

    /* Starts what was submitted and does not wait, so that another batch may follow. */
    void (*flush)(backend *self);

    /* Makes slots 0 to count - 1, once. `memory` is their place on the device, and `queue` the stream that orders all
     * work on them. */
    pl_status (*create_slots)(backend *self, uint32_t count, void **memory, void **queue, pl_error *error);

    /* These three tell of the work that the last `wait` finished, cost no further transfer, and hold until the next. */
    const pl_token *(*slots)(backend *self);     /* every slot, if that work named any */
    const pick_result *(*picked)(backend *self); /* by logit row, of its last OP_PICK */
    device_span (*span)(backend *self);          /* from its first to its last operation whose batch has time_span */

    uint64_t (*free_memory)(backend *self);
    uint64_t (*weight_bytes)(quant_type type, uint64_t parameters); /* as it holds them, but for padding */
};
