#include "support/deferred_backend.h"

#include "base/mem.h"
#include "support/test.h"

enum { MAX_QUEUED = 256 };

typedef struct {
    backend_op op;
    bool is_copy;
    uint32_t from, to;
} command;

typedef struct {
    backend base;
    backend *inner;
    command queue[MAX_QUEUED];
    size_t queued;
} deferred;

static backend *inner_of(backend *self) {
    return ((deferred *)self)->inner;
}

/* Its own inverse. The result is in no address space. */
static backend_buffer *disguise(const backend_buffer *buffer) {
    if (!buffer) return NULL;
    return (backend_buffer *)((uintptr_t)buffer ^ (uintptr_t)0xF5 << 48); // NOLINT(performance-no-int-to-ptr)
}

static pl_status load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error) {
    return inner_of(self)->load_matrix(inner_of(self), tensor, out, error);
}

static pl_status load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error) {
    return inner_of(self)->load_vector(inner_of(self), tensor, out, error);
}

static pl_status create_kv(backend *self, const kv_shape *shape, backend_kv **out, pl_error *error) {
    return inner_of(self)->create_kv(inner_of(self), shape, out, error);
}

static pl_status create_buffer(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error) {
    TRY(inner_of(self)->create_buffer(inner_of(self), rows, cols, out, error));
    *out = disguise(*out);
    return PL_OK;
}

static void enqueue(backend *self, command next) {
    deferred *d = (deferred *)self;
    assert_true(d->queued < MAX_QUEUED);
    d->queue[d->queued++] = next;
}

static void submit(backend *self, const backend_op *op) {
    command next = {.op = *op};
    next.op.in = disguise(op->in);
    for (size_t i = 0; i < OP_MAX_LINEARS; i++) next.op.outs[i] = disguise(op->outs[i]);
    enqueue(self, next);
}

static void copy_page(backend *self, backend_kv *kv, uint32_t from, uint32_t to) {
    enqueue(self, (command){.op.kv = kv, .is_copy = true, .from = from, .to = to});
}

static pl_status run_queue(backend *self, pl_error *error) {
    deferred *d = (deferred *)self;
    for (const command *c = d->queue; c < d->queue + d->queued; c++) {
        if (c->is_copy)
            d->inner->copy_page(d->inner, c->op.kv, c->from, c->to);
        else
            d->inner->submit(d->inner, &c->op);
    }
    d->queued = 0;
    return d->inner->wait(d->inner, error);
}

static float *read_rows(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, size_t *stride) {
    assert_int_equal(((deferred *)self)->queued, 0);
    return inner_of(self)->read(inner_of(self), disguise(buffer), first_row, rows, stride);
}

static void read_page(backend *self, const backend_kv *kv, uint32_t page, void *out) {
    assert_int_equal(((deferred *)self)->queued, 0);
    inner_of(self)->read_page(inner_of(self), kv, page, out);
}

static void write_page(backend *self, backend_kv *kv, uint32_t page, const void *bytes) {
    assert_int_equal(((deferred *)self)->queued, 0);
    inner_of(self)->write_page(inner_of(self), kv, page, bytes);
}

static void destroy(backend *self) {
    inner_of(self)->destroy(inner_of(self));
    mem_free(self);
}

backend *deferred_backend_wrap(backend *inner) {
    deferred *d = mem_zalloc(1, sizeof *d);
    if (!d) return inner;
    d->base = (backend){load_matrix, load_vector, create_buffer, create_kv,  submit,  copy_page,
                        run_queue,   read_rows,   read_page,     write_page, destroy, .name = inner->name};
    d->inner = inner;
    return &d->base;
}
