/* What the rows of a head (head_drafter.c) share with its method (dflash.c or mtp.c). */
#pragma once

#include "draft/head/head_drafter.h"
#include "draft/head/selector.h"
#include "draft/row_parts.h"

/* Context that no draft has needed yet is taken in this many positions at a time, which costs far less than singly. */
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

    selector selector; /* DFlash */
    uint16_t *states;  /* MTP: the target's output at each position of each page, in bfloat16 */
} head_provider;

typedef struct {
    pl_token *tokens; /* the processed ones, then the last draft */
    uint32_t processed, prompt_count, max_count;
    sample_params sampling;
    pl_logit_bias *bias;

    /* The head's own positions, which skip any gap. */
    page_list pages;
    uint32_t held;               /* those whose context it was given */
    uint32_t computed;           /* those whose keys and values are in the pages */
    uint32_t seam;               /* those before the gap, or UINT32_MAX */
    const void *const *borrowed; /* a checkpoint of the first `held`, until it is copied */
    float *kept;                 /* the method's kept_rows rows of context */

    /* Within a call. */
    uint32_t goal;       /* compute up to here */
    const float *source; /* DFlash: the context from `computed` on */
    size_t source_stride;
    float survival;
    bool drafting;
} head_row;

typedef struct {
    head_provider *shared;
    head_row **rows, **spare_rows;
    uint32_t count, max_rows;

    pass_arrays pass;
} head_group;

struct head_method {
    const char *name;
    uint32_t kept_rows;
    /* Sets the drafter's checkpoint_bytes. */
    pl_status (*set_up)(head_provider *p, const head_tensors *tensors, pl_drafter *drafter, pl_error *error);
    void (*tear_down)(head_provider *p);

    /* Advances each row's `held` over the update. Its tokens and pages are in place. */
    pl_status (*take)(head_group *g, const pl_draft_update *update, pl_error *error);
    /* Provides the next pass with a row's inputs for `count` positions from `computed` on. */
    void (*put_rows)(head_group *g, head_row *row, uint32_t first_row, uint32_t count);
    /* For the rows that are drafting, whose pending tokens are in place and which have pages for it. */
    pl_status (*draft)(head_group *g, drafting call, pl_error *error);

    /* Of the row's page `index`. */
    pl_status (*save_page)(head_group *g, const head_row *row, uint32_t index, void *out, pl_error *error);
    pl_status (*restore)(head_provider *p, head_row *row, pl_error *error); /* from `borrowed` */
};

extern const head_method dflash_method, mtp_method;

/* Adds the row's next `count` positions. */
void head_add_span(head_group *g, head_row *row, uint32_t count, batch *b);

/* Takes in context until every row is at its goal. */
pl_status head_run_to_goals(head_group *g, pl_error *error);

/* Makes a row's next proposal from its logits, or from a device's pick. Clears `drafting` if that is its last. */
void head_propose(head_group *g, const pl_draft_round *round, uint32_t index, float *logits, const pick_result *picked);
