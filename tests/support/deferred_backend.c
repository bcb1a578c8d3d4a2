#include "support/deferred_backend.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "kernels/kernels.h"
#include "options/request.h"
#include "sample/sampler.h"
#include "support/test.h"

enum { MAX_QUEUED = 256, MAX_BUFFERS = 64, MAX_ROWS = 1024 };

typedef struct {
    backend_op op;
    backend_state_pool *copied_in; /* if set, this is a copy of a page and not an operation */
    uint32_t from, to;
} command;

typedef struct {
    backend_buffer *handle; /* the inner backend's */
    uint32_t cols;
    float *fetched;
    sampler *sampler; /* once it has been picked from */
} known_buffer;

/* What some work leaves for the host. */
typedef struct {
    bool names_slots, verifies_slots, has_picks, has_span;
    device_span span;
    int64_t cost_ns;
} outcome;

typedef struct {
    backend base;
    backend *inner;
    command queue[MAX_QUEUED];
    size_t queued;

    /* For picking. */
    device_probe *probe;
    pool *threads;
    known_buffer buffers[MAX_BUFFERS];
    size_t buffer_count;
    pl_token *slots, *slots_seen;
    uint32_t slot_count, verifying_waits;
    pick_result picks[MAX_ROWS], picks_seen[MAX_ROWS];
    outcome under_way, finished;
    bool has_flushed;
} deferred;

static backend *inner_of(backend *self) {
    return ((deferred *)self)->inner;
}

/* Its own inverse. The result is in no address space. */
static void *disguise(const void *pointer) {
    if (!pointer) return NULL;
    return (void *)((uintptr_t)pointer ^ (uintptr_t)0xF5 << 48); // NOLINT(performance-no-int-to-ptr)
}

static pl_status load_matrix(backend *self, const weight_tensor *tensor, const backend_matrix **out, pl_error *error) {
    return inner_of(self)->load_matrix(inner_of(self), tensor, out, error);
}

static pl_status load_vector(backend *self, const weight_tensor *tensor, const backend_vector **out, pl_error *error) {
    return inner_of(self)->load_vector(inner_of(self), tensor, out, error);
}

static pl_status create_state_pool(backend *self, const state_pool_shape *shape, backend_state_pool **out,
                                   pl_error *error) {
    return inner_of(self)->create_state_pool(inner_of(self), shape, out, error);
}

static void balance_keys(backend *self, backend_state_pool *states, uint32_t layer, const float *gains) {
    inner_of(self)->balance_keys(inner_of(self), states, layer, gains);
}

static bool supports(const backend *self, const backend_op *op) {
    const backend *inner = ((const deferred *)self)->inner;
    return inner->supports(inner, op);
}

static pl_status create_buffer(backend *self, uint32_t rows, uint32_t cols, backend_buffer **out, pl_error *error) {
    TRY(inner_of(self)->create_buffer(inner_of(self), rows, cols, out, error));
    deferred *d = (deferred *)self;
    assert_true(d->buffer_count < MAX_BUFFERS);
    d->buffers[d->buffer_count++] = (known_buffer){*out, .cols = cols};
    *out = disguise(*out);
    return PL_OK;
}

static known_buffer *find_buffer(deferred *d, const backend_buffer *handle) {
    known_buffer *buffer = d->buffers;
    while (buffer->handle != handle) buffer++;
    return buffer;
}

static void drop_fetched(known_buffer *buffer) {
    mem_free(buffer->fetched);
    buffer->fetched = NULL;
}

static void enqueue(backend *self, command next) {
    deferred *d = (deferred *)self;
    assert_true(d->queued < MAX_QUEUED);
    d->queue[d->queued++] = next;
}

/* Finds the buffers among an operation's arguments by their disguised values, so that it need not know the kinds. */
static void reveal_buffers(deferred *d, backend_op *op) {
    for (char *at = (char *)&op->embed; at < (char *)(op + 1); at += sizeof(void *)) {
        void *word;
        memcpy(&word, at, sizeof word);
        for (known_buffer *buffer = d->buffers; buffer < d->buffers + d->buffer_count; buffer++) {
            if (word != disguise(buffer->handle)) continue;
            memcpy(at, &buffer->handle, sizeof word);
            drop_fetched(buffer);
        }
    }
}

