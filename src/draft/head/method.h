/* The state of a draft head as a drafter, and the interface between the code that all heads share (head_drafter.c) and
 * each kind of head (dflash.c, mtp.c and assistant.c). *Context* is the target's hidden states, which a head takes as
 * its input. */
#pragma once

#include "draft/drafter_parts.h"
#include "draft/head/selector.h"
#include "draft/target_pages.h"
#include "draft/vocabulary.h"
#include "runner/head.h"

/* Context that no draft has needed yet is saved up and run this many positions at a time, which costs far less than one
 * by one. */
enum { MOST_BACKLOG = PAGE_TOKENS };

typedef struct head_method head_method;

typedef struct {
    const head_method *method;
    draft_head *head;
    const head_config *config;
    runner *body;
    sampler *sampler;
    char *name_space;
    device_slots slots;
    page_pool pool;
    size_t context_width;

    pl_token *token_map; /* with own_tokens: the token of each of the head's logits */
    float *all_logits;   /* with own_tokens: one for each token of the vocabulary */

    selector selector; /* DFlash */
    uint16_t *states;  /* MTP and EAGLE-3: the context at each position of each page, in bfloat16 */
} head_provider;

typedef struct {
    pl_token *tokens; /* the processed ones, then the last draft */
    uint32_t processed, prompt_count, max_count;
    sample_params sampling;
    pl_logit_bias *bias;
    draft_vocabulary vocabulary;

    /* These count the head's own positions. If the sequence joined past its checkpoint, the tokens in between have no
     * context, and the head's positions skip that gap. */
    page_list pages;
    uint32_t held;               /* how many positions it has been given context for */
    uint32_t computed;           /* how many have their keys and values in the pages */
    uint32_t seam;               /* how many come before the gap, or UINT32_MAX if there is none */
    const void *const *borrowed; /* a checkpoint of the first `held`, until it is copied */
    float *feedback;             /* the head's own output from its last step */
    pl_target_pages target;      /* the assistant: where the target's keys and values are */
    float *kept;                 /* the context of up to kept_rows tokens, for the method's own use */

    /* Within a call. */
    uint32_t goal;       /* compute up to here */
    const float *source; /* DFlash: the context from `computed` on */
    size_t source_stride;
    uint32_t first_logit_row; /* DFlash: of its block */
    float survival;
    bool drafting;
} head_sequence;

typedef struct {
    head_provider *shared;
    head_sequence **sequences, **spare;
    uint32_t count, capacity;

    pass_arrays pass;
} head_group;

struct head_method {
    uint32_t kept_rows;
    /* Prepares the provider for this kind of head, and sets the drafter's checkpoint_bytes. */
    pl_status (*set_up)(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error);
    void (*tear_down)(head_provider *p);

    /* Takes in the update's context, and advances each sequence's `held`. The tokens and pages are already in place. */
    pl_status (*take)(head_group *g, const pl_draft_update *update, pl_error *error);
    /* Provides the next pass with a sequence's inputs for `count` positions from `computed` on. */
    void (*put_rows)(head_group *g, head_sequence *seq, uint32_t first_row, uint32_t count);
    /* Drafts for the sequences marked `drafting`. Their pending tokens are in place, and they have pages for the
     * draft. */
    pl_status (*draft)(head_group *g, drafting call, pl_error *error);

    /* save_page writes the checkpoint of the sequence's page `index`, and restore reads a whole checkpoint back.
     * A head that has no state for earlier positions takes no pages, and has neither these nor put_rows. */
    pl_status (*save_page)(head_group *g, const head_sequence *seq, uint32_t index, void *out, pl_error *error);
    pl_status (*restore)(head_provider *p, head_sequence *seq, pl_error *error); /* from `borrowed` */
};

extern const head_method dflash_method, mtp_method, assistant_method;

/* Adds the sequence's next `count` positions to the batch. */
void head_add_span(head_group *g, head_sequence *seq, uint32_t count, batch *b);

/* Takes in context until every sequence is at its goal. */
pl_status head_run_to_goals(head_group *g, pl_error *error);

/* Gives the batch a shortlist if all its logit rows are one sequence's, unless the head has few tokens of its own. */
void head_trim_vocabulary(head_group *g, batch *b);

/* Drafts with a pass for each token. `add_step` adds a sequence's rows for a step, of which the last gets logits. After
 * step 0 that is one row, whose feedback is put in place here. */
typedef void (*step_adder)(head_group *g, head_sequence *seq, uint32_t step, batch *b);
pl_status head_run_steps(head_group *g, const pl_draft_round *round, step_adder add_step, pl_error *error);

/* A logit for each token of the vocabulary, from a row of the head's. The result is valid until the next call. */
float *head_all_logits(const head_provider *p, float *own);

/* Makes a sequence's next proposal from its logits, or from a device's pick. Clears `drafting` if that is its last. */
void head_propose(head_group *g, const pl_draft_round *round, uint32_t index, float *logits, const pick_result *picked);
