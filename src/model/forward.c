/* The forward pass, written once for every architecture and backend. */
#include "base/clock.h"
#include "model/transformer.h"

/* Those from PICK on are a device's, and the last two are totals. */
typedef enum {
    EMBED,
    QKV,
    ROPE_STORE,
    ATTENTION,
    ATTENTION_OUT,
    FFN_UP,
    FFN_DOWN,
    OUTPUT_HEAD,
    PICK,
    GPU_BUSY,
    GPU_IDLE,
    STAGES
} stage;

static const char *const stage_names[STAGES] = {"embed",         "qkv",      "rope_store", "attention",
                                                "attention_out", "ffn_up",   "ffn_down",   "output_head",
                                                "pick",          "gpu_busy", "gpu_idle"};

typedef struct {
    const transformer *model;
    const batch *batch;
    batch_result *result;
    uint32_t rows;    /* of the operations that follow */
    device_span span; /* of the operations timed so far */
    bool has_span;
    pl_status status;
    pl_error *error;
} pass;

static void await(pass *p) {
    pl_status status = p->model->device->wait(p->model->device, p->error);
    if (status != PL_OK) p->status = status;
}

/* After a wait. Returns the length of what that finished. */
static double extend_span(pass *p) {
    device_span last = p->model->device->span(p->model->device);
    p->span = (device_span){p->has_span ? p->span.began_ms : last.began_ms, last.ended_ms};
    p->has_span = true;
    return last.ended_ms - last.began_ms;
}

static bool has_device_clock(const pass *p) {
    return p->status == PL_OK && p->batch->time_span && p->model->device->span;
}

static void run(pass *p, stage name, backend_op op) {
    if (p->status != PL_OK) return;
    op.batch = p->batch;
    op.rows = p->rows;
    int64_t start = p->batch->time_ops ? clock_now_ns() : 0;
    p->model->device->submit(p->model->device, &op);
    if (!p->batch->time_ops) return;
    await(p);
    p->result->ops[name].ms += has_device_clock(p) ? extend_span(p) : (double)(clock_now_ns() - start) / 1e6;
}

static void store_keys_and_values(pass *p, uint32_t index) {
    const transformer *m = p->model;
    const transformer_layer *l = &m->layers[index];
    run(p, QKV,
        (backend_op){OP_PROJECT, .in = m->x, .norm = l->attention_norm, .linears = {l->q, l->k, l->v},
                     .outs = {m->q, m->k, m->v}});
    run(p, ROPE_STORE,
        (backend_op){OP_STORE_KV, .in = m->turns, .outs = {m->q, m->k, m->v}, .norm = l->q_norm, .key_norm = l->k_norm,
                     .kv = m->kv, .layer = index});
}

static void attend(pass *p, uint32_t index) {
    const transformer *m = p->model;
    run(p, ATTENTION,
        (backend_op){OP_ATTEND, .in = m->q, .outs = {m->mixed}, .kv = m->kv, .layer = index,
                     .window = m->config.window[index]});
}

/* x += out(mixed); x += down(activation(up(norm(x)))) */
static void update_residual(pass *p, uint32_t index, const backend_buffer *mixed, backend_buffer *x) {
    const transformer *m = p->model;
    const transformer_layer *l = &m->layers[index];
    run(p, ATTENTION_OUT, (backend_op){OP_PROJECT_ADD, .in = mixed, .linears = {l->attention_out}, .outs = {x}});
    run(p, FFN_UP,
        (backend_op){OP_ACTIVATE, .in = x, .norm = l->ffn_norm, .linears = {l->up, l->gate}, .ffn = m->config.ffn,
                     .outs = {m->hidden}});
    run(p, FFN_DOWN, (backend_op){OP_PROJECT_ADD, .in = m->hidden, .linears = {l->down}, .outs = {x}});
}

static bool is_tapped(const batch *rows, uint32_t layer) {
    for (uint32_t i = 0; i < rows->tap_count; i++)
        if (rows->tap_layers[i] == layer) return true;
    return false;
}

static void finish_layer(pass *p, uint32_t index) {
    const transformer *m = p->model;
    attend(p, index);
    update_residual(p, index, m->mixed, m->x);
    for (uint32_t i = 0; i < p->batch->tap_count; i++)
        if (p->batch->tap_layers[i] == index)
            run(p, FFN_DOWN, (backend_op){OP_TAP, .in = m->x, .outs = {m->context}, .layer = i});
}

