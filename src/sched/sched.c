/* Plans a step in two parts: first which sequences hold pages, and then how many rows each of those gets. */
#include "sched/sched.h"

#include "base/mem.h"
#include "sched/pace.h"

/* Sharing fewer tokens than this with another prompt is not worth a step of waiting. */
enum { WORTH_WAITING_TOKENS = 16 };

struct scheduler {
    kv_cache *cache;
    sched_limits limits;
    sched_load load;
    pace pace;
    bool others_wait;
    sched_sequence *oldest, *newest;
    sched_sequence *first_waiting; /* all before it run, and all from it on wait */

    sched_plan plan;
    sched_start *starts;
    sched_item *items;
    batch_span *spans;
    pl_token *tokens;
    uint32_t *logit_rows;
};

pl_status sched_create(kv_cache *cache, const sched_limits *limits, scheduler **out, pl_error *error) {
    scheduler *s = mem_alloc(1, sizeof *s);
    if (!s) return error_no_memory(error);
    *s = (scheduler){
        .cache = cache,
        .limits = *limits,
        .starts = mem_alloc(limits->max_running, sizeof *s->starts),
        .items = mem_alloc(limits->max_running, sizeof *s->items),
        .spans = mem_alloc(limits->max_running, sizeof *s->spans),
        .tokens = mem_alloc((size_t)limits->max_running + limits->ubatch_size + SCHED_MAX_PROPOSALS, sizeof *s->tokens),
        .logit_rows = mem_alloc((size_t)limits->max_logit_rows + SCHED_MAX_PROPOSALS, sizeof *s->logit_rows),
    };
    if (!s->starts || !s->items || !s->spans || !s->tokens || !s->logit_rows) {
        sched_destroy(s);
        return error_no_memory(error);
    }
    *out = s;
    return PL_OK;
}

void sched_destroy(scheduler *s) {
    if (!s) return;
    mem_free(s->starts);
    mem_free(s->items);
    mem_free(s->spans);
    mem_free(s->tokens);
    mem_free(s->logit_rows);
    mem_free(s);
}

sched_sequence *sched_oldest(const scheduler *s) {
    return s->oldest;
}

sched_load sched_get_load(const scheduler *s) {
    return s->load;
}

void sched_add(scheduler *s, sched_sequence *sequence) {
    sequence->older = s->newest;
    *(s->newest ? &s->newest->newer : &s->oldest) = sequence;
    s->newest = sequence;
    if (!s->first_waiting) s->first_waiting = sequence;
}

static void unlink_sequence(scheduler *s, sched_sequence *q) {
    if (s->first_waiting == q) s->first_waiting = q->newer;
    *(q->older ? &q->older->newer : &s->oldest) = q->newer;
    *(q->newer ? &q->newer->older : &s->newest) = q->older;
    q->older = q->newer = NULL;
}

/* Moves a group's waiting sequences, in their order, behind all the others. */
static void move_group_to_back(scheduler *s, uint64_t group) {
    if (!group) return;
    const sched_sequence *last = s->newest;
    for (sched_sequence *q = s->first_waiting, *next; q; q = next) {
        next = q == last ? NULL : q->newer;
        if (q->group != group) continue;
        unlink_sequence(s, q);
        sched_add(s, q);
    }
}

void sched_remove(scheduler *s, sched_sequence *sequence) {
    kv_release(s->cache, &sequence->kv);
    unlink_sequence(s, sequence);
    if (sequence->running) {
        s->load.running--;
        move_group_to_back(s, sequence->group);
    }
    s->load.short_of_pages = false; /* the next plan may find room */
}

void sched_commit(scheduler *s, sched_sequence *sequence, uint32_t rows) {
    kv_commit(s->cache, &sequence->kv, sequence->tokens, sequence->kv.length + rows);
    kv_unreserve(s->cache, &sequence->kv, sequence->known);
}

void sched_set_others_waiting(scheduler *s, bool others_wait) {
    s->others_wait = others_wait;
}

