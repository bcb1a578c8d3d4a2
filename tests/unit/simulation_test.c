/* Drives the scheduler and the cache through random traffic, with the hash-state model and a made-up clock. */
#include <string.h>

#include "base/mem.h"
#include "sched/sched.h"
#include "support/hash_model.h"
#include "support/test.h"

enum { VOCAB = 3, LONGEST = 320, CLIENTS = 24, REMEMBERED = 12, REQUESTS_A_WORLD = 200, TENANTS = 3 };
enum { MOST_PROPOSALS = 4 };

typedef struct {
    sched_sequence sequence;
    pl_token tokens[LONGEST];
    uint32_t pages[LONGEST / PAGE_TOKENS], window_pages[LONGEST / PAGE_TOKENS];
    pl_token proposals[MOST_PROPOSALS];
    uint32_t final_length;
    uint64_t seed; /* of its output; few values, so that outputs repeat too */
    bool live;
    bool must_miss; /* is the first of its family, and has not started */
    uint32_t steps_as_oldest_without_rows;
} client;

typedef struct {
    uint64_t finished, cancelled, siblings, copies, hit_tokens, preemptions, steps_with_full_pool, followers;
    uint64_t block_copies, fallbacks, accepted, rejected;
} tally;

typedef struct {
    uint64_t random;
    uint32_t longest, submitted;
    uint64_t families;
    sched_limits limits;
    hash_model *model;
    kv_cache *cache;
    scheduler *scheduler;
    client clients[CLIENTS];
    client earlier[REMEMBERED]; /* texts that new prompts start with */
    tally *tally;
} world;

static uint32_t below(world *w, uint32_t bound) {
    return test_random_below(&w->random, bound);
}

/* Texts begin alike whatever their salt, so only the salt keeps them apart. */
static void invent_prompt(world *w, client *c) {
    const client *earlier = &w->earlier[below(w, REMEMBERED)];
    uint32_t count = 1 + below(w, below(w, 2) ? w->longest : MIN(w->longest, 70)), copied = earlier->sequence.known;
    if (below(w, 2)) copied = below(w, copied + 1);
    if (!below(w, 4)) count = (uint32_t)round_up(count, PAGE_TOKENS) + below(w, 2);
    count = MIN(count, w->longest);
    for (uint32_t i = 0; i < count; i++) c->tokens[i] = i < copied ? earlier->tokens[i] : (pl_token)below(w, VOCAB);
    c->sequence.prompt_count = count;
    c->sequence.kv.salt = (kv_salt){{below(w, TENANTS) / 2, 0}, below(w, 6) ? 0 : ++w->families};
    c->must_miss = c->sequence.kv.salt.family != 0;
}

static void submit(world *w, client *c) {
    const client *sibling = &w->clients[below(w, CLIENTS)];
    *c = (client){.seed = below(w, 2)};
    if (sibling->live && !below(w, 2)) {
        memcpy(c->tokens, sibling->tokens, sizeof c->tokens);
        c->sequence.prompt_count = sibling->sequence.prompt_count;
        c->sequence.kv.salt = sibling->sequence.kv.salt;
        w->tally->siblings++;
    } else {
        invent_prompt(w, c);
    }
    sched_sequence *q = &c->sequence;
    uint32_t most_output = below(w, 3) ? 200 : 3;
    c->final_length = q->prompt_count + below(w, MIN(w->longest - q->prompt_count, most_output) + 1);
    c->live = true;
    q->tokens = c->tokens;
    q->known = q->prompt_count;
    q->logits_from = below(w, 10) ? q->known - (c->final_length > q->known) : 0;
    q->kv.pages = c->pages;
    q->kv.window_pages = c->window_pages;
    for (uint32_t marks = below(w, 4); marks; marks--) kv_mark(&q->kv, below(w, q->known));
    sched_add(w->scheduler, q);
    w->earlier[below(w, REMEMBERED)] = *c;
    w->submitted++;
}

static void leave(world *w, client *c) {
    const kv_salt *salt = &c->sequence.kv.salt;
    uint32_t computed = c->sequence.kv.length;
    sched_remove(w->scheduler, &c->sequence);
    assert_int_equal(kv_find_path(w->cache, salt, c->tokens, computed, NULL), computed);
    c->live = false;
    w->earlier[below(w, REMEMBERED)] = *c;
    for (uint32_t i = 0; i < CLIENTS; i++)
        if (w->clients[i].live && kv_salt_equal(&w->clients[i].sequence.kv.salt, salt)) return;
    if (!salt->family) return;
    kv_forget(w->cache, salt);
    assert_int_equal(kv_find_path(w->cache, salt, c->tokens, computed, NULL), 0);
}

static pl_token next_token(const client *c, const float *logits) {
    return (pl_token)((c->seed + (uint64_t)(logits[0] * 100 + 400)) % VOCAB);
}

