#include "runner/head.h"

#include "base/mem.h"
#include "layers/attention.h"
#include "runner/forward.h"

struct draft_head {
    head_config config;
    transformer *body;
    backend_norm target_norm; /* the one before the target's output head */
    backend_buffer *context;  /* [rows, taps * width] */
    backend_buffer *feedback; /* [rows, head_feedback_width] */
};

/* The head's description has checked that each lender keeps a cache of the right shape. */
static void share_caches(transformer *body, const transformer *target) {
    for (loaded_layer *own = body->layers; own < body->layers + body->layer_count; own++) {
        const attention_layer *a = (const attention_layer *)own->description;
        if (own->description->kind != &attention_kind || !a->lender_is_target) continue;
        const loaded_layer *lender = target->layers;
        while (lender->description->block != a->lender_block || lender->description->kind != &attention_kind) lender++;
        own->pool = lender->pool;
        own->index_in_pool = lender->index_in_pool;
    }
}

static pl_status connect_to_target(draft_head *head, const transformer *target, pl_error *error) {
    backend *device = target->device;
    uint32_t rows = head->body->base.max_rows;
    share_caches(head->body, target);
    TRY(device->create_buffer(device, rows, head_context_width(&head->config), &head->context, error));
    if (head_drafts_blocks(head->config.kind)) return PL_OK;
    return device->create_buffer(device, rows, head_feedback_width(head), &head->feedback, error);
}

pl_status head_create(runner *target, const head_config *config, const head_tensors *tensors,
                      const model_options *options, draft_head **out, pl_error *error) {
    const transformer *lender = (const transformer *)target;
    backend *device = lender->device;
    draft_head *head = mem_alloc(1, sizeof *head);
    if (!head) return error_no_memory(error);
    model_options borrowing = *options;
    borrowing.borrowed = &lender->shared;
    runner *body = NULL;
    pl_status status = model_create(device, tensors->body, tensors->layers, &borrowing, &body, error);
    *head = (draft_head){*config, (transformer *)body, .target_norm = lender->shared.output_norm};
    if (status == PL_OK) status = connect_to_target(head, lender, error);
    if (status == PL_OK)
        *out = head;
    else
        head_destroy(head);
    return status;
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

uint32_t head_feedback_width(const draft_head *head) {
    return head->config.kind == HEAD_EAGLE3 ? head->body->base.width : head_context_width(&head->config);
}

pl_status head_wait(draft_head *head, pl_error *error) {
    return head->body->device->wait(head->body->device, error);
}

void head_put_context(draft_head *head, uint32_t first_row, uint32_t rows, const float *values, size_t stride) {
    head->body->device->write(head->body->device, head->context, first_row, rows, values, stride);
}

void head_put_feedback(draft_head *head, uint32_t row, const float *values) {
    head->body->device->write(head->body->device, head->feedback, row, 1, values, head_feedback_width(head));
}

/* A head that was trained on what the output head sees takes its context through the final norm of the model that made
 * it. The others pass that norm over. */
static layer_pass begin(const draft_head *head, const batch *rows, bool chained, pl_error *error) {
    layer_pass pass = forward_begin(head->body, rows, error);
    pass.is_chained = chained;
    pass.context = chained ? head->feedback : head->context;
    pass.context_norm = chained ? head->body->shared.output_norm : head->target_norm;
    return pass;
}

static pl_status finish(const draft_head *head, layer_pass *pass, head_result *result) {
    batch_result body;
    TRY(forward_finish(head->body, pass, &body));
    *result = (head_result){body.logits, body.logit_stride, .picks = body.picks};
    if (!pass->extra || !body.logits) return PL_OK;
    float *rows;
    TRY(forward_read_rows(head->body, pass->extra, 0, pass->batch->logit_row_count, &rows, &result->extra_stride,
                          pass->error));
    result->extra = rows;
    return PL_OK;
}

pl_status head_run_step(draft_head *head, const batch *rows, bool chained, head_result *result, pl_error *error) {
    layer_pass pass = begin(head, rows, chained, error);
    forward_submit(head->body, &pass);
    if (!pass.extra) pass.extra = pass.streams.count ? pass.streams.values : pass.kept_x;
    return finish(head, &pass, result);
}

pl_status head_take_in(draft_head *head, const batch *rows, pl_error *error) {
    if (!head_drafts_blocks(head->config.kind)) return head_run_step(head, rows, false, &(head_result){0}, error);
    layer_pass pass = begin(head, rows, false, error);
    forward_submit_context(head->body, &pass);
    if (!backend_picks(pass.device)) return head_wait(head, error);
    pass.device->flush(pass.device);
    return PL_OK;
}

pl_status head_run_blocks(draft_head *head, const batch *rows, head_result *result, pl_error *error) {
    layer_pass pass = begin(head, rows, false, error);
    forward_submit(head->body, &pass);
    if (result) return finish(head, &pass, result);
    pass.device->flush(pass.device);
    return PL_OK;
}

pl_status head_run_markov(draft_head *head, const batch *rows, head_result *result, pl_error *error) {
    const loaded_layer *markov = &head->body->layers[head->body->layer_count - 1];
    layer_pass pass = begin(head, rows, true, error);
    markov->description->kind->run(markov, &pass);
    return finish(head, &pass, result);
}