/* After the last layer's attention, only the rows that need logits matter, unless a tap has finished them all. */
static void compute_logits(pass *p) {
    const transformer *m = p->model;
    uint32_t last = m->config.layers - 1;
    bool finished = is_tapped(p->batch, last);
    if (!finished) attend(p, last);
    p->rows = p->batch->logit_row_count;
    run(p, ATTENTION_OUT, (backend_op){OP_GATHER, .in = m->x, .outs = {m->kept_x}});
    if (!finished) {
        run(p, ATTENTION_OUT, (backend_op){OP_GATHER, .in = m->mixed, .outs = {m->kept_mixed}});
        update_residual(p, last, m->kept_mixed, m->kept_x);
    }
    run(p, OUTPUT_HEAD,
        (backend_op){OP_PROJECT, .in = m->kept_x, .norm = m->output_norm, .linears = {m->output}, .outs = {m->logits}});
    if (p->batch->picks) run(p, PICK, (backend_op){OP_PICK, .in = m->logits});
}

static void submit_pass(pass *p) {
    const transformer *m = p->model;
    /* A device's lookup is one more queued operation, inside the pass's span. */
    if (m->device->span) p->result->embedded_at_us = clock_now_us();
    run(p, EMBED, (backend_op){OP_EMBED, .linears = {m->token_embedding, m->position_embedding}, .outs = {m->x}});
    if (!m->device->span) p->result->embedded_at_us = clock_now_us();
    if (m->turns)
        run(p, ROPE_STORE,
            (backend_op){OP_ROTARY, .frequencies = m->rope_frequencies, .gain = m->config.rope_gain,
                         .outs = {m->turns}});
    for (uint32_t layer = 0; layer < m->config.layers; layer++) {
        store_keys_and_values(p, layer);
        if (layer + 1 < m->config.layers || is_tapped(p->batch, layer)) finish_layer(p, layer);
    }
    if (p->batch->logit_row_count) compute_logits(p);
}

static void report_times(pass *p) {
    batch_result *result = p->result;
    if (has_device_clock(p)) {
        if (!p->has_span) extend_span(p);
        result->span_ms = p->span.ended_ms - p->span.began_ms;
    }
    if (!p->batch->time_ops) return;
    result->op_count = p->has_span ? STAGES : PICK;
    for (uint32_t i = 0; i < result->op_count; i++) result->ops[i].name = stage_names[i];
    for (uint32_t i = 0; i < GPU_BUSY; i++) result->ops[GPU_BUSY].ms += result->ops[i].ms;
    result->ops[GPU_IDLE].ms = result->span_ms - result->ops[GPU_BUSY].ms;
}

static pl_status read_rows(const transformer *m, backend_buffer *buffer, uint32_t first, uint32_t count, float **rows,
                           size_t *stride, pl_error *error) {
    *rows = m->device->read(m->device, buffer, first, count, stride);
    return *rows ? PL_OK : error_set(error, PL_ERR_IO, "cannot read a pass's results back from the device");
}

pl_status transformer_forward(runner *self, const batch *rows, batch_result *result, pl_error *error) {
    const transformer *m = (const transformer *)self;
    pass p = {m, rows, result, rows->row_count, .error = error};
    *result = (batch_result){0};
    submit_pass(&p);
    if (!rows->time_ops) await(&p);
    TRY(p.status);
    report_times(&p);
    if (m->device->slots) result->slots = m->device->slots(m->device);
    if (rows->logit_row_count && rows->picks) result->picks = m->device->picked(m->device);
    if (rows->logit_row_count && !rows->picks)
        TRY(read_rows(m, m->logits, 0, rows->logit_row_count, &result->logits, &result->logit_stride, error));
    float *context = NULL;
    if (rows->tap_count) TRY(read_rows(m, m->context, 0, rows->row_count, &context, &result->context_stride, error));
    result->context = context;
    return PL_OK;
}

void transformer_start(runner *self, const batch *rows) {
    const transformer *m = (const transformer *)self;
    submit_pass(&(pass){m, rows, &(batch_result){0}, .rows = rows->row_count});
    m->device->flush(m->device);
}

pl_status transformer_wait(runner *self, pl_error *error) {
    backend *device = ((const transformer *)self)->device;
    return device->wait(device, error);
}

pl_status transformer_read_logits(runner *self, uint32_t row, float **logits, pl_error *error) {
    const transformer *m = (const transformer *)self;
    return read_rows(m, m->logits, row, 1, logits, &(size_t){0}, error);
}
