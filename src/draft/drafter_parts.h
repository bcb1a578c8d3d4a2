/* What the drafters that run a network have in common, a draft model and a draft head alike: a pool of pages, the
 * sampling of proposals, and the arrays of a batch. */
#pragma once

#include "paceline/drafter.h"
#include "runner/runner.h"
#include "sample/sampler.h"

/* Hands out a runner's page ids, low ones first. */
typedef struct {
    uint32_t *free, free_count; /* a stack with room for `count` ids */
    uint32_t touched, count;    /* pages from `touched` on have never been used */
} page_pool;

typedef struct {
    uint32_t *ids, count;
} page_list;

/* Adds pages to the list until they cover that many positions. Its array must have room for them. */
pl_status pages_reserve(page_pool *supply, page_list *pages, uint32_t positions, pl_error *error);

/* Gives the pages back, and frees the list. */
void pages_release(page_pool *supply, page_list *pages);

/* The settings with which the engine samples a sequence. The result borrows `row`'s logit_bias. */
sample_params sample_params_of_row(const pl_draft_row *row);

/* The same, but it copies to `bias` the entries of logit_bias whose tokens are below vocab_size, and borrows
 * nothing. */
sample_params sample_params_copy(const pl_draft_row *row, uint32_t vocab_size, pl_logit_bias *bias);

/* Gives a proposal and its confidence. It takes the device's choice if `picked` is not NULL, and otherwise samples from
 * `logits`. */
pl_status choose_proposal(sampler *s, const pick_result *picked, float *logits, const sample_params *params,
                          const sample_history *history, pl_token *token, float *confidence, pl_error *error);

/* The arrays behind a group's batch. */
typedef struct {
    pl_token *tokens;
    batch_span *spans;
    uint32_t *logit_rows, *logit_owners; /* for each logit row: its row in the batch, and its sequence in the group */
    pick *picks;
} pass_arrays;

/* Returns false when out of memory. Call pass_arrays_free either way. */
bool pass_arrays_alloc(pass_arrays *a, uint32_t tokens, uint32_t spans, uint32_t logit_rows);
void pass_arrays_free(pass_arrays *a);

static inline batch empty_batch(const pass_arrays *a) {
    return (batch){.tokens = a->tokens, .spans = a->spans, .logit_rows = a->logit_rows};
}

/* The arguments of a call that drafts, whether into host memory or into slots on the device. */
typedef struct {
    const pl_draft_round *round;
    int32_t first_slot; /* the first slot to write to, or PICK_NO_SLOT if the proposals go to round->tokens */
} drafting;

typedef pl_status (*drafting_call)(void *group, drafting call, pl_error *error);

/* Implements pl_drafter.draft_device with `draft`, for a group of that many sequences. The proposals go to the device's
 * slots if the buffer lies among them, or to the buffer itself if it is in host memory. Any other buffer is
 * declined. */
pl_status draft_into_buffer(drafting_call draft, void *group, uint32_t sequences, const device_slots *slots,
                            const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error);

/* The index of a sequence's next proposal in the arrays of `round`. */
static inline size_t next_place(const pl_draft_round *round, uint32_t seq) {
    return (size_t)seq * PL_DRAFT_MAX_DEPTH + round->lengths[seq];
}
