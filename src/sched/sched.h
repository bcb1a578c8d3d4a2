/* The scheduler decides which sequences hold KV pages and which tokens each step computes. It has no I/O, clock or
 * threads, and allocates only when it is created. A row is one token in a step's batch.
 *
 * Prefill and decode are not separate phases. A sequence has some known tokens, of which the first few have been
 * computed, and a step computes more of them: a chunk of a prompt, or the one token that was just sampled.
 *
 * All sequences are in one queue, in order of arrival. Those at its front run, up to max_running of them, and the rest
 * wait. When pages are short the newest running sequence is preempted, so the oldest always advances.
 *
 * Sequences that were asked for together, such as the n choices of one request, are a group. So that a large group
 * cannot starve the others, the next sequence to run comes from the group with the fewest running, and when a sequence
 * ends, the waiting members of its group move to the back of the queue. */
#pragma once

#include "kv/cache.h"

typedef struct scheduler scheduler;

/* The most speculative rows in one step: drafted tokens, and tokens that fill added. They come on top of the limits in
 * sched_limits. */
enum { SCHED_MAX_PROPOSALS = BATCH_MAX_TENTATIVE };

/* How much work on grammar masks one step may take, in the units of matcher_take_work. It is about 100 ms. */
enum { SCHED_HOST_WORK = 1000 };

/* One request, as the scheduler sees it. The caller owns it, and must not let it outgrow the whole pool. */
typedef struct sched_sequence {
    /* Set before sched_add. Between steps the caller appends tokens and raises `known` and `logits_from`. */
    const pl_token *tokens;
    uint32_t prompt_count;
    uint32_t known;              /* how many tokens there are so far, prompt and output together */
    uint32_t logits_from;        /* rows from this position on yield logits, so no cache hit may pass it */
    uint32_t filled;             /* of the newest tokens, how many came without a pass of their own */
    uint32_t stored;             /* the length of a prefix that the caller can restore from disk, or 0 */
    kv_sequence kv;              /* its pages; kv.length is how many tokens have been computed */
    struct draft_request *draft; /* the caller's; may be NULL */
    uint64_t group;              /* sequences that were asked for together have the same; 0 is none */
    uint32_t host_work;          /* what its last grammar mask cost; see SCHED_HOST_WORK */

    /* The scheduler keeps these, which must start as zero. */
    struct sched_sequence *older, *newer;
    bool running;
    bool waits_for_prefix; /* another sequence is computing the prefix that they share */
    bool restoring;        /* its pages are being read from disk; it gets no rows until sched_end_restoring */
    uint32_t usable_before_restoring; /* how many of its tokens the cache in memory had */
    uint32_t steps_deferred;          /* consecutive steps that it sat out for its host_work, this one included */

    /* In the step being planned. */
    uint32_t rows;
    bool decoding;             /* its rows are output: the last sampled token, and any that fill added */
    const pl_token *proposals; /* drafted tokens, which are further rows and may be rejected */
    uint32_t proposal_count;
} sched_sequence;

/* A sequence that was given pages in this step: for the first time, or after a preemption. */
typedef struct {
    sched_sequence *sequence;
    kv_hit hit;
} sched_start;

/* A sequence with rows in this step. Its last `logit_count` rows yield the logits from `first_logit` on. */
typedef struct {
    sched_sequence *sequence;
    uint32_t first_logit, logit_count;
} sched_item;

/* One step. The caller makes the page copies of `starts` in order, runs `batch`, and then commits or removes each
 * item. A model with recurrent layers must also be told which proposals were committed. */
typedef struct {
    const sched_start *starts;
    uint32_t start_count;
    batch batch;
    const sched_item *items;                        /* one for each of the batch's spans */
    uint32_t decode_rows, fill_rows, proposal_rows; /* decode_rows has one for each decoding sequence */
} sched_plan;

static inline uint32_t sched_prompt_rows(const sched_plan *plan) {
    return plan->batch.row_count - plan->decode_rows - plan->fill_rows - plan->proposal_rows;
}

typedef struct {
    uint32_t max_running, ubatch_size;
    uint32_t max_logit_rows; /* at least max_running */
    bool whole_chunks; /* a step costs so much, whatever its rows, that prompts are not cut smaller to shorten it */
} sched_limits;

typedef struct {
    uint32_t running;
    bool short_of_pages; /* the last plan left a sequence waiting although fewer than max_running ran */
    uint64_t preemptions;
} sched_load;

/* Borrows the cache. A batch has at most max_running + ubatch_size rows, and the caller's fill and proposals. */
pl_status sched_create(kv_cache *cache, const sched_limits *limits, scheduler **out, pl_error *error);
void sched_destroy(scheduler *s);

void sched_add(scheduler *s, sched_sequence *sequence);

/* Takes the sequence out of the queue. The tokens that it has committed stay in the prefix cache. */
void sched_remove(scheduler *s, sched_sequence *sequence);

/* Call this once the pages are back from disk. The next plan starts the sequence on whatever is cached by then. */
void sched_end_restoring(scheduler *s, sched_sequence *sequence);

/* The most tokens that a cache hit may cover. */
uint32_t sched_reuse_limit(const sched_sequence *q);

/* The next step, valid until the next call. It has rows unless there are no sequences, or all wait for restoring. */
const sched_plan *sched_plan_step(scheduler *s);

/* Sets the proposals of a sequence that decodes in this step: as many as there are pages for without preempting. The
 * sequence must have room for them, and they are borrowed. sched_lay_out then puts them into the plan. */
void sched_propose(scheduler *s, sched_sequence *sequence, const pl_token *tokens, uint32_t count);
void sched_lay_out(scheduler *s);

/* Keeps the first `rows` of the sequence's rows in this step, and frees the pages of the proposals past them. */
void sched_commit(scheduler *s, sched_sequence *sequence, uint32_t rows);

/* While another engine waits for the threads, plans cut prompts into short steps, as they do beside decoding. */
void sched_set_others_waiting(scheduler *s, bool others_wait);

/* Reports how long the planned step took, from which later steps are sized. */
void sched_observe(scheduler *s, int64_t elapsed_us);

/* The front of the queue, or NULL; follow `newer` for the rest. */
sched_sequence *sched_oldest(const scheduler *s);

sched_load sched_get_load(const scheduler *s);
