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
    EXPERTS,
    RECURRENCE,
    PICK,
    GPU_BUSY,
    GPU_IDLE,
    STAGES
} stage;

static const char *const stage_names[STAGES] = {"embed",  "qkv",      "rope_store",  "attention", "attention_out",
                                                "ffn_up", "ffn_down", "output_head", "experts",   "recurrence",
                                                "pick",   "gpu_busy", "gpu_idle"};

typedef struct {
    const transformer *model;
    const batch *batch;
    batch_result *result;
    double ms[STAGES];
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
    return p->status == PL_OK && p->batch->time_span && runner_picks(&p->model->base);
}

static void run(pass *p, stage name, backend_op op) {
    if (p->status != PL_OK) return;
    op.batch = p->batch;
    op.rows = p->rows;
    int64_t start = p->batch->time_ops ? clock_now_ns() : 0;
    p->model->device->submit(p->model->device, &op);
    if (!p->batch->time_ops) return;
    await(p);
    p->ms[name] += has_device_clock(p) ? extend_span(p) : (double)(clock_now_ns() - start) / 1e6;
}

static void store_keys_and_values(pass *p, uint32_t index) {
    const transformer *m = p->model;
    const transformer_layer *l = &m->layers[index];
    run(p, QKV,
        (backend_op){OP_PROJECT, .project = {m->x, .norm = l->attention_norm, .count = m->attention_gates ? 4 : 3,
                                             .linears = {l->q, l->k, l->v, l->attention_gate},
                                             .outs = {m->q, m->k, m->v, m->attention_gates}}});
    const backend_buffer *table =
        m->window_rotary_table && m->config.window[index] ? m->window_rotary_table : m->rotary_table;
    run(p, ROPE_STORE,
        (backend_op){OP_STORE_KV,
                     .store_kv = {m->q, m->k, m->v, l->q_norm, l->k_norm, table, l->pool, l->index_in_pool}});
}

static void attend(pass *p, uint32_t index) {
    const transformer *m = p->model;
    const transformer_layer *l = &m->layers[index];
    run(p, ATTENTION,
        (backend_op){OP_ATTEND, .attend = {m->q, l->pool, l->index_in_pool, attention_default_scale(m->config.head_dim),
                                           m->config.window[index], .out = m->mixed}});
    if (m->attention_gates)
        run(p, ATTENTION, (backend_op){OP_SIGMOID_GATE, .sigmoid_gate = {m->attention_gates, m->mixed}});
}

/* Leaves its outputs in delta_gates. */
static void recur(pass *p, uint32_t index) {
    const transformer *m = p->model;
    const transformer_layer *l = &m->layers[index];
    backend_op op = {OP_PROJECT,
                     .project = {m->x, .norm = l->attention_norm, .count = 4,
                                 .linears = {l->delta_gate, l->delta_qkv, l->delta_step, l->delta_strength},
                                 .outs = {m->delta_gates, m->delta_qkv, m->delta_steps, m->delta_strengths}}};
    run(p, QKV, op);
    run(p, RECURRENCE,
        (backend_op){OP_DELTA_NET, .delta_net = {m->delta_qkv, m->delta_steps, m->delta_strengths, m->delta_gates,
                                                 l->delta, l->pool, l->index_in_pool}});
}

/* x += norm(linear(in)), where the norm may be absent. */
static void add_branch(pass *p, stage name, const backend_buffer *in, backend_linear linear, backend_norm norm,
                       backend_buffer *x) {
    if (!norm.weight) {
        run(p, name,
            (backend_op){OP_PROJECT, .project = {in, .count = 1, .linears = {linear}, .outs = {x}, .adds = true}});
        return;
    }
    run(p, name,
        (backend_op){OP_PROJECT, .project = {in, .count = 1, .linears = {linear}, .outs = {p->model->branch}}});
    run(p, name, (backend_op){OP_NORM, .norm = {p->model->branch, norm, x, .adds = true}});
}

/* x += down(activation(up(norm(x)))), in one network or in several experts. */
static void feed_forward(pass *p, const transformer_layer *l, backend_buffer *x) {
    const transformer *m = p->model;
    if (l->router.matrix) {
        run(p, EXPERTS,
            (backend_op){OP_PROJECT,
                         .project = {x, .norm = l->ffn_norm, .count = 1, .linears = {l->router}, .outs = {m->scores}}});
        run(p, EXPERTS, (backend_op){OP_EXPERTS, .experts = {x, m->scores, l->ffn_norm, l->experts}});
        return;
    }
    run(p, FFN_UP, (backend_op){OP_FFN_UP, .ffn_up = {x, l->ffn_norm, m->config.ffn, l->up, l->gate, m->hidden}});
    add_branch(p, FFN_DOWN, m->hidden, l->down, l->down_norm, x);
}

static void update_residual(pass *p, uint32_t index, const backend_buffer *mixed, backend_buffer *x) {
    const transformer_layer *l = &p->model->layers[index];
    add_branch(p, ATTENTION_OUT, mixed, p->model->config.recurrent[index] ? l->delta_out : l->attention_out,
               l->attention_out_norm, x);
    feed_forward(p, l, x);
}

static bool is_tapped(const batch *rows, uint32_t layer) {
    for (uint32_t i = 0; i < rows->tap_count; i++)
        if (rows->tap_layers[i] == layer) return true;
    return false;
}

/* After the last layer's attention, only the rows that need logits matter, unless a tap wants them all. */
static bool finishes_every_row(const pass *p, uint32_t index) {
    const model_config *config = &p->model->config;
    return index + 1 < config->layers || config->recurrent[index] || is_tapped(p->batch, index);
}