static void submit(backend *self, const backend_op *op) {
    assert_true(self->supports(self, op));
    command next = {.op = *op};
    reveal_buffers((deferred *)self, &next.op);
    enqueue(self, next);
}

static void copy_page(backend *self, backend_state_pool *kv, uint32_t from, uint32_t to) {
    enqueue(self, (command){.copied_in = kv, .from = from, .to = to});
}

static pl_status run_queue(backend *self, pl_error *error) {
    deferred *d = (deferred *)self;
    for (const command *c = d->queue; c < d->queue + d->queued; c++) {
        if (c->copied_in)
            d->inner->copy_page(d->inner, c->copied_in, c->from, c->to);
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

static void write_rows(backend *self, backend_buffer *buffer, uint32_t first_row, uint32_t rows, const float *values,
                       size_t stride) {
    deferred *d = (deferred *)self;
    for (size_t i = 0; i < d->queued; i++) assert_true(d->queue[i].copied_in);
    d->inner->write(d->inner, disguise(buffer), first_row, rows, values, stride);
}

static void note_page_move(deferred *d) {
    assert_true(!d->queued && !d->has_flushed);
    if (d->probe) d->probe->pages_moved++;
}

static void read_page(backend *self, const backend_state_pool *kv, uint32_t page, void *out) {
    note_page_move((deferred *)self);
    inner_of(self)->read_page(inner_of(self), kv, page, out);
}

static void write_page(backend *self, backend_state_pool *kv, uint32_t page, const void *bytes) {
    note_page_move((deferred *)self);
    inner_of(self)->write_page(inner_of(self), kv, page, bytes);
}

static void destroy(backend *self) {
    deferred *d = (deferred *)self;
    for (size_t i = 0; i < d->buffer_count; i++) drop_fetched(&d->buffers[i]);
    for (size_t i = 0; i < d->buffer_count; i++) sampler_destroy(d->buffers[i].sampler);
    pool_destroy(d->threads);
    mem_free(d->slots);
    mem_free(d->slots_seen);
    inner_of(self)->destroy(inner_of(self));
    mem_free(self);
}

backend *deferred_backend_wrap(backend *inner) {
    deferred *d = mem_zalloc(1, sizeof *d);
    if (!d) return inner;
    d->base = (backend){
        .name = inner->name,
        .default_kv = inner->default_kv,
        .supports = supports,
        .balance_keys = balance_keys,
        .load_matrix = load_matrix,
        .load_vector = load_vector,
        .create_buffer = create_buffer,
        .create_state_pool = create_state_pool,
        .submit = submit,
        .copy_page = copy_page,
        .wait = run_queue,
        .read = read_rows,
        .write = write_rows,
        .read_page = read_page,
        .write_page = write_page,
        .destroy = destroy,
    };
    d->inner = inner;
    return &d->base;
}

/* ---- Picking ---- */

pl_token *deferred_backend_reveal(void *memory) {
    return disguise(memory);
}

static pl_token *slot_at(deferred *d, uint32_t slot) {
    assert_true(slot < d->slot_count);
    d->under_way.names_slots = true;
    return &d->slots[slot];
}

static pl_token resolve(deferred *d, pl_token token) {
    return token < 0 ? *slot_at(d, slot_of_token(token)) : token;
}

/* An id past the vocabulary only counts, so it becomes that of a spare logit, which can never win. */
static void make_pick(deferred *d, const known_buffer *in, const float *row, const pick *p, pick_result *out) {
    uint32_t count = p->history.count + p->tail_count;
    pl_token *tokens = mem_alloc(count, sizeof *tokens);
    float *logits = mem_alloc(in->cols + 1, sizeof *logits);
    assert_true(tokens && logits && p->tail_count <= PICK_MAX_TAIL);
    memcpy(logits, row, in->cols * sizeof *logits);
    logits[in->cols] = -INFINITY;
    for (uint32_t i = 0; i < count; i++) {
        bool in_tail = i >= p->history.count;
        tokens[i] = in_tail ? resolve(d, p->tail[i - p->history.count]) : p->history.tokens[i];
        assert_true(in_tail || (uint32_t)tokens[i] < in->cols);
        tokens[i] = (pl_token)MIN((uint32_t)tokens[i], in->cols);
    }
    sample_history history = {tokens, p->history.prompt_count, count};
    sample_params params = *p->params;
    /* Like a real device, it passes over the options that the table does not mark as its own. */
    const sample_params off = sample_params_off();
#define SAMPLER_OPTION(type, name, ...)                                                                                \
    if (!REQUEST_OPTION(name)->on_device) params.name = off.name;
#include "options/request.def"
    params.dry = NULL;
    pl_status status = sampler_choose(in->sampler, logits, &params, &history, &out->token, NULL);
    if (status == PL_OK) status = sampler_score(in->sampler, logits, out->token, &out->logprob, NULL, 0, NULL);
    out->max = status == PL_OK ? 0 : status == PL_ERR_INVALID ? -INFINITY : NAN;
    if (p->wants_candidates) sampler_top(in->sampler, logits, PL_DRAFT_CANDIDATES, out->ids, out->logits);
    if (d->probe->picks_wrongly) out->token = !out->token;
    mem_free(tokens);
    mem_free(logits);
}

static void run_picks(deferred *d, const backend_op *op) {
    known_buffer *in = find_buffer(d, op->pick.logits);
    if (!in->sampler)
        assert_int_equal(sampler_create(&kernels_available(0)->vocab, d->threads, in->cols + 1, &in->sampler, NULL),
                         PL_OK);
    size_t stride;
    float *logits = d->inner->read(d->inner, in->handle, 0, op->rows, &stride);
    for (uint32_t i = 0; i < op->rows; i++, logits += stride) {
        const pick *p = &op->batch->picks[i];
        for (uint32_t col = 0; col < in->cols; col++) logits[col] *= 1 + d->probe->logit_error;
        memset(&d->picks[i], 0x55, sizeof *d->picks);
        if (p->params) make_pick(d, in, logits, p, &d->picks[i]);
        if (p->slot != PICK_NO_SLOT)
            *slot_at(d, (uint32_t)p->slot) = p->params && isfinite(d->picks[i].max) ? d->picks[i].token : 0;
    }
    d->under_way.has_picks = true;
}

static void run_embed(deferred *d, backend_op op, bool flushing) {
    pl_token tokens[MAX_ROWS];
    batch resolved = *op.batch;
    assert_true(resolved.row_count <= MAX_ROWS);
    for (uint32_t i = 0; i < resolved.row_count; i++) {
        tokens[i] = resolve(d, resolved.tokens[i]);
        if (resolved.tokens[i] < 0 && (uint32_t)tokens[i] >= d->probe->vocab_size) tokens[i] = 0;
        d->under_way.verifies_slots |= resolved.tokens[i] < 0 && !flushing;
    }
    resolved.tokens = tokens;
    op.batch = &resolved;
    d->inner->submit(d->inner, &op);
    d->probe->timed_passes += resolved.time_span;
    d->probe->flushed_rows += flushing ? resolved.row_count : 0;
    d->under_way.cost_ns += flushing ? d->probe->flushed_pass_ns : d->probe->awaited_pass_ns;
}

static double now_ms(void) {
    return (double)clock_now_ns() / 1e6;
}

/* The inner backend is the CPU's, which runs an operation as it is submitted. */
static void run_on_device(deferred *d, bool flushing) {
    const batch *only = NULL;
    for (const command *c = d->queue; c < d->queue + d->queued; c++) {
        double began_ms = now_ms();
        if (c->copied_in) {
            d->inner->copy_page(d->inner, c->copied_in, c->from, c->to);
            continue;
        }
        assert_true(!only || only == c->op.batch);
        only = c->op.batch;
        if (c->op.kind == OP_PICK)
            run_picks(d, &c->op);
        else if (c->op.kind == OP_EMBED)
            run_embed(d, c->op, flushing);
        else
            d->inner->submit(d->inner, &c->op);
        if (!only->time_span) continue;
        d->under_way.span = (device_span){d->under_way.has_span ? d->under_way.span.began_ms : began_ms, now_ms()};
        d->under_way.has_span = true;
    }
    d->queued = 0;
    d->has_flushed = flushing;
}

static void flush(backend *self) {
    run_on_device((deferred *)self, true);
    ((deferred *)self)->probe->flushes++;
}

static pl_status wait_for_device(backend *self, pl_error *error) {
    deferred *d = (deferred *)self;
    device_probe *probe = d->probe;
    run_on_device(d, false);
    d->finished = d->under_way;
    d->under_way = (outcome){0};
    if (d->slot_count) memcpy(d->slots_seen, d->slots, d->slot_count * sizeof *d->slots);
    memcpy(d->picks_seen, d->picks, sizeof d->picks);
    probe->waits++;
    if (probe->clock_ns) *probe->clock_ns += d->finished.cost_ns;
    if (!probe->fail_every || !d->finished.verifies_slots || ++d->verifying_waits % probe->fail_every)
        return d->inner->wait(d->inner, error);
    probe->failures++;
    return error_set(error, PL_ERR_MEMORY, "the mock device failed to order");
}

static float *fetch_rows(backend *self, backend_buffer *handle, uint32_t first_row, uint32_t rows, size_t *stride) {
    deferred *d = (deferred *)self;
    assert_false(d->has_flushed);
    known_buffer *buffer = find_buffer(d, disguise(handle));
    const float *values = read_rows(self, handle, first_row, rows, stride);
    mem_free(buffer->fetched);
    buffer->fetched = mem_alloc(rows * *stride, sizeof *values);
    d->probe->rows_read += rows;
    return buffer->fetched ? memcpy(buffer->fetched, values, rows * *stride * sizeof *values) : NULL;
}

static pl_status create_slots(backend *self, uint32_t count, void **memory, void **queue, pl_error *error) {
    deferred *d = (deferred *)self;
    assert_null(d->slots);
    d->slots = mem_zalloc(count, sizeof *d->slots);
    d->slots_seen = mem_zalloc(count, sizeof *d->slots);
    if (!d->slots || !d->slots_seen) return error_no_memory(error);
    d->slot_count = count;
    *memory = disguise(d->slots);
    *queue = d->probe;
    return PL_OK;
}

static const pl_token *slots(backend *self) {
    deferred *d = (deferred *)self;
    return d->finished.names_slots ? d->slots_seen : NULL;
}

static const pick_result *picked(backend *self) {
    assert_true(((deferred *)self)->finished.has_picks);
    return ((deferred *)self)->picks_seen;
}

static device_span span(backend *self) {
    assert_true(((deferred *)self)->finished.has_span);
    return ((deferred *)self)->finished.span;
}

static uint64_t free_memory(backend *self) {
    return ((deferred *)self)->probe->free_bytes;
}

/* Like the CUDA backend, it picks, and has only the basic forms of the operations of a dense transformer. */
static bool supports_as_a_gpu(const backend *self, const backend_op *op) {
    static const bool has[OP_KINDS] = {
        [OP_EMBED] = true,  [OP_ROTARY_TABLE] = true, [OP_PROJECT] = true, [OP_FFN_UP] = true,
        [OP_NORM] = true,   [OP_STORE_KV] = true,     [OP_ATTEND] = true,  [OP_CONVOLVE] = true,
        [OP_GATHER] = true, [OP_COPY_COLUMNS] = true,
    };
    return op->kind == OP_PICK || (has[op->kind] && !backend_op_extension(op) && supports(self, op));
}

backend *deferred_backend_wrap_picking(backend *inner, device_probe *probe) {
    backend *self = deferred_backend_wrap(inner);
    assert_ptr_not_equal(self, inner);
    assert_int_equal(pool_create(1, &((deferred *)self)->threads, NULL), PL_OK);
    ((deferred *)self)->probe = probe;
    self->name = "mock";
    self->supports = supports_as_a_gpu;
    self->model = "Mock GPU";
    self->wait = wait_for_device;
    self->read = fetch_rows;
    self->flush = flush;
    self->create_slots = create_slots;
    self->slots = slots;
    self->picked = picked;
    self->span = span;
    self->free_memory = free_memory;
    return self;
}
