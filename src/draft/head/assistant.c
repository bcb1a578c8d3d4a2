/* Drafting with Gemma 4's assistant. It attends to the target's own keys and values, so a sequence keeps only the
 * target's last hidden state. A prompt costs it nothing, and after a cache hit it lacks nothing. Every step of a draft
 * stands at the same position, and learns of the earlier steps only through its token and the head's feedback. */
#include <string.h>

#include "draft/head/method.h"

static pl_status set_up(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error) {
    (void)tensors, (void)drafter, (void)error;
    p->slots = (device_slots){0}; /* each pass takes its context from the host */
    return PL_OK;
}

static pl_status take(head_group *g, const pl_draft_update *update, pl_error *error) {
    (void)error;
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        if (!update->lengths[i]) continue;
        memcpy(seq->kept, update->context[i] + (update->lengths[i] - 1) * update->context_stride,
               g->shared->context_width * sizeof *seq->kept);
        seq->held = seq->processed;
    }
    return PL_OK;
}

static void add_step(head_group *g, head_sequence *seq, uint32_t step, batch *b) {
    if (!step) head_put_context(g->shared->head, b->row_count, 1, seq->kept, g->shared->context_width);
    g->pass.spans[b->span_count++] =
        (batch_span){b->row_count, 1, seq->processed - 1, seq->target.pages, .window_pages = seq->target.window_pages};
    g->pass.tokens[b->row_count++] = seq->tokens[seq->processed + step];
}

static pl_status draft(head_group *g, drafting call, pl_error *error) {
    return head_run_steps(g, call.round, add_step, error);
}

const head_method assistant_method = {1, set_up, .take = take, .draft = draft};
