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
    if (device->supports(device, &(backend_op){.kind = OP_NORM}) &&
        device->supports(device, &(backend_op){.kind = OP_CONVOLVE}))
        return PL_OK;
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
    run(p, (backend_op){OP_EMBED, .embed = {p->head->target->token_embedding.matrix, NULL,
                                            p->head->config.body.embedding_gain, out}});
}

static void fill_rotary_table(const pass *p) {
    const transformer *m = p->head->body;
    run(p, (backend_op){OP_ROTARY_TABLE, .rotary_table = {m->rope_frequencies, m->config.rope_gain, m->rotary_table}});
}

static void store(const pass *p, const transformer_layer *l) {
    const transformer *m = p->head->body;
    run(p, (backend_op){OP_STORE_KV, .store_kv = {m->q, m->k, m->v, l->q_norm, l->k_norm, m->rotary_table, l->pool,
                                                  l->index_in_pool}});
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
    run(&p, (backend_op){OP_NORM, .norm = {x, head->embedding_norm, .out = head->scratch}});
    run(&p, (backend_op){OP_COPY_COLUMNS, .copy_columns = {head->scratch, head->paired, 0}});
    /* It was trained on what the output head sees, which is after the final norm. */
    backend_norm final_norm = (chained ? head->body : head->target)->output_norm;
    run(&p, (backend_op){OP_NORM, .norm = {head->context, final_norm, .out = x}});
    run(&p, (backend_op){OP_NORM, .norm = {x, head->hidden_norm, .out = head->scratch}});
    run(&p, (backend_op){OP_COPY_COLUMNS, .copy_columns = {head->scratch, head->paired, head->config.body.width}});
    run(&p, (backend_op){OP_PROJECT, .project = {head->paired, .count = 1, .linears = {head->fc}, .outs = {x}}});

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
    run(&p, (backend_op){OP_PROJECT, .project = {head->context, .count = 1, .linears = {head->fc}, .outs = {m->x}}});
    fill_rotary_table(&p);
    for (const transformer_layer *l = m->layers; l < m->layers + m->config.layers; l++) {
        run(&p, (backend_op){OP_PROJECT, .project = {m->x, .norm = head->hidden_norm, .count = 2,
                                                     .linears = {l->k, l->v}, .outs = {m->k, m->v}}});
        store(&p, l); /* context has no queries: this rotates stale ones, which nothing reads */
    }
    if (!backend_picks(m->device)) return head_wait(head, error);
    m->device->flush(m->device);
    return PL_OK;
}

static void convolve(const pass *p, const convolution *c, uint32_t side, backend_buffer *out) {
    const draft_head *h = p->head;
    convolve_op how = {h->scratch,           c->base, h->mixing, h->config.conv_taps,
                       h->config.conv_group, side,    out,       .adds = side == 1};
    run(p, (backend_op){OP_CONVOLVE, .convolve = how});
}

/* Gives the input of a branch's first operation. DFlash2 applies the norm here and convolves, and so clears `norm`. */
static const backend_buffer *enter_branch(const pass *p, const convolution *c, backend_norm *norm) {
    const draft_head *h = p->head;
    if (c->base) {
        run(p, (backend_op){OP_NORM, .norm = {h->body->x, *norm, .out = h->scratch}});
        run(p, (backend_op){OP_PROJECT,
                            .project = {h->scratch, .count = 1, .linears = {c->projection}, .outs = {h->mixing}}});
        convolve(p, c, 0, h->convolved);
        *norm = (backend_norm){0};
    }
    return c->base ? h->convolved : h->body->x;
}

/* x += last(in), which DFlash2 convolves with the other half of the weights that entering found. */
static void leave_branch(const pass *p, const convolution *c, const backend_buffer *in, backend_linear last) {
    const draft_head *h = p->head;
    run(p, (backend_op){OP_PROJECT, .project = {in, .count = 1, .linears = {last},
                                                .outs = {c->base ? h->scratch : h->body->x}, .adds = !c->base}});
    if (c->base) convolve(p, c, 1, h->body->x);
}

static void run_block_layer(const pass *p, uint32_t index) {
    const draft_head *h = p->head;
    const transformer *m = h->body;
    const transformer_layer *l = &m->layers[index];
    backend_norm norm = l->attention_norm;
    const backend_buffer *in = enter_branch(p, &h->around_attention[index], &norm);
    run(p, (backend_op){OP_PROJECT, .project = {in, .norm = norm, .count = 3, .linears = {l->q, l->k, l->v},
                                                .outs = {m->q, m->k, m->v}}});
    store(p, l);
    run(p,
        (backend_op){OP_ATTEND, .attend = {m->q, l->pool, l->index_in_pool, attention_default_scale(m->config.head_dim),
                                           m->config.window[index], h->config.sees_ahead[index], m->mixed}});
    leave_branch(p, &h->around_attention[index], m->mixed, l->attention_out);
    norm = l->ffn_norm;
    in = enter_branch(p, &h->around_ffn[index], &norm);
    run(p, (backend_op){OP_FFN_UP, .ffn_up = {in, norm, m->config.ffn, l->up, l->gate, m->hidden}});
    leave_branch(p, &h->around_ffn[index], m->hidden, l->down);
}

pl_status head_run_blocks(draft_head *head, const batch *rows, head_result *result, pl_error *error) {
    pass p = {head, rows, rows->row_count};
    const transformer *m = head->body;
    embed(&p, m->x);
    fill_rotary_table(&p);
    for (uint32_t layer = 0; layer < m->config.layers; layer++) run_block_layer(&p, layer);
    p.rows = rows->logit_row_count;
    run(&p, (backend_op){OP_GATHER, .gather = {m->x, m->kept_x}});
    run(&p, (backend_op){OP_PROJECT, .project = {m->kept_x, .norm = m->output_norm, .count = 1, .linears = {m->output},
                                                 .outs = {m->logits}}});
    if (head->selection)
        run(&p, (backend_op){OP_PROJECT, .project = {m->kept_x, .norm = m->output_norm, .count = 1,
                                                     .linears = {head->selector}, .outs = {head->selection}}});
    if (rows->picks) run(&p, (backend_op){OP_PICK, .pick = {m->logits}});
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
