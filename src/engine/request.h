/* One request's state inside the engine, and the functions that turn its tokens into events. The submitting thread
 * creates it. Once it is queued, all but the marked fields belong to the engine thread, which also destroys it. */
#pragma once

#include <stdatomic.h>

#include "engine/config.h"
#include "engine/mailbox.h"
#include "engine/request_spec.h"
#include "engine/timeline.h"
#include "sched/sched.h"

/* What a request shares with its siblings: the salt under which their pages are cached. */
typedef struct {
    _Atomic uint32_t members;
    kv_salt salt;
} sibling_set;

struct engine_request {
    sched_sequence sequence; /* first, so that a pointer to it is a pointer to the request */
    pl_token *tokens;        /* room for the prompt, which any thread may read, and the longest output */
    sibling_set *siblings;
    bool is_first_in_group; /* it has neither a sibling nor a peer before it */
    store_request *disk;    /* NULL without a disk tier, and once the request has finished */

    uint32_t max_tokens, min_tokens, top_logprobs;
    bool logprobs;
    /* The first prompt position that gets an event, and the first whose event has logits. prompt_count means none. */
    uint32_t first_scored, first_with_logits;
    sample_params sampling;
    bool device_may_pick;         /* a device that picks tokens applies all of `sampling` */
    pl_logit_bias *bias;          /* the caller's biases, the model's bans, and then `endings` */
    const pl_logit_bias *endings; /* a ban of each token that ends the reply, for use before min_tokens */
    uint32_t ending_count;
    pl_candidate *top; /* the alternatives for the next event */
    pl_string *stops;
    uint32_t stop_count;
    buf stop_text;

    token_decoder prompt_decoder, decoder;
    char *shown_controls;
    reasoning_splitter splitter;
    buf decoded, reasoning; /* on their way into the splitter, and into the next event */
    buf unsent;             /* content that may be the start of a stop string */
    int32_t stop_index;
    pl_error error;
    timeline timeline;
    guide guide;
    draft_request draft; /* in use if sequence.draft points here */
    pl_status status;    /* of using this step's logits */
    bool stopped;        /* by an end token or a stop string */
    int64_t finished_us;
    size_t fixed_memory;

    mailbox mailbox;                              /* shared with the reader */
    atomic_size_t memory;                         /* in bytes, without the mailbox; any thread reads it */
    _Atomic bool cancelled;                       /* any thread sets it */
    engine_request *next_arrival, *next_released; /* under the engine's lock */
    engine_request *next_finished;
};

static inline engine_request *request_of(sched_sequence *sequence) {
    return (engine_request *)sequence;
}

/* Whether it is an end token or one of the request's stop tokens. */
bool request_ends_at(const engine_request *r, pl_token token);

/* NULL when out of memory. */
engine_request *request_create(const engine_config *config, const request_spec *spec);

/* Without cache_prompt, the last of a set of siblings also takes their pages out of `cache`. That may be NULL for a
 * request that was never queued. */
void request_destroy(engine_request *r, kv_cache *cache);

/* Updates `memory`, and tells the scheduler what the grammar has cost since the last call. */
void request_measure(engine_request *r);

/* These report failure in r->error. An event's alternatives are in r->top. */
pl_status request_emit_prompt_token(engine_request *r, uint32_t position, float logprob, const float *logits);

/* Appends the token to the sequence. Sets stop_index if it completes a stop string, or is a control token that one
 * spells. An end token gives no text. */
pl_status request_emit_token(engine_request *r, pl_token token, float logprob, pl_origin origin, bool is_end);

/* Sends PL_EVENT_DONE, once the timeline is finished. */
void request_emit_done(engine_request *r);
