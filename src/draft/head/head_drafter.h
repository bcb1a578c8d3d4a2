/* A trained head as a drafter: DFlash and DSpark propose a block of tokens in one pass, and the others take a pass for
 * each token. Like a draft model, it samples with the request's own settings and noise.
 *
 * A head cannot work out the target's hidden states itself, so a sequence that joins past its checkpoint has a gap in
 * its context. The head then drafts as if the parts before and after the gap were adjacent, and stores checkpoints only
 * for the part before it. */
#pragma once

#include "paceline/drafter.h"
#include "runner/head.h"
#include "sample/sampler.h"

typedef struct {
    draft_head *head;            /* borrowed; made with head_drafter_needs */
    const head_tensors *tensors; /* not needed afterwards */
    const vocab_kernels *vocab;
    pool *threads;
    const char *name_space; /* copied */
    device_slots slots;     /* of the head's backend, if it has any */
} head_drafter_options;

/* The options that a head needs in order to serve that many sequences of a target that was made with `target`. */
model_options head_drafter_needs(const head_config *config, model_options target, uint32_t sequences);

/* The memory that the head needs for each token of a sequence. */
uint64_t head_drafter_bytes_per_token(const head_config *config, const model_config *body, kv_type kv);

/* Fills in `drafter`. Its groups share the head's pages, so one thread at a time calls all of them. */
pl_status head_drafter_create(const head_drafter_options *options, pl_drafter *drafter, pl_error *error);

/* Dispose of its groups first. Also accepts a zeroed struct. */
void head_drafter_destroy(pl_drafter *drafter);
