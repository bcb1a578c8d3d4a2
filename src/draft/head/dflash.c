/* Drafting with a DFlash head. The target's hidden states are projected to keys and values, which are a sequence's
 * whole state and also its checkpoint. One pass over the pending token and some mask tokens then guesses every position
 * of a block. */
#include <string.h>

#include "base/mem.h"
#include "draft/head/method.h"

static pl_status set_up(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error) {
    drafter->checkpoint_bytes = p->body->page_bytes;
    /* the selector runs on the host, so proposals cannot stay in slots */
    if (selector_is_needed(p->config)) p->slots = (device_slots){0};
    return selector_load(&p->selector, p->config, tensors, error);
}

static void tear_down(head_provider *p) {
    selector_free(&p->selector);
}

/* ---- Context ---- */

static void put_rows(head_group *g, head_sequence *seq, uint32_t first_row, uint32_t count) {
    head_put_context(g->shared->head, first_row, count, seq->source, seq->source_stride);
    seq->source += count * seq->source_stride;
}

static pl_status clear_backlogs(head_group *g, pl_error *error) {
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        seq->goal = seq->borrowed ? 0 : seq->held;
        seq->source = seq->kept;
        seq->source_stride = g->shared->context_width;
    }
    return head_run_to_goals(g, error);
}

static bool fits_in_backlog(const head_sequence *seq, uint32_t count) {
    return seq->held - seq->computed + count <= MOST_BACKLOG;
}

static pl_status take(head_group *g, const pl_draft_update *update, pl_error *error) {
    size_t width = g->shared->context_width;
    for (uint32_t i = 0; i < g->count; i++)
        if (!fits_in_backlog(g->sequences[i], update->lengths[i])) TRY(clear_backlogs(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        bool waits = fits_in_backlog(seq, update->lengths[i]);
        for (size_t t = 0; waits && t < update->lengths[i]; t++)
            memcpy(seq->kept + (seq->held - seq->computed + t) * width, update->context[i] + t * update->context_stride,
                   width * sizeof *seq->kept);
        seq->held += update->lengths[i];
        seq->goal = waits ? 0 : seq->held;
        seq->source = update->context[i];
        seq->source_stride = update->context_stride;
    }
    return head_run_to_goals(g, error);
}

static pl_status save_page(head_group *g, const head_sequence *seq, uint32_t index, void *out, pl_error *error) {
    if (seq->computed < (index + 1) * PAGE_TOKENS) TRY(clear_backlogs(g, error));
    TRY(head_wait(g->shared->head, error));
    g->shared->body->read_page(g->shared->body, seq->pages.ids[index], out);
    return head_wait(g->shared->head, error);
}

static pl_status restore(head_provider *p, head_sequence *seq, pl_error *error) {
    TRY(head_wait(p->head, error));
    for (uint32_t i = 0; i * PAGE_TOKENS < seq->held; i++)
        p->body->write_page(p->body, seq->pages.ids[i], seq->borrowed[i]);
    seq->computed = seq->held;
    return head_wait(p->head, error);
}

/* ---- Blocks ---- */

/* A device picks all of a block's tokens at once, so a pick knows how many proposals come before it, but not which. */
static pick pick_for(const head_sequence *seq, uint32_t place, int32_t slot) {
    return (pick){&seq->sampling,
                  {seq->tokens, seq->prompt_count, seq->processed + 1},
                  seq->tokens + seq->processed + 1,
                  place,
                  .slot = slot};
}

/* Adds a sequence's block to the batch, or returns false if it does not fit. The whole block always runs, as it did in
 * training, however few proposals are wanted. */
static bool add_block(head_group *g, drafting call, uint32_t index, batch *b) {
    const head_provider *p = g->shared;
    head_sequence *seq = g->sequences[index];
    uint32_t block = p->config->block, depth = MIN(call.round->depth[index], block - 1);
    if (b->row_count + block > p->body->max_rows || b->logit_row_count + depth > p->body->max_logit_rows) return false;
    g->pass.spans[b->span_count++] = (batch_span){b->row_count, block, seq->held, .pages = seq->pages.ids};
    for (uint32_t place = 0; place < depth; place++, b->logit_row_count++) {
        int32_t slot = call.first_slot + (int32_t)(index * PL_DRAFT_MAX_DEPTH + place);
        g->pass.logit_rows[b->logit_row_count] = b->row_count + 1 + place;
        g->pass.logit_owners[b->logit_row_count] = index;
        g->pass.picks[b->logit_row_count] = pick_for(seq, place, call.first_slot == PICK_NO_SLOT ? PICK_NO_SLOT : slot);
        seq->tokens[seq->processed + 1 + place] = (pl_token)p->body->vocab_size;
    }
    g->pass.tokens[b->row_count++] = seq->tokens[seq->processed];
    while (--block) g->pass.tokens[b->row_count++] = p->config->mask_token;
    return true;
}

static pl_status run_blocks(head_group *g, drafting call, const batch *b, pl_error *error) {
    head_provider *p = g->shared;
    if (call.first_slot != PICK_NO_SLOT) {
        for (uint32_t i = 0; i < b->logit_row_count; i++) call.round->lengths[g->pass.logit_owners[i]]++;
        return head_run_blocks(p->head, b, NULL, error);
    }
    head_result result;
    TRY(head_run_blocks(p->head, b, &result, error));
    for (uint32_t i = 0; i < b->logit_row_count; i++) {
        uint32_t index = g->pass.logit_owners[i];
        const head_sequence *seq = g->sequences[index];
        if (!seq->drafting) continue;
        float *logits = b->picks ? NULL : result.logits + i * result.logit_stride;
        if (selector_is_needed(p->config))
            selector_rescore(&p->selector, p->sampler, seq->tokens[seq->processed + call.round->lengths[index]],
                             result.extra ? result.extra + i * result.extra_stride : NULL, logits);
        head_propose(g, call.round, index, logits, b->picks ? &result.picks[i] : NULL);
    }
    return PL_OK;
}

static pl_status draft(head_group *g, drafting call, pl_error *error) {
    TRY(clear_backlogs(g, error));
    for (uint32_t next = 0; next < g->count;) {
        batch b = empty_batch(&g->pass);
        if (runner_picks(g->shared->body) && !selector_is_needed(g->shared->config)) b.picks = g->pass.picks;
        while (next < g->count && (!g->sequences[next]->drafting || add_block(g, call, next, &b))) next++;
        if (b.row_count) TRY(run_blocks(g, call, &b, error));
    }
    return PL_OK;
}

const head_method dflash_method = {"dflash", MOST_BACKLOG, set_up,    tear_down, take,
                                   put_rows, draft,        save_page, restore};