/* Returns how many proposals it accepted. */
static uint32_t take_logits(world *w, const sched_item *item, const batch_span *span, const batch_result *result) {
    client *c = (client *)item->sequence;
    sched_sequence *q = item->sequence;
    uint32_t end = span->position + span->row_count, accepted = 0;
    assert_int_equal(item->logit_count, end > q->logits_from ? end - q->logits_from : 0); /* none is skipped */
    for (uint32_t i = 0; i < item->logit_count; i++) {
        if (q->decoding && i && c->proposals[i - 1] != c->tokens[q->known - 1]) break;
        accepted += q->decoding && i;
        float expected[VOCAB];
        hash_model_expected(c->tokens, ++q->logits_from, VOCAB, expected);
        assert_memory_equal(result->logits + (item->first_logit + i) * result->logit_stride, expected, sizeof expected);
        if (q->logits_from == q->known && q->known < c->final_length) c->tokens[q->known++] = next_token(c, expected);
    }
    sched_commit(w->scheduler, q, q->rows + accepted);
    w->tally->accepted += accepted;
    w->tally->rejected += q->proposal_count - accepted;
    return accepted;
}

static void leave_if_over(world *w, client *c) {
    if (c->sequence.known < c->final_length || c->sequence.kv.length < c->sequence.prompt_count) return;
    w->tally->finished++;
    leave(w, c);
}

/* Of three tokens a guess is often right. */
static void propose(world *w, const sched_plan *plan) {
    for (const sched_item *item = plan->items; item < plan->items + plan->batch.span_count; item++) {
        client *c = (client *)item->sequence;
        if (!c->sequence.decoding) continue;
        uint32_t count = below(w, MIN(MOST_PROPOSALS + 1, c->final_length - c->sequence.known));
        for (uint32_t i = 0; i < count; i++) c->proposals[i] = (pl_token)below(w, VOCAB);
        sched_propose(w->scheduler, &c->sequence, c->proposals, count);
    }
    sched_lay_out(w->scheduler);
}

static void check_plan(world *w, const sched_plan *plan) {
    sched_load load = sched_get_load(w->scheduler);
    assert_in_range(load.running, 1, w->limits.max_running);
    assert_true(plan->batch.row_count - plan->decode_rows <= w->limits.ubatch_size);

    /* Nobody starves: all before a request finish, and then it has rows in every step but those that time decoding. */
    client *oldest = (client *)sched_oldest(w->scheduler);
    oldest->steps_as_oldest_without_rows = oldest->sequence.rows ? 0 : oldest->steps_as_oldest_without_rows + 1;
    assert_true(oldest->steps_as_oldest_without_rows <= 3);
    for (const sched_sequence *q = &oldest->sequence; q && q->running; q = q->newer) {
        if (q->known > q->prompt_count && q->kv.length + 1 == q->known) assert_int_equal(q->rows, 1);
        w->tally->followers += q->waits_for_prefix;
    }
}

static void step(world *w) {
    runner *model = &w->model->base;
    const sched_plan *plan = sched_plan_step(w->scheduler);
    check_plan(w, plan);
    for (const sched_start *start = plan->starts; start < plan->starts + plan->start_count; start++) {
        const kv_hit *hit = &start->hit;
        kv_copy_hit(model, hit);
        client *c = (client *)start->sequence;
        assert_true(hit->best_length >= hit->matched && !(c->must_miss && hit->matched));
        c->must_miss = false;
        w->tally->copies += hit->copy_tokens > 0;
        w->tally->hit_tokens += start->sequence->kv.length;
        w->tally->block_copies += hit->copy_count;
        w->tally->fallbacks +=
            c->sequence.kv.length < MIN(hit->matched, MIN(c->sequence.logits_from, c->sequence.known - 1));
    }
    propose(w, plan);
    batch_result result;
    pl_error error;
    assert_ok(model->forward(model, &plan->batch, &result, &error), &error);
    uint32_t kept[CLIENTS];
    for (uint32_t i = 0; i < plan->batch.span_count; i++)
        kept[i] = take_logits(w, &plan->items[i], &plan->batch.spans[i], &result);
    if (model->groups[GROUP_RECURRENT].count) model->keep_rows(model, &plan->batch, kept);
    for (uint32_t i = 0; i < plan->batch.span_count; i++) leave_if_over(w, (client *)plan->items[i].sequence);
    sched_observe(w->scheduler, 20000 + plan->batch.row_count * (500 + below(w, 3000)));
}

static void check_cache(world *w) {
    const kv_sequence *live[CLIENTS];
    size_t count = 0;
    for (uint32_t i = 0; i < CLIENTS; i++)
        if (w->clients[i].live) live[count++] = &w->clients[i].sequence.kv;
    pl_error error;
    assert_ok(kv_check(w->cache, live, count, &error), &error);
    size_t in_line = 0, running = 0;
    for (const sched_sequence *q = sched_oldest(w->scheduler); q; q = q->newer, in_line++) running += q->running;
    assert_int_equal(in_line, count);
    assert_int_equal(sched_get_load(w->scheduler).running, running);
    kv_usage usage = kv_get_usage(w->cache);
    w->tally->steps_with_full_pool += usage.live + usage.cached == w->model->base.page_count;
}

