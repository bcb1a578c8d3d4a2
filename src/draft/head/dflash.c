/* DFlash. The target's hidden states become keys and values, which are a row's whole state and its checkpoint. One pass
 * over the pending token and some masks then guesses at every position of the block. */
#include <string.h>

#include "base/mem.h"
#include "draft/head/state.h"

static pl_status set_up(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error) {
    drafter->checkpoint_bytes = p->body->page_bytes;
    if (selector_is_needed(p->config)) p->slots = (device_slots){0}; /* its choices are the host's */
    return selector_load(&p->selector, p->config, tensors, error);
}

static void tear_down(head_provider *p) {
    selector_free(&p->selector);
}

/* ---- Context ---- */

static void put_rows(head_group *g, head_row *row, uint32_t first_row, uint32_t count) {
    head_put_context(g->shared->head, first_row, count, row->source, row->source_stride);
    row->source += count * row->source_stride;
}

static pl_status clear_backlogs(head_group *g, pl_error *error) {
    for (uint32_t i = 0; i < g->count; i++) {
        head_row *row = g->rows[i];
        row->goal = row->borrowed ? 0 : row->held;
        row->source = row->kept;
        row->source_stride = g->shared->context_width;
    }
    return head_run_to_goals(g, error);
}

static bool fits_in_backlog(const head_row *row, uint32_t count) {
    return row->held - row->computed + count <= MOST_BACKLOG;
}

static pl_status take(head_group *g, const pl_draft_update *update, pl_error *error) {
    size_t width = g->shared->context_width;
    for (uint32_t i = 0; i < g->count; i++)
        if (!fits_in_backlog(g->rows[i], update->lengths[i])) TRY(clear_backlogs(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        head_row *row = g->rows[i];
        bool waits = fits_in_backlog(row, update->lengths[i]);
        for (size_t t = 0; waits && t < update->lengths[i]; t++)
            memcpy(row->kept + (row->held - row->computed + t) * width, update->context[i] + t * update->context_stride,
                   width * sizeof *row->kept);
        row->held += update->lengths[i];
        row->goal = waits ? 0 : row->held;
        row->source = update->context[i];
        row->source_stride = update->context_stride;
    }
    return head_run_to_goals(g, error);
}

static pl_status save_page(head_group *g, const head_row *row, uint32_t index, void *out, pl_error *error) {
    if (row->computed < (index + 1) * PAGE_TOKENS) TRY(clear_backlogs(g, error));
    TRY(head_wait(g->shared->head, error));
    g->shared->body->read_page(g->shared->body, row->pages.ids[index], out);
    return head_wait(g->shared->head, error);
}

static pl_status restore(head_provider *p, head_row *row, pl_error *error) {
    TRY(head_wait(p->head, error));
    for (uint32_t i = 0; i * PAGE_TOKENS < row->held; i++)
        p->body->write_page(p->body, row->pages.ids[i], row->borrowed[i]);
    row->computed = row->held;
    return head_wait(p->head, error);
}

/* ---- Blocks ---- */

/* A device picks a block's tokens at once, so each pick counts those before it without knowing them. */
static pick pick_for(const head_row *row, uint32_t place, int32_t slot) {
    return (pick){&row->sampling,
                  {row->tokens, row->prompt_count, row->processed + 1},
                  row->tokens + row->processed + 1,
                  place,
                  .slot = slot};
}

/* The whole block always runs, as in training. Returns false if it does not fit. */
static bool add_block(head_group *g, drafting call, uint32_t index, batch *b) {
    const head_provider *p = g->shared;
    head_row *row = g->rows[index];
    uint32_t block = p->config->block, depth = MIN(call.round->depth[index], block - 1);
    if (b->row_count + block > p->body->max_rows || b->logit_row_count + depth > p->body->max_logit_rows) return false;
    g->pass.spans[b->span_count++] = (batch_span){b->row_count, block, row->held, .pages = row->pages.ids};
    for (uint32_t place = 0; place < depth; place++, b->logit_row_count++) {
        int32_t slot = call.first_slot + (int32_t)(index * PL_DRAFT_MAX_DEPTH + place);
        g->pass.logit_rows[b->logit_row_count] = b->row_count + 1 + place;
        g->pass.logit_owners[b->logit_row_count] = index;
        g->pass.picks[b->logit_row_count] = pick_for(row, place, call.first_slot == PICK_NO_SLOT ? PICK_NO_SLOT : slot);
        row->tokens[row->processed + 1 + place] = (pl_token)p->body->vocab_size;
    }
    g->pass.tokens[b->row_count++] = row->tokens[row->processed];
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
        const head_row *row = g->rows[index];
        if (!row->drafting) continue;
        float *logits = b->picks ? NULL : result.logits + i * result.logit_stride;
        if (selector_is_needed(p->config))
            selector_rescore(&p->selector, p->sampler, row->tokens[row->processed + call.round->lengths[index]],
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
        while (next < g->count && (!g->rows[next]->drafting || add_block(g, call, next, &b))) next++;
        if (b.row_count) TRY(run_blocks(g, call, &b, error));
    }
    return PL_OK;
}

const head_method dflash_method = {"dflash", MOST_BACKLOG, set_up,    tear_down, take,
                                   put_rows, draft,        save_page, restore};
