/* The helpers that the draft model and the draft heads share. */
#include "draft/drafter_parts.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"

pl_status pages_reserve(page_pool *supply, page_list *pages, uint32_t positions, pl_error *error) {
    while (pages->count * PAGE_TOKENS < positions) {
        if (!supply->free_count && supply->touched == supply->count)
            return error_set(error, PL_ERR_MEMORY, "the drafter's pool is full");
        pages->ids[pages->count++] = supply->free_count ? supply->free[--supply->free_count] : supply->touched++;
    }
    return PL_OK;
}

void pages_release(page_pool *supply, page_list *pages) {
    while (pages->count) supply->free[supply->free_count++] = pages->ids[--pages->count];
    mem_free(pages->ids);
}

sample_params sample_params_of_row(const pl_draft_row *row) {
    sample_params params = sample_params_off();
    params.seed = row->seed;
    params.temperature = row->temperature;
    params.top_k = row->top_k;
    params.top_p = row->top_p;
    params.min_p = row->min_p;
    if (row->typical_p > 0) params.typical_p = (float)row->typical_p;
    params.repeat_penalty = row->repeat_penalty;
    params.repeat_last_n = row->repeat_last_n;
    params.presence_penalty = row->presence_penalty;
    params.frequency_penalty = row->frequency_penalty;
    params.bias = row->logit_bias;
    params.bias_count = row->logit_bias_count;
    return params;
}

sample_params sample_params_copy(const pl_draft_row *row, uint32_t vocab_size, pl_logit_bias *bias) {
    sample_params params = sample_params_of_row(row);
    params.bias = bias;
    params.bias_count = 0;
    for (size_t i = 0; i < row->logit_bias_count; i++)
        if ((uint32_t)row->logit_bias[i].token < vocab_size) bias[params.bias_count++] = row->logit_bias[i];
    return params;
}

pl_status choose_proposal(sampler *s, const pick_result *picked, float *logits, const sample_params *params,
                          const sample_history *history, pl_token *token, float *confidence, pl_error *error) {
    float logprob;
    if (picked) {
        TRY(sampler_take_pick(picked, token, error));
        logprob = picked->logprob;
    } else {
        TRY(sampler_choose(s, logits, params, history, token, error));
        TRY(sampler_score(s, logits, *token, &logprob, NULL, 0, error));
    }
    *confidence = MIN(expf(logprob), 1);
    return PL_OK;
}

bool pass_arrays_alloc(pass_arrays *a, uint32_t tokens, uint32_t spans, uint32_t logit_rows) {
    *a = (pass_arrays){
        .tokens = mem_zalloc(tokens, sizeof *a->tokens),
        .spans = mem_alloc(spans, sizeof *a->spans),
        .logit_rows = mem_alloc(logit_rows, sizeof *a->logit_rows),
        .logit_owners = mem_alloc(logit_rows, sizeof *a->logit_owners),
        .picks = mem_alloc(logit_rows, sizeof *a->picks),
    };
    return a->tokens && a->spans && a->logit_rows && a->logit_owners && a->picks;
}

void pass_arrays_free(pass_arrays *a) {
    mem_free(a->tokens);
    mem_free(a->spans);
    mem_free(a->logit_rows);
    mem_free(a->logit_owners);
    mem_free(a->picks);
}

pl_status draft_into_buffer(drafting_call draft, void *group, uint32_t sequences, const device_slots *slots,
                            const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error) {
    size_t first = ((uintptr_t)buffer->memory - (uintptr_t)slots->memory) / sizeof(pl_token);
    bool is_inside = first < slots->count && first + (size_t)sequences * PL_DRAFT_MAX_DEPTH <= slots->count;
    if (is_inside && strcmp(buffer->device, slots->device) == 0)
        return draft(group, (drafting){round, (int32_t)first}, error);
    if (strcmp(buffer->device, "cpu") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "the drafter cannot write to that buffer on %s", buffer->device);
    pl_draft_round into_buffer = *round;
    into_buffer.tokens = buffer->memory;
    into_buffer.confidence = NULL;
    return draft(group, (drafting){&into_buffer, PICK_NO_SLOT}, error);
}