void sched_observe(scheduler *s, int64_t elapsed_us) {
    uint32_t other_rows = s->plan.batch.row_count - s->plan.decode_rows;
    pace_observe(&s->pace, s->plan.decode_rows, sched_prompt_rows(&s->plan) ? other_rows : 0, elapsed_us);
}

/* ---- Who holds pages ---- */

static bool holds_pages(const sched_sequence *q) {
    return q->kv.page_count > 0;
}

uint32_t sched_reuse_limit(const sched_sequence *q) {
    return MIN(q->logits_from, q->known - 1);
}

/* Whether an older sequence is about to compute a prefix of this one that is worth waiting for. */
static bool should_wait_for_prefix(const scheduler *s, const sched_sequence *q) {
    uint32_t limit = sched_reuse_limit(q), promised = 0;
    sched_sequence *leader = NULL;
    for (sched_sequence *other = s->oldest; other != q; other = other->newer) {
        if (!holds_pages(other) || other->kv.length >= other->prompt_count) continue;
        if (!kv_salt_equal(&other->kv.salt, &q->kv.salt)) continue;
        uint32_t common = kv_common_prefix(other->tokens, q->tokens, MIN(other->prompt_count, limit));
        if (common <= MAX(promised, other->kv.length)) continue;
        promised = common;
        leader = other;
    }
    if (!leader) return false;
    uint32_t gain = promised - kv_usable(s->cache, &q->kv.salt, q->tokens, promised);
    return gain >= (q->waits_for_prefix || promised == limit ? 1 : WORTH_WAITING_TOKENS) &&
           (!kv_has_groups(s->cache) || kv_mark(&leader->kv, promised));
}

static bool should_restore(const scheduler *s, sched_sequence *q) {
    if (!q->stored) return false;
    q->usable_before_restoring = kv_usable(s->cache, &q->kv.salt, q->tokens, sched_reuse_limit(q));
    return q->stored > q->usable_before_restoring;
}

static bool begin_restoring(scheduler *s, sched_sequence *q, uint32_t spare_pages) {
    q->restoring = kv_acquire_pages(s->cache, &q->kv, q->tokens, q->known, q->stored, spare_pages);
    if (q->restoring) q->stored = 0; /* it is tried once */
    return q->restoring;
}

void sched_end_restoring(scheduler *s, sched_sequence *sequence) {
    kv_release(s->cache, &sequence->kv);
    sequence->restoring = false;
}

/* Gets pages for every known token, unless the sequence should wait for a shared prefix. False if the pool is short. */
static bool give_pages(scheduler *s, sched_sequence *q, uint32_t spare_pages) {
    if (holds_pages(q)) return kv_reserve(s->cache, &q->kv, q->known);
    q->waits_for_prefix = should_wait_for_prefix(s, q);
    if (q->waits_for_prefix) return true;
    if (should_restore(s, q)) return begin_restoring(s, q, spare_pages);
    sched_start *start = &s->starts[s->plan.start_count];
    if (!kv_acquire(s->cache, &q->kv, q->tokens, q->known, sched_reuse_limit(q), spare_pages, &start->hit))
        return false;
    /* This prompt differs from a cached one here, so later prompts probably will too. Ask for a snapshot of any
     * recurrent or windowed state, without which they could not resume at this position. */
    if (start->hit.matched >= q->kv.length + WORTH_WAITING_TOKENS && start->hit.matched < sched_reuse_limit(q))
        kv_mark(&q->kv, start->hit.matched);
    start->sequence = q;
    s->plan.start_count++;
    return true;
}

static void preempt_newest(scheduler *s) {
    sched_sequence *q = s->first_waiting ? s->first_waiting->older : s->newest;
    s->load.preemptions += holds_pages(q);
    kv_release(s->cache, &q->kv);
    q->running = q->restoring = false;
    s->first_waiting = q;
    s->load.running--;
}

