/* What the drafters that run weights have in common: pages, sampling, passes and the bookkeeping of the contract. */
#pragma once

#include "model/runner.h"
#include "paceline/drafter.h"
#include "sample/sampler.h"

/* Hands out a runner's page ids, low ones first. */
typedef struct {
    uint32_t *free, free_count; /* room for `count` */
    uint32_t touched, count;    /* pages from `touched` on have never been used */
} page_pool;

typedef struct {
    uint32_t *ids, count;
} page_list;

/* Extends the list, which has the room, to hold that many positions. */
pl_status pages_reserve(page_pool *supply, page_list *pages, uint32_t positions, pl_error *error);

/* Gives the pages back, and frees the list. */
void pages_release(page_pool *supply, page_list *pages);

/* The settings with which the engine samples a row. It borrows the row's logit_bias. */
sample_params sample_params_of_row(const pl_draft_row *row);

/* The same with a copy, in `bias`, of the entries for tokens below vocab_size. */
sample_params sample_params_copy(const pl_draft_row *row, uint32_t vocab_size, pl_logit_bias *bias);

/* A proposal and its confidence: the device's if it `picked`, and otherwise sampled from `logits`. */
pl_status choose_proposal(sampler *s, const pick_result *picked, float *logits, const sample_params *params,
                          const sample_history *history, pl_token *token, float *confidence, pl_error *error);

/* The arrays behind a group's batch. */
typedef struct {
    pl_token *tokens;
    batch_span *spans;
    uint32_t *logit_rows, *logit_owners; /* an owner is a row of the group */
    pick *picks;
} pass_arrays;

/* False when out of memory. pass_arrays_free is due either way. */
bool pass_arrays_alloc(pass_arrays *a, uint32_t tokens, uint32_t spans, uint32_t logit_rows);
void pass_arrays_free(pass_arrays *a);

static inline batch empty_batch(const pass_arrays *a) {
    return (batch){.tokens = a->tokens, .spans = a->spans, .logit_rows = a->logit_rows};
}

/* A call that drafts. */
typedef struct {
    const pl_draft_round *round;
    int32_t first_slot; /* of the buffer, or PICK_NO_SLOT if the proposals go to `round` */
} drafting;

typedef pl_status (*drafting_call)(void *group, drafting call, pl_error *error);

/* Serves draft_device for a group of `rows` rows: in slots if the buffer lies among them, or else in host memory. */
pl_status draft_into_buffer(drafting_call draft, void *group, uint32_t rows, const device_slots *slots,
                            const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error);

/* Where a row's next proposal goes. */
static inline size_t next_place(const pl_draft_round *round, uint32_t row) {
    return (size_t)row * PL_DRAFT_MAX_DEPTH + round->lengths[row];
}
