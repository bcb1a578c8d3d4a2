#include "runner/head.h"

#include "base/mem.h"
#include "runner/forward.h"

struct draft_head {
    head_config config;
    transformer *body;
    backend_norm target_norm; /* the one before the target's output head */
    backend_buffer *context;  /* [rows, taps * width] */
};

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
    if (status == PL_OK)
        status =
            device->create_buffer(device, options->max_rows, config->tap_count * config->width, &head->context, error);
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

pl_status head_wait(draft_head *head, pl_error *error) {
    return head->body->device->wait(head->body->device, error);
}

void head_put_context(draft_head *head, uint32_t first_row, uint32_t rows, const float *values, size_t stride) {
    head->body->device->write(head->body->device, head->context, first_row, rows, values, stride);
}

/* MTP was trained on what the output head sees, so its context goes through the final norm of the model that made it.
 */
static layer_pass begin(const draft_head *head, const batch *rows, bool chained, pl_error *error) {
    layer_pass pass = forward_begin(head->body, rows, error);
    pass.context = head->context;
    pass.context_norm = chained ? head->body->shared.output_norm : head->target_norm;
    return pass;
}

static pl_status finish(const draft_head *head, layer_pass *pass, backend_buffer *extra, head_result *result) {
    batch_result body;
    TRY(forward_finish(head->body, pass, &body));
    *result = (head_result){body.logits, body.logit_stride, .picks = body.picks};
    if (!extra || !body.logits) return PL_OK;
    float *rows;
    TRY(forward_read_rows(head->body, extra, 0, pass->batch->logit_row_count, &rows, &result->extra_stride,
                          pass->error));
    result->extra = rows;
    return PL_OK;
}

pl_status head_run_mtp(draft_head *head, const batch *rows, bool chained, head_result *result, pl_error *error) {
    layer_pass pass = begin(head, rows, chained, error);
    forward_submit(head->body, &pass);
    return finish(head, &pass, pass.kept_x, result);
}

pl_status head_take_in(draft_head *head, const batch *rows, pl_error *error) {
    if (head->config.kind == HEAD_MTP) return head_run_mtp(head, rows, false, &(head_result){0}, error);
    layer_pass pass = begin(head, rows, false, error);
    forward_submit_context(head->body, &pass);
    if (!backend_picks(pass.device)) return head_wait(head, error);
    pass.device->flush(pass.device);
    return PL_OK;
}

pl_status head_run_blocks(draft_head *head, const batch *rows, head_result *result, pl_error *error) {
    layer_pass pass = begin(head, rows, false, error);
    forward_submit(head->body, &pass);
    if (result) return finish(head, &pass, pass.extra, result);
    pass.device->flush(pass.device);
    return PL_OK;
}