static void run_traffic(world *w) {
    while (w->submitted < REQUESTS_A_WORLD || sched_oldest(w->scheduler)) {
        for (uint32_t burst = below(w, 12) ? 0 : below(w, 6); burst && w->submitted < REQUESTS_A_WORLD; burst--) {
            client *c = &w->clients[below(w, CLIENTS)];
            if (!c->live) submit(w, c);
        }
        client *quitter = &w->clients[below(w, CLIENTS)];
        if (quitter->live && !below(w, 60)) {
            w->tally->cancelled++;
            leave(w, quitter);
        }
        if (sched_oldest(w->scheduler)) step(w);
        check_cache(w);
    }
}

/* The least blocks that the cache asks for, or a few more. */
static hash_groups choose_groups(world *w, bool windowed, bool recurrent) {
    static const uint32_t windows[] = {1, 20, 33, 34, 64, 100}, spare[] = {0, 1, 6, 40};
    const runner *model = &w->model->base;
    hash_groups groups = {.states = recurrent ? w->limits.max_running + spare[below(w, COUNT_OF(spare))] : 0};
    if (!windowed) return groups;
    groups.window = windows[below(w, COUNT_OF(windows))];
    uint32_t least = (uint32_t)kv_least_windows(groups.window, w->limits.max_running, model->max_rows);
    least += spare[below(w, 3)];
    groups.windows = MIN(model->page_count, least);
    return groups;
}

static void run_world(uint64_t seed, uint32_t pages, sched_limits limits, bool windowed, bool recurrent,
                      tally *totals) {
    world *w = test_calloc(1, sizeof *w);
    w->random = seed;
    w->longest = MIN(pages * PAGE_TOKENS, LONGEST);
    w->limits = limits;
    w->tally = totals;
    uint32_t proposals = limits.max_running * MOST_PROPOSALS;
    w->model = hash_model_create(VOCAB, pages, limits.max_running + limits.ubatch_size + proposals,
                                 limits.max_logit_rows + proposals);
    hash_model_add_groups(w->model, choose_groups(w, windowed, recurrent));
    pl_error error;
    assert_ok(kv_create(pages, &w->cache, &error), &error);
    assert_ok(kv_add_groups(w->cache, &w->model->base, &error), &error);
    assert_ok(sched_create(w->cache, &limits, &w->scheduler, &error), &error);
    run_traffic(w);
    assert_int_equal(kv_get_usage(w->cache).live, 0);
    totals->preemptions += sched_get_load(w->scheduler).preemptions;
    sched_destroy(w->scheduler);
    kv_destroy(w->cache);
    w->model->base.destroy(&w->model->base);
    test_free(w);
}

static void run_worlds(bool windowed, bool recurrent) {
    static const uint32_t pools[] = {1, 3, 7, 10, 13, 20, 32, 120};
    static const sched_limits limits[] = {{2, 512, 32, false}, {8, 19, 8, false}, {16, 64, 21, false}};
    tally t = {0};
    for (size_t p = 0; p < COUNT_OF(pools); p++)
        for (size_t l = 0; l < COUNT_OF(limits); l++)
            run_world(p * 10 + l, pools[p], limits[l], windowed, recurrent, &t);
    print_message("%lu finished, %lu cancelled, %lu siblings, %lu preemptions, %lu copies, %lu tokens from the cache\n",
                  t.finished, t.cancelled, t.siblings, t.preemptions, t.copies, t.hit_tokens);
    assert_int_equal(t.finished + t.cancelled, COUNT_OF(pools) * COUNT_OF(limits) * REQUESTS_A_WORLD);
    /* The traffic must really reach each mechanism. */
    assert_true(t.cancelled > 200 && t.siblings > 200 && t.preemptions > 100 && t.copies > 400);
    assert_true(t.followers > 100 && t.steps_with_full_pool > 4000 && t.hit_tokens > 30000);
    assert_true(t.accepted > 4000 && t.rejected > 4000);
    assert_true(windowed || recurrent ? t.block_copies > 400 && t.fallbacks > 20 : !t.block_copies && !t.fallbacks);
}

static void random_traffic_gives_every_request_its_own_logits(void **state) {
    (void)state;
    run_worlds(false, false);
}

static void also_with_windows(void **state) {
    (void)state;
    run_worlds(true, false);
}

static void also_with_recurrent_state(void **state) {
    (void)state;
    run_worlds(false, true);
}

static void also_with_both(void **state) {
    (void)state;
    run_worlds(true, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_traffic_gives_every_request_its_own_logits),
                                       cmocka_unit_test(also_with_windows), cmocka_unit_test(also_with_recurrent_state),
                                       cmocka_unit_test(also_with_both)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
