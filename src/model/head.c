/* The passes of DFlash and MTP. A head's layers are a transformer of their own, whose input is made here. */
#include "model/head.h"

#include "base/mem.h"
#include "model/transformer.h"

typedef struct {
    const backend_vector *base;
    backend_linear projection;
} convolution;

struct draft_head {
    head_config config;
    transformer *body;
    const transformer *target;
    backend_linear fc, selector;
    backend_norm hidden_norm, embedding_norm;
    convolution around_attention[HEAD_MAX_LAYERS], around_ffn[HEAD_MAX_LAYERS];

    backend_buffer *context;            /* [rows, taps * width] */
    backend_buffer *scratch;            /* [rows, width] */
    backend_buffer *paired;             /* MTP: [rows, 2 * width] */
    backend_buffer *convolved;          /* DFlash2: [rows, width] */
    backend_buffer *mixing, *selection; /* DFlash2: [rows, 2 * taps * groups] and [logit rows, rank] */
};

/* ---- Binding ---- */

static convolution bind_convolution(binder *b, convolution_tensors tensors) {
    const backend_vector *base = bind_vector(b, tensors.base);
    return (convolution){base, bind_linear(b, (weight_pair){.weight = tensors.projection})};
}

static void bind_head(binder *b, const head_tensors *tensors, draft_head *h) {
    const head_config *c = &h->config;
    h->fc = bind_linear(b, (weight_pair){.weight = tensors->fc});
    h->selector = bind_linear(b, (weight_pair){.weight = tensors->selector});
    h->hidden_norm = bind_norm(b, (weight_pair){.weight = tensors->hidden_norm});
    h->embedding_norm = bind_norm(b, (weight_pair){.weight = tensors->embedding_norm});
    for (uint32_t i = 0; i < c->body.layers; i++) {
        h->around_attention[i] = bind_convolution(b, tensors->around_attention[i]);
        h->around_ffn[i] = bind_convolution(b, tensors->around_ffn[i]);
    }
    uint32_t rows = h->body->base.max_rows, width = c->body.width;
    h->context = bind_buffer(b, rows, c->tap_count * width);
    h->scratch = bind_buffer(b, rows, c->kind == HEAD_MTP || c->conv_taps ? width : 0);
    h->paired = bind_buffer(b, rows, c->kind == HEAD_MTP ? 2 * width : 0);
    h->convolved = bind_buffer(b, rows, c->conv_taps ? width : 0);
    h->mixing = bind_buffer(b, rows, c->conv_taps ? 2 * c->conv_taps * width / c->conv_group : 0);
    h->selection = bind_buffer(b, h->body->base.max_logit_rows, c->selector_rank);
}

pl_status head_check_backend(const backend *device, pl_error *error) {
    if (device->write) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the %s backend cannot run draft heads; use the CPU", device->name);
}

pl_status head_create(runner *target, const head_config *config, const head_tensors *tensors,
                      const model_options *options, draft_head **out, pl_error *error) {
    backend *device = ((transformer *)target)->device;
    TRY(head_check_backend(device, error));
    draft_head *h = mem_alloc(1, sizeof *h);
    if (!h) return error_no_memory(error);
    *h = (draft_head){*config, .target = (transformer *)target};
    runner *body = NULL;
    pl_status status = model_create(device, &config->body, &tensors->body, options, &body, error);
    h->body = (transformer *)body;
    binder b = {h->body, status, error};
    if (status == PL_OK) {
        h->body->output = h->target->output;
        bind_head(&b, tensors, h);
    }
    if (b.status == PL_OK)
        *out = h;
    else
        head_destroy(h);
    return b.status;
}

void head_destroy(draft_head *head) {
    if (head && head->body) head->body->base.destroy(&head->body->base);
    mem_free(head);
}

const head_config *head_config_of(const draft_head *head) {
    return &head->config;
}

runner *head_body(const draft_head *head) {
    return &head->body->base;
}

/* ---- Passes ---- */

typedef struct {
    const draft_head *head;
    const batch *batch;
    uint32_t rows; /* of the operations that follow */
} pass;