static void give_pages_to_running(scheduler *s) {
    for (sched_sequence *q = s->oldest; q && q->running; q = q->newer)
        while (q->running && !give_pages(s, q, 0)) preempt_newest(s);
}

static uint32_t count_running_in_group(const scheduler *s, uint64_t group) {
    uint32_t count = 0;
    for (const sched_sequence *q = s->oldest; group && q != s->first_waiting; q = q->newer) count += q->group == group;
    return count;
}

/* Finds the oldest waiting sequence of the groups with the fewest running, and moves it ahead of all that wait. */
static sched_sequence *choose_next_to_admit(scheduler *s) {
    sched_sequence *first = s->first_waiting, *best = first;
    uint32_t fewest = count_running_in_group(s, best->group);
    for (sched_sequence *q = first->newer; q && fewest; q = q->newer) {
        uint32_t running = count_running_in_group(s, q->group);
        if (running >= fewest) continue;
        fewest = running;
        best = q;
    }
    if (best == first) return best;
    unlink_sequence(s, best);
    best->older = first->older;
    best->newer = first;
    *(first->older ? &first->older->newer : &s->oldest) = best;
    return s->first_waiting = first->older = best;
}

/* Starts waiting sequences. A page is left spare for each running one, so that a newcomer is not preempted at once. */
static void admit(scheduler *s) {
    while (s->first_waiting && s->load.running < s->limits.max_running &&
           give_pages(s, choose_next_to_admit(s), s->load.running)) {
        s->first_waiting->running = true;
        s->first_waiting = s->first_waiting->newer;
        s->load.running++;
    }
    s->load.short_of_pages = s->first_waiting && s->load.running < s->limits.max_running;
}

/* ---- Who gets rows ---- */

typedef struct {
    uint32_t rows;
    uint32_t logit_rows; /* beyond the one that every running sequence may have */
} row_budget;

static uint32_t rows_wanted(const sched_sequence *q) {
    return holds_pages(q) && !q->restoring && !q->steps_deferred ? q->known - q->kv.length - q->rows : 0;
}

static uint32_t logit_rows_in_step(const sched_sequence *q) {
    uint32_t first = MAX(q->logits_from, q->kv.length), end = q->kv.length + q->rows;
    return end > first ? end - first : 0;
}

/* Gives up to `most` more rows, as far as the budget goes. */
static void give_rows(sched_sequence *q, uint32_t most, row_budget *left) {
    uint32_t logits_held = MAX(logit_rows_in_step(q), 1);
    uint32_t end_of_logits = MAX(q->logits_from, q->kv.length) + logits_held + left->logit_rows;
    uint32_t rows = MIN(MIN(most, rows_wanted(q)), end_of_logits - q->kv.length - q->rows);
    q->rows += rows;
    left->rows -= rows;
    left->logit_rows -= MAX(logit_rows_in_step(q), 1) - logits_held;
}

static bool can_take_rows(const sched_sequence *q, const row_budget *left) {
    return rows_wanted(q) && (left->logit_rows || !logit_rows_in_step(q));
}

static sched_sequence *shortest_prompt(const scheduler *s, const row_budget *left) {
    sched_sequence *best = NULL;
    for (sched_sequence *q = s->oldest; q != s->first_waiting; q = q->newer)
        if (can_take_rows(q, left) && (!best || rows_wanted(q) < rows_wanted(best))) best = q;
    return best;
}

static sched_sequence *longest_deferred(const scheduler *s) {
    sched_sequence *best = NULL;
    for (sched_sequence *q = s->oldest; q != s->first_waiting; q = q->newer)
        if (q->steps_deferred > (best ? best->steps_deferred : 0)) best = q;
    return best;
}

/* Grammar masks are computed on the engine thread, so a costly one delays every sequence. Those that cost more than
 * an equal share of SCHED_HOST_WORK therefore sit out some steps, round robin. At least one runs in each step. */
