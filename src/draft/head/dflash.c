/* Drafting with a DFlash or DSpark head. The target's hidden states are projected to keys and values, which are a
 * sequence's whole state and also its checkpoint. One pass over the pending token and some mask tokens then guesses
 * every position of a block. */
#include <string.h>

#include "base/mem.h"
#include "draft/head/method.h"

/* Whether the logits are worked on before a token is chosen, which happens on the host. */
static bool amends_logits(const head_config *config) {
    return selector_is_needed(config) || config->own_tokens || config->kind == HEAD_DSPARK;
}

static pl_status set_up(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error) {
    drafter->checkpoint_bytes = p->body->page_bytes;
    if (amends_logits(p->config)) p->slots = (device_slots){0};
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

static uint32_t guesses_in_block(const head_config *config) {
    return config->block - !config->first_row_guesses;
}

/* Adds a sequence's block to the batch, or returns false if it does not fit. The whole block always runs, as it did in
 * training, however few proposals are wanted. */
static bool add_block(head_group *g, drafting call, uint32_t index, batch *b) {
    const head_provider *p = g->shared;
    head_sequence *seq = g->sequences[index];
    uint32_t block = p->config->block, depth = MIN(call.round->depth[index], guesses_in_block(p->config));
    if (b->row_count + block > p->body->max_rows || b->logit_row_count + depth > p->body->max_logit_rows) return false;
    g->pass.spans[b->span_count++] = (batch_span){b->row_count, block, seq->held, .pages = seq->pages.ids};
    seq->first_logit_row = b->logit_row_count;
    for (uint32_t place = 0; place < depth; place++, b->logit_row_count++) {
        int32_t slot = call.first_slot + (int32_t)(index * PL_DRAFT_MAX_DEPTH + place);
        g->pass.logit_rows[b->logit_row_count] = b->row_count + !p->config->first_row_guesses + place;
        g->pass.logit_owners[b->logit_row_count] = index;
        g->pass.picks[b->logit_row_count] = pick_for(seq, place, call.first_slot == PICK_NO_SLOT ? PICK_NO_SLOT : slot);
        seq->tokens[seq->processed + 1 + place] = (pl_token)p->body->vocab_size;
    }
    g->pass.tokens[b->row_count++] = seq->tokens[seq->processed];
    while (--block) g->pass.tokens[b->row_count++] = p->config->mask_token;
    return true;
}

/* The sequences whose blocks were in one pass, and what came of it. */
typedef struct {
    uint32_t first, end;
    head_result result;
} block_pass;

static float *logits_at(const block_pass *pass, const head_sequence *seq, uint32_t place) {
    return pass->result.logits + (seq->first_logit_row + place) * pass->result.logit_stride;
}

/* Adds to the logits at one place of each block the Markov head's biases for the token before. */
static pl_status add_markov_biases(head_group *g, const block_pass *pass, uint32_t place, pl_error *error) {
    batch b = empty_batch(&g->pass);
    for (uint32_t i = pass->first; i < pass->end; i++) {
        const head_sequence *seq = g->sequences[i];
        if (!seq->drafting) continue;
        g->pass.logit_owners[b.row_count] = i;
        g->pass.logit_rows[b.logit_row_count++] = b.row_count;
        g->pass.tokens[b.row_count++] = seq->tokens[seq->processed + place];
    }
    if (!b.row_count) return PL_OK;
    g->pass.spans[b.span_count++] = (batch_span){.row_count = b.row_count};
    head_result biases;
    TRY(head_run_markov(g->shared->head, &b, &biases, error));
    for (uint32_t row = 0, count = head_logit_count(g->shared->config); row < b.row_count; row++) {
        float *logits = logits_at(pass, g->sequences[g->pass.logit_owners[row]], place);
        for (uint32_t i = 0; i < count; i++) logits[i] += biases.logits[row * biases.logit_stride + i];
    }
    return PL_OK;
}

static void propose_at(head_group *g, const pl_draft_round *round, const block_pass *pass, uint32_t index,
                       uint32_t place) {
    const head_provider *p = g->shared;
    const head_sequence *seq = g->sequences[index];
    const head_result *result = &pass->result;
    size_t row = seq->first_logit_row + place;
    float *logits = result->picks ? NULL : head_all_logits(p, logits_at(pass, seq, place));
    if (selector_is_needed(p->config))
        selector_rescore(&p->selector, p->sampler, seq->tokens[seq->processed + place],
                         result->extra ? result->extra + row * result->extra_stride : NULL, logits);
    head_propose(g, round, index, logits, result->picks ? &result->picks[row] : NULL);
}

static pl_status run_blocks(head_group *g, drafting call, const batch *b, block_pass *pass, pl_error *error) {
    head_provider *p = g->shared;
    if (call.first_slot != PICK_NO_SLOT) {
        for (uint32_t i = 0; i < b->logit_row_count; i++) call.round->lengths[g->pass.logit_owners[i]]++;
        return head_run_blocks(p->head, b, NULL, error);
    }
    TRY(head_run_blocks(p->head, b, &pass->result, error));
    for (uint32_t place = 0; place < guesses_in_block(p->config); place++) {
        if (p->config->kind == HEAD_DSPARK) TRY(add_markov_biases(g, pass, place, error));
        for (uint32_t i = pass->first; i < pass->end; i++)
            if (g->sequences[i]->drafting) propose_at(g, call.round, pass, i, place);
    }
    return PL_OK;
}

static pl_status draft(head_group *g, drafting call, pl_error *error) {
    TRY(clear_backlogs(g, error));
    for (block_pass pass = {0}; pass.end < g->count; pass.first = pass.end) {
        batch b = empty_batch(&g->pass);
        if (runner_picks(g->shared->body) && !amends_logits(g->shared->config)) b.picks = g->pass.picks;
        while (pass.end < g->count && (!g->sequences[pass.end]->drafting || add_block(g, call, pass.end, &b)))
            pass.end++;
        head_trim_vocabulary(g, &b);
        if (b.row_count) TRY(run_blocks(g, call, &b, &pass, error));
    }
    return PL_OK;
}

const head_method dflash_method = {MOST_BACKLOG, set_up, tear_down, take, put_rows, draft, save_page, restore};
