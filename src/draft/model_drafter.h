/* A small model as a drafter. It samples with the request's own settings and noise, so where its logits are near the
 * target's it makes the same choice at any temperature. Its checkpoints are its pages of keys and values.
 *
 * On a CPU it computes nothing until it is asked for a draft, and of a long text only the start and the end. Each of
 * its passes also takes in the tokens that lookup expects next, so where the two agree one pass makes several
 * proposals.
 *
 * On a device that picks tokens, draft_device queues a chain of passes, each of which takes its token from the slot
 * that the one before it filled. Only `draft` waits for the device. There the drafter keeps no checkpoints, because
 * each page would cost a wait and a transfer. */
#pragma once

#include "paceline/drafter.h"
#include "runner/runner.h"
#include "sample/sampler.h"

enum {
    MODEL_DRAFTER_STATES = 2,     /* recurrent blocks that each sequence takes, if the model has any */
    MODEL_DRAFTER_LOGIT_ROWS = 8, /* it can use this many for one sequence */
};

/* The values of pl_draft_round.sources. */
enum { MODEL_DRAFTER_OWN, MODEL_DRAFTER_FROM_LOOKUP };

typedef struct {
    runner *model; /* borrowed; it needs a logit row for each sequence of a group, and more rows than that */
    const vocab_kernels *vocab;
    pool *threads;
    const char *name_space; /* copied */
    uint32_t max_positions; /* it proposes nothing past these; 0 is no limit */
    device_slots slots;     /* of the model's backend, if it has any */
} model_drafter_options;

/* Fills in `drafter`. Its groups share the model's pages, so one thread at a time calls all of them. */
pl_status model_drafter_create(const model_drafter_options *options, pl_drafter *drafter, pl_error *error);

/* Dispose of its groups first. Also accepts a zeroed struct. */
void model_drafter_destroy(pl_drafter *drafter);