static void defer_costly(scheduler *s) {
    for (sched_sequence *q = s->oldest; q != s->first_waiting; q = q->newer) {
        bool costly = q->host_work > SCHED_HOST_WORK / s->load.running && holds_pages(q) && !q->restoring;
        q->steps_deferred = costly ? q->steps_deferred + 1 : 0;
    }
    uint64_t spent = 0;
    for (sched_sequence *q; spent < SCHED_HOST_WORK && (q = longest_deferred(s)); spent += q->host_work)
        q->steps_deferred = 0;
}

/* Decode rows come first. Half of the prompt budget goes to the oldest prompt, so that none starves, and the rest to
 * those nearest their end, so that a short one does not wait for a long one. Fill that does not fit beside the decode
 * rows goes in as a prompt does. */
static void assign_rows(scheduler *s) {
    sched_sequence *oldest_prompt = NULL;
    for (sched_sequence *q = s->oldest; q != s->first_waiting; q = q->newer) {
        q->rows = q->proposal_count = 0;
        uint32_t wanted = rows_wanted(q), most_filled = MIN(q->filled, SCHED_MAX_PROPOSALS - s->plan.fill_rows);
        q->decoding = q->known > q->prompt_count && wanted && wanted - 1 <= most_filled;
        if (q->decoding) {
            q->rows = wanted;
            s->plan.decode_rows++;
            s->plan.fill_rows += wanted - 1;
        }
        if (!oldest_prompt && rows_wanted(q)) oldest_prompt = q;
    }
    if (!oldest_prompt) return;
    uint32_t rows = s->others_wait && !s->plan.decode_rows
                        ? pace_shared_budget(&s->pace, s->limits.ubatch_size)
                        : pace_budget(&s->pace, s->plan.decode_rows, s->limits.ubatch_size);
    row_budget left = {s->limits.whole_chunks ? s->limits.ubatch_size : rows,
                       s->limits.max_logit_rows - s->load.running};
    give_rows(oldest_prompt, left.rows - left.rows / 2, &left);
    for (sched_sequence *q; left.rows && (q = shortest_prompt(s, &left));) give_rows(q, left.rows, &left);
}

static void add_to_batch(scheduler *s, sched_sequence *q) {
    batch *b = &s->plan.batch;
    s->items[b->span_count] = (sched_item){q, b->logit_row_count, logit_rows_in_step(q) + q->proposal_count};
    s->spans[b->span_count] = kv_begin_span(s->cache, &q->kv, q->rows, q->proposal_count);
    s->spans[b->span_count++].first_row = b->row_count;
    for (uint32_t position = q->kv.length; position < q->kv.length + q->rows; position++) {
        if (position >= q->logits_from) s->logit_rows[b->logit_row_count++] = b->row_count;
        s->tokens[b->row_count++] = q->tokens[position];
    }
    for (uint32_t i = 0; i < q->proposal_count; i++) {
        s->logit_rows[b->logit_row_count++] = b->row_count;
        s->tokens[b->row_count++] = q->proposals[i];
    }
    s->plan.proposal_rows += q->proposal_count;
}

void sched_lay_out(scheduler *s) {
    s->plan.batch = (batch){.tokens = s->tokens, .spans = s->spans, .logit_rows = s->logit_rows};
    s->plan.proposal_rows = 0;
    for (sched_sequence *q = s->oldest; q != s->first_waiting; q = q->newer)
        if (q->rows) add_to_batch(s, q);
}

void sched_propose(scheduler *s, sched_sequence *sequence, const pl_token *tokens, uint32_t count) {
    if (!kv_reserve(s->cache, &sequence->kv, sequence->known + count))
        count = sequence->kv.page_count * PAGE_TOKENS - sequence->known;
    sequence->proposals = tokens;
    sequence->proposal_count = count;
}

const sched_plan *sched_plan_step(scheduler *s) {
    s->plan = (sched_plan){.starts = s->starts, .items = s->items};
    give_pages_to_running(s);
    admit(s);
    defer_costly(s);
    assign_rows(s);
    sched_lay_out(s);
    return &s->plan;
}
