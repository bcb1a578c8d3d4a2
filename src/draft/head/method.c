/* The steps that the kinds of draft head share: running their context through the head, and choosing proposals. */
#include "draft/head/method.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"

void head_add_span(head_group *g, head_sequence *seq, uint32_t count, batch *b) {
    g->shared->method->put_rows(g, seq, b->row_count, count);
    g->pass.spans[b->span_count++] = (batch_span){b->row_count, count, seq->computed, .pages = seq->pages.ids};
    b->row_count += count;
    seq->computed += count;
}

/* After a failed pass, the sequences that took no part in the drafter's call stay in the group, but their pages may
 * hold anything. That is good enough for their own guesses, but must never be stored as a checkpoint. */
static void distrust_pages(head_group *g) {
    for (uint32_t i = 0; i < g->count; i++) {
        g->sequences[i]->computed = MAX(g->sequences[i]->computed, g->sequences[i]->goal);
        g->sequences[i]->seam = 0;
    }
}

pl_status head_run_to_goals(head_group *g, pl_error *error) {
    for (;;) {
        batch b = empty_batch(&g->pass);
        for (uint32_t i = 0; i < g->count && b.row_count < g->shared->body->max_rows; i++) {
            head_sequence *seq = g->sequences[i];
            if (seq->computed < seq->goal)
                head_add_span(g, seq, MIN(seq->goal - seq->computed, g->shared->body->max_rows - b.row_count), &b);
        }
        if (!b.row_count) return PL_OK;
        pl_status status = head_take_in(g->shared->head, &b, error);
        if (status != PL_OK) distrust_pages(g);
        TRY(status);
    }
}

void head_trim_vocabulary(head_group *g, batch *b) {
    const head_config *config = g->shared->config;
    const uint32_t *owners = g->pass.logit_owners;
    if (config->own_tokens || !b->logit_row_count || owners[0] != owners[b->logit_row_count - 1]) return;
    head_sequence *seq = g->sequences[owners[0]];
    b->shortlist = vocabulary_trim(&seq->vocabulary, config->vocab_size, seq->tokens, seq->processed + 1);
}

pl_status head_run_steps(head_group *g, const pl_draft_round *round, step_adder add_step, pl_error *error) {
    const head_provider *p = g->shared;
    for (uint32_t step = 0;; step++) {
        batch b = empty_batch(&g->pass);
        for (uint32_t i = 0; i < g->count; i++) {
            head_sequence *seq = g->sequences[i];
            if (!seq->drafting) continue;
            if (step) head_put_feedback(p->head, b.row_count, seq->feedback);
            add_step(g, seq, step, &b);
            g->pass.logit_owners[b.logit_row_count] = i;
            g->pass.logit_rows[b.logit_row_count++] = b.row_count - 1;
        }
        if (!b.row_count) return PL_OK;
        head_trim_vocabulary(g, &b);
        head_result result;
        TRY(head_run_step(p->head, &b, step > 0, &result, error));
        for (uint32_t i = 0; i < b.logit_row_count; i++) {
            memcpy(g->sequences[g->pass.logit_owners[i]]->feedback, result.extra + i * result.extra_stride,
                   head_feedback_width(p->head) * sizeof(float));
            head_propose(g, round, g->pass.logit_owners[i], head_all_logits(p, result.logits + i * result.logit_stride),
                         NULL);
        }
    }
}

float *head_all_logits(const head_provider *p, float *own) {
    if (!p->token_map) return own;
    for (uint32_t token = 0; token < p->config->vocab_size; token++) p->all_logits[token] = -INFINITY;
    for (uint32_t i = 0; i < p->config->own_tokens; i++) p->all_logits[p->token_map[i]] = own[i];
    return p->all_logits;
}

/* If the logits leave nothing to choose, this sequence's draft ends, and the others go on. */
void head_propose(head_group *g, const pl_draft_round *round, uint32_t index, float *logits,
                  const pick_result *picked) {
    head_sequence *seq = g->sequences[index];
    uint32_t known = seq->processed + 1 + round->lengths[index];
    sample_history history = {seq->tokens, seq->prompt_count, known};
    float confidence;
    seq->drafting = choose_proposal(g->shared->sampler, picked, logits, &seq->sampling, &history, &seq->tokens[known],
                                    &confidence, NULL) == PL_OK;
    if (!seq->drafting) return;
    round->tokens[next_place(round, index)] = seq->tokens[known];
    if (round->confidence) round->confidence[next_place(round, index)] = confidence;
    seq->survival *= confidence;
    seq->drafting = ++round->lengths[index] < round->depth[index] && seq->survival >= round->floor;
}
