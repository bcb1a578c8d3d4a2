/* The engine's side of one drafter's group of sequences, which the public contract (paceline/drafter.h) calls rows. It
 * tracks which request is which sequence, builds the arrays that the drafter's calls take, and checks the answers.
 *
 * A drafter that fails or breaks the contract is detached from the requests concerned, so once a group is open, nothing
 * here can fail. */
#pragma once

#include "draft/checkpoint.h"
#include "draft/request.h"

typedef struct draft_group {
    const pl_drafter *drafter;
    void *handle;           /* the drafter's group; NULL once the drafter has miscounted its sequences */
    uint32_t drafter_index; /* which entry of a request's `members` belongs to this group */
    uint32_t vocab_size;
    checkpoint_store checkpoints;
    const struct draft_group *lookup; /* the lookup drafter's group, if that is an earlier one */
    const device_slots *slots;        /* NULL, or the device's slots, of which this drafter's start at first_slot */
    uint32_t first_slot;
    /* the drafter accepted the last device buffer that it was offered, or has not been offered one yet */
    bool on_device;

    draft_request **requests;
    uint32_t count;

    /* The arguments of the drafter's calls, indexed by sequence. */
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
    CALL_DRAFT_DEVICE, /* falls back to `draft` if the drafter lacks or declines it */
    CALL_PREVIEW,
} draft_call;

/* The hidden states that this drafter asked for, within those of the pass. `values` is NULL if it asked for none. */
typedef struct {
    const float *values;
    size_t stride;
} draft_context;

static inline draft_member *group_member(const draft_group *g, draft_request *r) {
    return &r->members[g->drafter_index];
}

/* The caller has set `drafter`, `drafter_index`, `lookup` and `slots` in `g`. Call group_close even if this fails. */
pl_status group_open(draft_group *g, kv_cache *cache, const pl_draft_setup *setup, pl_error *error);
void group_close(draft_group *g);

/* Adds the request to the group at its computed length, or detaches it if that fails. `hit` is the cache hit that
 * started the request in this step, or NULL. */
void group_join(draft_group *g, draft_request *r, const kv_hit *hit);

/* Removes from the group the requests whose state is no longer MEMBER_JOINED. */
void group_sweep(draft_group *g);

/* Gives the drafter the tokens that fill emitted before each decoding request's pending token. It does nothing for a
 * drafter that needs the target's hidden states, since the target has not run these tokens yet. */
void group_consume_fill(draft_group *g);

/* Whether the request is in the group, and the drafter has taken in all of its tokens but the pending one. */
static inline bool group_is_current(const draft_group *g, draft_request *r) {
    return group_member(g, r)->state == MEMBER_JOINED && group_member(g, r)->processed + 1 == r->sequence->known;
}

/* How many tokens the drafter would have to compute before it could draft for a request that is in the group. */
static inline uint32_t group_backlog(const draft_group *g, draft_request *r) {
    return g->drafter->backlog ? g->drafter->backlog(g->handle, group_member(g, r)->index) : 0;
}

/* Calls the drafter for the members marked in_round, or marked previewed if this is a preview. Each is asked for
 * `asked` proposals, and the answer is written to its draft_member. */
void group_draft(draft_group *g, draft_call call, float floor);

/* Replaces proposals that name slots with the token ids in those slots. If `slots` is NULL, they are dropped. */
void group_resolve(draft_group *g, const pl_token *slots);

/* Tells the drafter which tokens were kept, which ends its round if it had one. The requests have already committed
 * this step's rows to the cache. */
void group_commit(draft_group *g, draft_context context, bool with_candidates);

/* Gives the drafter the tokens that it has not seen: those of the requests that are in their prompts if `prompts` is
 * set, and otherwise those of the requests that decode. */
void group_consume(draft_group *g, draft_context context, bool prompts);

/* Stores the request's drafter state in the prefix cache, as checkpoint_capture does. */
void group_capture(const draft_group *g, draft_request *r, bool partial);

/* Tells the drafter that a request has ended, and removes it from the group. */
void group_finish(draft_group *g, draft_request *r);
