/* A trained head as a drafter: DFlash, which proposes a block in one pass, or MTP, which takes a pass for each token.
 * Like a draft model it samples with the request's own settings and noise.
 *
 * A head cannot work out the target's hidden states, so a row that joins past its checkpoint has a gap in its context.
 * It drafts from what it has, as if the two parts were adjacent, and captures only the first. */
#pragma once

#include "model/head.h"
#include "paceline/drafter.h"
#include "sample/sampler.h"

typedef struct {
    draft_head *head;            /* borrowed; made with head_drafter_needs */
    const head_tensors *tensors; /* not needed afterwards */
    const vocab_kernels *vocab;
    pool *threads;
    const char *name_space; /* copied */
    device_slots slots;     /* of the head's backend, if it has any */
} head_drafter_options;

/* What a head needs to serve `rows` rows of a target that was made with these options. */
model_options head_drafter_needs(const head_config *config, model_options target, uint32_t rows);

/* What a row takes for each token. */
uint64_t head_drafter_bytes_per_token(const head_config *config, kv_type kv);

/* Fills in `drafter`. Its groups share the head's pages, so one thread at a time calls all of them. */
pl_status head_drafter_create(const head_drafter_options *options, pl_drafter *drafter, pl_error *error);

/* Dispose of its groups first. Also accepts a zeroed struct. */
void head_drafter_destroy(pl_drafter *drafter);
