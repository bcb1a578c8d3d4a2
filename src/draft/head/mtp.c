/* Drafting with a multi-token prediction (MTP) or EAGLE-3 head. Position p of the head pairs the target's hidden state
 * at p with the token at p + 1, and guesses the token after that. Where the target has no hidden state yet, the head's
 * own output stands in for it.
 *
 * A sequence keeps the target's hidden states, and they are its checkpoint. The head's keys and values could not serve,
 * because those of a prefix's last position depend on a token beyond the prefix. With one layer they are cheap to
 * compute again. */
#include <string.h>

#include "base/half.h"
#include "base/mem.h"
#include "draft/head/method.h"

static size_t page_bytes(const head_provider *p) {
    return PAGE_TOKENS * p->context_width * sizeof *p->states;
}

static uint16_t *state_at(const head_provider *p, const head_sequence *seq, uint32_t position) {
    return p->states +
           ((size_t)seq->pages.ids[position / PAGE_TOKENS] * PAGE_TOKENS + position % PAGE_TOKENS) * p->context_width;
}

static pl_status set_up(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error) {
    (void)tensors;
    drafter->checkpoint_bytes = page_bytes(p);
    p->slots = (device_slots){0}; /* each pass takes its context from the host */
    p->states = mem_map(p->pool.count * page_bytes(p));
    return p->states ? PL_OK : error_no_memory(error);
}

static void tear_down(head_provider *p) {
    if (p->states) mem_unmap(p->states, p->pool.count * page_bytes(p));
}

/* A position past the context is in a chained pass, and has the head's feedback instead. */
static void put_rows(head_group *g, head_sequence *seq, uint32_t first_row, uint32_t count) {
    const head_provider *p = g->shared;
    for (uint32_t i = 0, position = seq->computed; i < count; i++, position++) {
        const uint16_t *state = position < seq->held ? state_at(p, seq, position) : NULL;
        for (size_t j = 0; state && j < p->context_width; j++) seq->kept[j] = bf16_to_float(state[j]);
        if (state) head_put_context(p->head, first_row + i, 1, seq->kept, p->context_width);
        uint32_t gap = position + 1 < seq->seam ? 0 : seq->processed - seq->held;
        g->pass.tokens[first_row + i] = seq->tokens[position + 1 + gap];
    }
}

static pl_status take(head_group *g, const pl_draft_update *update, pl_error *error) {
    const head_provider *p = g->shared;
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        for (size_t t = 0; t < update->lengths[i]; t++) {
            const float *context = update->context[i] + t * update->context_stride;
            uint16_t *state = state_at(p, seq, seq->held++);
            for (size_t j = 0; j < p->context_width; j++) state[j] = bf16_from_float(context[j]);
        }
        seq->goal = seq->held > seq->computed + MOST_BACKLOG ? seq->held - 1 : 0;
    }
    return head_run_to_goals(g, error);
}

static pl_status save_page(head_group *g, const head_sequence *seq, uint32_t index, void *out, pl_error *error) {
    (void)error;
    memcpy(out, state_at(g->shared, seq, index * PAGE_TOKENS), page_bytes(g->shared));
    return PL_OK;
}

static pl_status restore(head_provider *p, head_sequence *seq, pl_error *error) {
    (void)error;
    for (uint32_t i = 0; i * PAGE_TOKENS < seq->held; i++)
        memcpy(state_at(p, seq, i * PAGE_TOKENS), seq->borrowed[i], page_bytes(p));
    return PL_OK;
}

/* A short backlog of context is run in the same pass as the first proposal. A longer one is run here first. */
static pl_status shorten_backlogs(head_group *g, pl_error *error) {
    uint32_t share = MIN(g->shared->body->max_rows / g->count, PL_DRAFT_MAX_DEPTH / 4);
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        seq->goal = seq->drafting && seq->held - seq->computed > share ? seq->held - 1 : 0;
    }
    return head_run_to_goals(g, error);
}

static void add_step(head_group *g, head_sequence *seq, uint32_t step, batch *b) {
    head_add_span(g, seq, seq->held + step - seq->computed, b);
}

static pl_status draft(head_group *g, drafting call, pl_error *error) {
    TRY(shorten_backlogs(g, error));
    pl_status status = head_run_steps(g, call.round, add_step, error);
    /* Keys and values stay valid only where both the hidden state and the token came from the target. */
    for (uint32_t i = 0; i < g->count; i++)
        if (g->sequences[i]->held)
            g->sequences[i]->computed = MIN(g->sequences[i]->computed, g->sequences[i]->held - 1);
    return status;
}

const head_method mtp_method = {1, set_up, tear_down, take, put_rows, draft, save_page, restore};
