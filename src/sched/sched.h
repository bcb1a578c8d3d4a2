/* Decides which rows each step computes. It has no I/O, clock or threads, and allocates only when it is created.
 *
 * There are no phases: each sequence's computed count chases its known count. Sequences stand in one line by arrival,
 * and the first few run. When pages are short the newest of them goes back to waiting, so the oldest always advances.
 * Groups take turns: a free place goes to the group that holds the fewest, and when a sequence gives up its place the
 * waiting ones of its group go to the back.
 */
#pragma once

#include "kv/cache.h"

typedef struct scheduler scheduler;

/* Proposals and fill rows in one step, beyond the limits on rows and logit rows. */
enum { SCHED_MAX_PROPOSALS = BATCH_MAX_TENTATIVE };

enum { SCHED_HOST_WORK = 1000 };

/* The caller owns it. No sequence may outgrow the whole pool. */
typedef struct sched_sequence {
    /* Set before sched_add. Between steps the caller appends tokens and raises `known` and `logits_from`. */
    const pl_token *tokens;
    uint32_t prompt_count, known;
    uint32_t logits_from;        /* rows from this position on yield logits, so no cache hit may pass it */
    uint32_t filled;             /* of the newest tokens, how many came without a pass of their own */
    uint32_t stored;             /* a prefix that the caller can restore from another tier, or 0 */
    kv_sequence kv;              /* kv.length is the computed count */
    struct draft_request *draft; /* the caller's; may be NULL */
    uint64_t group;              /* sequences that were asked for together have the same; 0 is none */
    uint32_t host_work;          /* what choosing its last token took, where SCHED_HOST_WORK is a step's allowance */

    /* The scheduler's own; zero at first. */
    struct sched_sequence *older, *newer;
    bool running;
    bool following; /* is waiting for another sequence to compute the prefix that they share */
    bool restoring; /* has pages from kv_acquire_pages, and no rows until sched_end_restoring or a preemption */
    uint32_t usable_before_restoring;
    uint32_t steps_deferred; /* in a row, this one included, because of its host_work */

    /* In the step being planned. */
    uint32_t rows;
    bool decoding;             /* its rows are the newest token of its output, and any that fill gave it no pass for */
    const pl_token *proposals; /* further rows, which yield logits and may not be kept */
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

/* Make the copies of `starts` in order, run `batch`, then commit or remove each item. A recurrent runner must also be
 * told which proposals were committed. */
typedef struct {
    const sched_start *starts;
    uint32_t start_count;
    batch batch;
    const sched_item *items;                        /* one for each of the batch's spans */
    uint32_t decode_rows, fill_rows, proposal_rows; /* decode_rows counts one a stream */
} sched_plan;

static inline uint32_t sched_prompt_rows(const sched_plan *plan) {
    return plan->batch.row_count - plan->decode_rows - plan->fill_rows - plan->proposal_rows;
}

typedef struct {
    uint32_t max_running, ubatch_size;
    uint32_t max_logit_rows; /* at least max_running */
} sched_limits;

typedef struct {
    uint32_t running;
    bool short_of_pages; /* the last plan left a sequence waiting although a place was free */
    uint64_t preemptions;
} sched_load;

/* Borrows the cache. A batch has at most max_running + ubatch_size rows, and the caller's fill and proposals. */
pl_status sched_create(kv_cache *cache, const sched_limits *limits, scheduler **out, pl_error *error);
void sched_destroy(scheduler *s);

void sched_add(scheduler *s, sched_sequence *sequence);

/* What it has committed stays cached. */
void sched_remove(scheduler *s, sched_sequence *sequence);

/* The next plan starts the sequence on whatever is cached by then. */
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

/* While another engine waits for the threads, plans cut prompts into short steps, as they do beside a stream. */
void sched_set_others_waiting(scheduler *s, bool others_wait);

/* How long the planned step took. */
void sched_observe(scheduler *s, int64_t elapsed_us);

/* The head of the line, or NULL; follow `newer` for the rest. */
sched_sequence *sched_oldest(const scheduler *s);

sched_load sched_get_load(const scheduler *s);