static void run(const pass *p, backend_op op) {
    op.batch = p->batch;
    op.rows = p->rows;
    p->head->body->device->submit(p->head->body->device, &op);
}

static void embed(const pass *p, backend_buffer *out) {
    run(p, (backend_op){OP_EMBED, .linears = {p->head->target->token_embedding},
                        .gain = p->head->config.body.embedding_gain, .outs = {out}});
}

static void find_turns(const pass *p) {
    const transformer *m = p->head->body;
    run(p,
        (backend_op){OP_ROTARY, .frequencies = m->rope_frequencies, .gain = m->config.rope_gain, .outs = {m->turns}});
}

static void store(const pass *p, const transformer_layer *l) {
    const transformer *m = p->head->body;
    run(p, (backend_op){OP_STORE_KV, .in = m->turns, .outs = {m->q, m->k, m->v}, .norm = l->q_norm,
                        .key_norm = l->k_norm, .kv = l->pool, .layer = l->index_in_pool});
}

static pl_status read_rows(const pass *p, backend_buffer *buffer, float **rows, size_t *stride, pl_error *error) {
    backend *device = p->head->body->device;
    *rows = device->read(device, buffer, 0, p->batch->logit_row_count, stride);
    return *rows ? PL_OK : error_set(error, PL_ERR_IO, "cannot read a head's results back from the device");
}

static pl_status read_extra(const pass *p, backend_buffer *buffer, head_result *result, pl_error *error) {
    float *extra = NULL;
    if (buffer) TRY(read_rows(p, buffer, &extra, &result->extra_stride, error));
    result->extra = extra;
    return PL_OK;
}

pl_status head_wait(draft_head *head, pl_error *error) {
    return transformer_wait(&head->body->base, error);
}

void head_put_context(draft_head *head, uint32_t first_row, uint32_t rows, const float *values, size_t stride) {
    head->body->device->write(head->body->device, head->context, first_row, rows, values, stride);
}

/* ---- MTP ---- */

pl_status head_run_mtp(draft_head *head, const batch *rows, bool chained, head_result *result, pl_error *error) {
    const pass p = {head, rows, rows->row_count};
    backend_buffer *x = head->body->x;
    embed(&p, x);
    run(&p, (backend_op){OP_NORM, .in = x, .norm = head->embedding_norm, .outs = {head->scratch}});
    run(&p, (backend_op){OP_TAP, .in = head->scratch, .outs = {head->paired}, .layer = 0});
    /* It was trained on what the output head sees, which is after the final norm. */
    backend_norm final_norm = (chained ? head->body : head->target)->output_norm;
    run(&p, (backend_op){OP_NORM, .in = head->context, .norm = final_norm, .outs = {x}});
    run(&p, (backend_op){OP_NORM, .in = x, .norm = head->hidden_norm, .outs = {head->scratch}});
    run(&p, (backend_op){OP_TAP, .in = head->scratch, .outs = {head->paired}, .layer = 1});
    run(&p, (backend_op){OP_PROJECT, .in = head->paired, .linears = {head->fc}, .outs = {x}});

    batch_result layer;
    TRY(transformer_forward(&head->body->base, rows, &layer, error));
    *result = (head_result){layer.logits, .logit_stride = layer.logit_stride};
    return read_extra(&p, rows->logit_row_count ? head->body->kept_x : NULL, result, error);
}

/* ---- DFlash ---- */

pl_status head_take_in(draft_head *head, const batch *rows, pl_error *error) {
    if (head->config.kind == HEAD_MTP) return head_run_mtp(head, rows, false, &(head_result){0}, error);
    const pass p = {head, rows, rows->row_count};
    const transformer *m = head->body;
    run(&p, (backend_op){OP_PROJECT, .in = head->context, .linears = {head->fc}, .outs = {m->x}});
    find_turns(&p);
    for (const transformer_layer *l = m->layers; l < m->layers + m->config.layers; l++) {
        run(&p, (backend_op){OP_PROJECT, .in = m->x, .norm = head->hidden_norm, .linears = {l->k, l->v},
                             .outs = {m->k, m->v}});
        store(&p, l); /* context has no queries: this turns stale ones, which nothing reads */
    }
    if (!m->device->flush) return head_wait(head, error);
    m->device->flush(m->device);
    return PL_OK;
}

