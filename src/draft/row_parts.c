#include "draft/row_parts.h"

#include <string.h>

#include "base/mem.h"

pl_status pages_reserve(page_pool *pool, page_list *pages, uint32_t positions, pl_error *error) {
    while (pages->count * PAGE_TOKENS < positions) {
        if (!pool->free_count && pool->touched == pool->count)
            return error_set(error, PL_ERR_MEMORY, "the drafter's pool is full");
        pages->ids[pages->count++] = pool->free_count ? pool->free[--pool->free_count] : pool->touched++;
    }
    return PL_OK;
}

void pages_release(page_pool *pool, page_list *pages) {
    while (pages->count) pool->free[pool->free_count++] = pages->ids[--pages->count];
    mem_free(pages->ids);
}

sample_params sample_params_of_row(const pl_draft_row *row) {
    return (sample_params){
        .seed = row->seed,
        .temperature = row->temperature,
        .top_k = row->top_k,
        .top_p = row->top_p,
        .min_p = row->min_p,
        .repeat_penalty = row->repeat_penalty,
        .repeat_last_n = row->repeat_last_n,
        .presence_penalty = row->presence_penalty,
        .frequency_penalty = row->frequency_penalty,
        .bias = row->logit_bias,
        .bias_count = row->logit_bias_count,
    };
}

sample_params sample_params_copy(const pl_draft_row *row, uint32_t vocab_size, pl_logit_bias *bias) {
    sample_params params = sample_params_of_row(row);
    params.bias = bias;
    params.bias_count = 0;
    for (size_t i = 0; i < row->logit_bias_count; i++)
        if ((uint32_t)row->logit_bias[i].token < vocab_size) bias[params.bias_count++] = row->logit_bias[i];
    return params;
}

pl_status draft_into_buffer(drafting_call draft, void *group, uint32_t rows, const device_slots *slots,
                            const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error) {
    size_t first = ((uintptr_t)buffer->memory - (uintptr_t)slots->memory) / sizeof(pl_token);
    bool is_inside = first < slots->count && first + (size_t)rows * PL_DRAFT_MAX_DEPTH <= slots->count;
    if (is_inside && strcmp(buffer->device, slots->device) == 0)
        return draft(group, (drafting){round, (int32_t)first}, error);
    if (strcmp(buffer->device, "cpu") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "the drafter cannot write to that buffer on %s", buffer->device);
    pl_draft_round into_buffer = *round;
    into_buffer.tokens = buffer->memory;
    into_buffer.confidence = NULL;
    return draft(group, (drafting){&into_buffer, PICK_NO_SLOT}, error);
}