static void run_layer(pass *p, uint32_t index) {
    const transformer *m = p->model;
    if (m->config.recurrent[index]) {
        recur(p, index);
        update_residual(p, index, m->delta_gates, m->x);
    } else {
        store_keys_and_values(p, index);
        if (!finishes_every_row(p, index)) return;
        attend(p, index);
        update_residual(p, index, m->mixed, m->x);
    }
    for (uint32_t i = 0; i < p->batch->tap_count; i++)
        if (p->batch->tap_layers[i] == index)
            run(p, m->scores ? EXPERTS : FFN_DOWN,
                (backend_op){OP_COPY_COLUMNS, .copy_columns = {m->x, m->context, i * m->config.width}});
}

static void compute_logits(pass *p) {
    const transformer *m = p->model;
    uint32_t last = m->config.layers - 1;
    bool finished = finishes_every_row(p, last);
    if (!finished) attend(p, last);
    p->rows = p->batch->logit_row_count;
    run(p, ATTENTION_OUT, (backend_op){OP_GATHER, .gather = {m->x, m->kept_x}});
    if (!finished) {
        run(p, ATTENTION_OUT, (backend_op){OP_GATHER, .gather = {m->mixed, m->kept_mixed}});
        update_residual(p, last, m->kept_mixed, m->kept_x);
    }
    run(p, OUTPUT_HEAD,
        (backend_op){OP_PROJECT, .project = {m->kept_x, .norm = m->output_norm, .count = 1, .linears = {m->output},
                                             .outs = {m->logits}}});
    if (p->batch->picks) run(p, PICK, (backend_op){OP_PICK, .pick = {m->logits}});
}

static void submit_pass(pass *p) {
    const transformer *m = p->model;
    /* A device's lookup is one more queued operation, inside the pass's span. */
    if (runner_picks(&m->base)) p->result->embedded_at_us = clock_now_us();
    if (m->token_embedding.matrix)
        run(p, EMBED,
            (backend_op){OP_EMBED, .embed = {m->token_embedding.matrix, m->position_embedding.matrix,
                                             m->config.embedding_gain, m->x}});
    if (!runner_picks(&m->base)) p->result->embedded_at_us = clock_now_us();
    if (m->rotary_table)
        run(p, ROPE_STORE,
            (backend_op){OP_ROTARY_TABLE, .rotary_table = {m->rope_frequencies, m->config.rope_gain, m->rotary_table}});
    if (m->window_rotary_table)
        run(p, ROPE_STORE,
            (backend_op){OP_ROTARY_TABLE, .rotary_table = {m->window_rope_frequencies, m->config.window_rope_gain,
                                                           m->window_rotary_table}});
    for (uint32_t layer = 0; layer < m->config.layers; layer++) run_layer(p, layer);
    if (p->batch->logit_row_count) compute_logits(p);
}

static bool has_stage(const pass *p, stage s) {
    const model_config *config = &p->model->config;
    if (s == FFN_UP || s == FFN_DOWN) return !config->experts.count;
    if (s == EXPERTS) return config->experts.count;
    if (s == RECURRENCE) return config->delta.taps;
    return s < PICK || p->has_span;
}

static void report_times(pass *p) {
    batch_result *result = p->result;
    if (has_device_clock(p)) {
        if (!p->has_span) extend_span(p);
        result->span_ms = p->span.ended_ms - p->span.began_ms;
    }
    if (!p->batch->time_ops) return;
    for (stage s = 0; s < GPU_BUSY; s++) p->ms[GPU_BUSY] += p->ms[s];
    p->ms[GPU_IDLE] = result->span_ms - p->ms[GPU_BUSY];
    for (stage s = 0; s < STAGES; s++)
        if (has_stage(p, s)) result->ops[result->op_count++] = (pl_op_time){stage_names[s], p->ms[s]};
}

static pl_status read_rows(const transformer *m, backend_buffer *buffer, uint32_t first, uint32_t count, float **rows,
                           size_t *stride, pl_error *error) {
    *rows = m->device->read(m->device, buffer, first, count, stride);
    return *rows ? PL_OK : error_set(error, PL_ERR_IO, "cannot read a pass's results back from the device");
}

pl_status transformer_forward(runner *self, const batch *rows, batch_result *result, pl_error *error) {
    const transformer *m = (const transformer *)self;
    pass p = {m, rows, result, .rows = rows->row_count, .error = error};
    *result = (batch_result){0};
    submit_pass(&p);
    if (!rows->time_ops) await(&p);
    TRY(p.status);
    report_times(&p);
    if (runner_picks(self)) result->slots = m->device->slots(m->device);
    if (rows->logit_row_count && rows->picks) result->picks = m->device->picked(m->device);
    if (rows->logit_row_count && !rows->picks)
        TRY(read_rows(m, m->logits, 0, rows->logit_row_count, &result->logits, &result->logit_stride, error));
    float *context = NULL;
    if (rows->tap_count) TRY(read_rows(m, m->context, 0, rows->row_count, &context, &result->context_stride, error));
    result->context = context;
    return PL_OK;
}

/* A replay needs no memory that its pass did not, so the wait cannot fail. It ends the backend's hold on the batch. */
void transformer_keep_rows(runner *self, const batch *rows, const uint32_t *kept) {
    const transformer *m = (const transformer *)self;
    for (uint32_t i = 0; i < m->config.layers; i++) {
        const transformer_layer *l = &m->layers[i];
        if (m->config.recurrent[i])
            m->device->submit(m->device, &(backend_op){OP_DELTA_REPLAY, rows, rows->row_count,
                                                       .delta_replay = {kept, l->delta, l->pool, l->index_in_pool}});
    }
    (void)m->device->wait(m->device, NULL);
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