static void convolve(const pass *p, const convolution *c, uint32_t side, backend_buffer *out) {
    const draft_head *h = p->head;
    backend_convolution how = {c->base, h->mixing, h->config.conv_taps, h->config.conv_group, side, .adds = side == 1};
    run(p, (backend_op){OP_CONVOLVE, .in = h->scratch, .outs = {out}, .convolution = how});
}

/* Runs a branch's first operation on norm(x), which DFlash2 convolves first. */
static void enter_branch(const pass *p, const convolution *c, backend_norm norm, backend_op first) {
    const draft_head *h = p->head;
    first.in = c->base ? h->convolved : h->body->x;
    if (c->base) {
        run(p, (backend_op){OP_NORM, .in = h->body->x, .norm = norm, .outs = {h->scratch}});
        run(p, (backend_op){OP_PROJECT, .in = h->scratch, .linears = {c->projection}, .outs = {h->mixing}});
        convolve(p, c, 0, h->convolved);
    } else {
        first.norm = norm;
    }
    run(p, first);
}

/* x += last(in), which DFlash2 convolves with the other half of the weights that entering found. */
static void leave_branch(const pass *p, const convolution *c, const backend_buffer *in, backend_linear last) {
    const draft_head *h = p->head;
    run(p, (backend_op){c->base ? OP_PROJECT : OP_PROJECT_ADD, .in = in, .linears = {last},
                        .outs = {c->base ? h->scratch : h->body->x}});
    if (c->base) convolve(p, c, 1, h->body->x);
}

static void run_block_layer(const pass *p, uint32_t index) {
    const draft_head *h = p->head;
    const transformer *m = h->body;
    const transformer_layer *l = &m->layers[index];
    enter_branch(p, &h->around_attention[index], l->attention_norm,
                 (backend_op){OP_PROJECT, .linears = {l->q, l->k, l->v}, .outs = {m->q, m->k, m->v}});
    store(p, l);
    run(p, (backend_op){OP_ATTEND, .in = m->q, .outs = {m->mixed}, .kv = l->pool, .layer = l->index_in_pool,
                        .window = m->config.window[index], .sees_ahead = h->config.sees_ahead[index]});
    leave_branch(p, &h->around_attention[index], m->mixed, l->attention_out);
    enter_branch(p, &h->around_ffn[index], l->ffn_norm,
                 (backend_op){OP_ACTIVATE, .linears = {l->up, l->gate}, .ffn = m->config.ffn, .outs = {m->hidden}});
    leave_branch(p, &h->around_ffn[index], m->hidden, l->down);
}

pl_status head_run_blocks(draft_head *head, const batch *rows, head_result *result, pl_error *error) {
    pass p = {head, rows, rows->row_count};
    const transformer *m = head->body;
    embed(&p, m->x);
    find_turns(&p);
    for (uint32_t layer = 0; layer < m->config.layers; layer++) run_block_layer(&p, layer);
    p.rows = rows->logit_row_count;
    run(&p, (backend_op){OP_GATHER, .in = m->x, .outs = {m->kept_x}});
    run(&p,
        (backend_op){OP_PROJECT, .in = m->kept_x, .norm = m->output_norm, .linears = {m->output}, .outs = {m->logits}});
    if (head->selection)
        run(&p, (backend_op){OP_PROJECT, .in = m->kept_x, .norm = m->output_norm, .linears = {head->selector},
                             .outs = {head->selection}});
    if (rows->picks) run(&p, (backend_op){OP_PICK, .in = m->logits});
    if (!result) {
        m->device->flush(m->device);
        return PL_OK;
    }
    TRY(head_wait(head, error));
    *result = (head_result){.picks = rows->picks ? m->device->picked(m->device) : NULL};
    if (rows->picks) return PL_OK;
    TRY(read_rows(&p, m->logits, &result->logits, &result->logit_stride, error));
    return read_extra(&p, head->selection, result, error);
}
