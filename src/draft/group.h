/* The engine's side of one drafter's row group: who has which row, the arrays that calls take, and the checks on what
 * comes back. A drafter that fails or lies loses the rows concerned, so nothing here can fail once it is open. */
#pragma once

#include "draft/request.h"

typedef struct {
    const pl_drafter *drafter;
    void *handle;   /* NULL once the drafter has lost count of its rows */
    uint32_t index; /* of its seat in a request */
    uint32_t vocab_size;
    kv_cache *cache;
    kv_name_space name_space;
    const device_slots *slots; /* NULL, or the drafter's buffer is there from first_slot on */
    uint32_t first_slot;
    bool on_device; /* the drafter took the last buffer there that it was offered, or has yet to be offered one */

    draft_request **members;
    uint32_t count;

    /* By row. */
    pl_token *pending, *tokens;
    uint32_t *depth, *steps, *lengths, *verified_counts;
    float *confidence;
    uint8_t *sources;
    const pl_token **kept;
    const float **context;
    const pl_draft_verified **verified;
} draft_group;

typedef enum {
    CALL_DRAFT,
    CALL_DRAFT_DEVICE, /* or draft, if the drafter lacks or declines it */
    CALL_PREVIEW,
} draft_call;

/* The drafter's columns of a pass's context; `values` is NULL if it has no taps. */
typedef struct {
    const float *values;
    size_t stride;
} draft_context;

static inline draft_seat *group_seat(const draft_group *g, draft_request *r) {
    return &r->seats[g->index];
}

/* Takes `drafter`, `index`, `cache` and `slots` from `g`. group_close is due after a failure too. */
pl_status group_open(draft_group *g, const pl_draft_setup *setup, pl_error *error);
void group_close(draft_group *g);

/* Gives the request a row at its computed length, or detaches it. `hit` is this step's, or NULL. */
void group_join(draft_group *g, draft_request *r, const kv_hit *hit);

/* Filters out the members whose seats are no longer held. */
void group_sweep(draft_group *g);

/* Gives the members that decode the filled tokens before their pending one, if the drafter can take them before the
 * target has. */
void group_consume_fill(draft_group *g);

/* Whether the request has a row, with nothing but the pending token left to take in. */
static inline bool group_is_current(const draft_group *g, draft_request *r) {
    return group_seat(g, r)->state == SEAT_HELD && group_seat(g, r)->processed + 1 == r->sequence->known;
}

/* Asks each member that is in_round, or previewed for a preview, for `asked` proposals, and fills in its seat. */
void group_draft(draft_group *g, draft_call call, float floor);

/* Turns the queued proposals into ids. Without `slots` they are lost. */
void group_resolve(draft_group *g, const pl_token *slots);

/* Ends the round, if there is one. The members' sequences have committed this step's rows. */
void group_commit(draft_group *g, draft_context context, bool with_candidates);

/* Brings up to date the members that are behind their sequences: those with prompt rows, or the others. */
void group_consume(draft_group *g, draft_context context, bool prompts);

/* Tells the drafter that a member's request has ended, and takes its row. */
void group_finish(draft_group *g, draft_request *r);
