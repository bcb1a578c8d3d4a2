/* A trained draft head, loaded into its target's backend. It is a short list of ordinary layers, and runs the same
 * forward pass as any model. Like a runner it owns pages and knows no sequences. */
#pragma once

#include "loader/head.h"
#include "runner/model.h"

typedef struct draft_head draft_head;

/* By logit row, and valid until the head's next pass. With picks, there are only those. */
typedef struct {
    float *logits; /* head_logit_count of them, before the config's scale and cap; the caller may write to them */
    size_t logit_stride;
    const float *extra; /* after a step, the feedback; after DFlash2's blocks, the selector's weights; or NULL */
    size_t extra_stride;
    const pick_result *picks;
} head_result;

/* `target` is from model_create and must outlive the head. `tensors` is not needed afterwards. */
pl_status head_create(runner *target, const head_config *config, const head_tensors *tensors,
                      const model_options *options, draft_head **out, pl_error *error);
void head_destroy(draft_head *head);

const head_config *head_config_of(const draft_head *head);

/* For its sizes, whether it picks, and its pages. Its passes are the ones below. */
runner *head_body(const draft_head *head);

/* The size of its *feedback*: its own output, which stands in for the target's hidden states in a chained pass. */
uint32_t head_feedback_width(const draft_head *head);

/* Finishes the backend's work, as reading or writing a page needs. */
pl_status head_wait(draft_head *head, pl_error *error);

/* Gives rows of the next pass their context: tap_count times the width. `values` is free on return. */
void head_put_context(draft_head *head, uint32_t first_row, uint32_t rows, const float *values, size_t stride);

/* The same for one row of a chained pass. */
void head_put_feedback(draft_head *head, uint32_t row, const float *values);

/* Writes keys and values for the rows' context. A head that drafts in steps also reads their tokens, each the one after
 * its context's. On a backend that picks, a head that drafts blocks does not wait. */
pl_status head_take_in(draft_head *head, const batch *rows, pl_error *error);

/* Each span is one block, and takes no context. Without `result` the pass is only queued, and leaves its picks in
 * their slots. */
pl_status head_run_blocks(draft_head *head, const batch *rows, head_result *result, pl_error *error);

/* As head_take_in, with logits. A `chained` pass reads the feedback in place of the context. */
pl_status head_run_step(draft_head *head, const batch *rows, bool chained, head_result *result, pl_error *error);

/* DSpark: gives, as logits, the biases for what follows each row's token. The blocks' logits stay valid. */
pl_status head_run_markov(draft_head *head, const batch *rows, head_result *result, pl_error *error);
