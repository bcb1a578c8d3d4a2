/* The lookup drafter: its index against brute force, what it proposes, and whose text it may use. */
#include <malloc.h>
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "draft/lookup/history.h"
#include "draft/lookup/lookup.h"
#include "draft/lookup/recycler.h"
#include "support/test.h"

enum { VOCAB = 50000 };

static void fill_random(uint64_t seed, uint32_t vocab, pl_token *tokens, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) tokens[i] = (pl_token)test_random_below(&seed, vocab);
}

/* ---- The index ---- */

static uint32_t common_suffix(const pl_token *tokens, uint32_t first, uint32_t count, uint32_t age) {
    uint32_t length = 0;
    while (length < HISTORY_LONGEST && first + age + length < count &&
           tokens[count - 1 - length] == tokens[count - 1 - age - length])
        length++;
    return length;
}

/* Every match must be true. Other hashes share a chain, so only the newest few of an order must be found. */
static uint32_t check_matches(const history *h, const pl_token *tokens, uint32_t count) {
    enum { SURE = 3 };
    uint32_t held = MIN(count, h->capacity - HISTORY_UNDO), first = count - held, required = 0;
    history_match matches[HISTORY_MAX_MATCHES];
    bool found[2048] = {0};
    for (uint32_t i = history_find(h, 0, h, matches); i-- > 0;) {
        assert_in_range(matches[i].age, 1, held - 1);
        assert_false(found[matches[i].age]);
        found[matches[i].age] = true;
        assert_int_equal(matches[i].length, common_suffix(tokens, first, count, matches[i].age));
        assert_int_equal(matches[i].next, tokens[count - matches[i].age]);
    }
    uint32_t seen[HISTORY_ORDERS] = {0}, newest_pair = 0;
    for (uint32_t age = 1; age < MIN(held, 200); age++) {
        uint32_t length = common_suffix(tokens, first, count, age), orders = 0;
        while (orders < HISTORY_ORDERS && length >= 1u << orders) seen[orders++]++;
        if (length >= 2 && !newest_pair) newest_pair = age;
        if (!orders || seen[orders - 1] > SURE || (orders == 1 && age > 20)) continue;
        assert_true(found[age]);
        required++;
    }
    history_match previous = history_previous(h, 0, 1);
    if (newest_pair && previous.length >= 2) assert_int_equal(previous.age, newest_pair);
    return required;
}

static void matches_equal_brute_force(void **state) {
    (void)state;
    enum { COUNT = 5000 };
    static pl_token tokens[COUNT];
    const uint32_t vocabs[] = {1, 2, 5, 40};
    for (uint64_t v = 0, random = 1; v < COUNT_OF(vocabs); v++) {
        fill_random(v, vocabs[v], tokens, COUNT);
        for (uint32_t at = 300; at + 40 < COUNT; at += 100) memcpy(tokens + at, tokens + at - 170, 40 * sizeof *tokens);
        history h;
        assert_true(history_alloc(&h, 1500, false));
        uint32_t required = 0;
        for (uint32_t count = 1; count <= COUNT; count++) {
            history_push(&h, 0, tokens[count - 1]);
            uint32_t guesses = test_random_below(&random, HISTORY_UNDO + 1);
            for (uint32_t i = 0; i < guesses; i++) history_push(&h, 0, (pl_token)test_random_below(&random, vocabs[v]));
            for (uint32_t i = 0; i < guesses; i++) history_pop(&h);
            required += check_matches(&h, tokens, count);
        }
        assert_true(required > COUNT / 2);
        history_free(&h);
    }
}

static void positions_wrap(void **state) {
    (void)state;
    pl_token tokens[40];
    fill_random(1, VOCAB, tokens, COUNT_OF(tokens));
    history h;
    assert_true(history_alloc(&h, 100, false));
    for (uint32_t i = 0; i < h.capacity; i++) history_push(&h, 0, VOCAB);
    h.count = UINT32_MAX - 49;
    for (uint32_t i = 0; i < 60; i++) history_push(&h, 0, tokens[i % 40]);
    history_match matches[HISTORY_MAX_MATCHES];
    assert_int_equal(history_find(&h, 0, &h, matches), 1);
    assert_int_equal(matches[0].length, 20);
    assert_int_equal(matches[0].next, tokens[20]);
    history_free(&h);
}

/* ---- Recycled candidates ---- */

static pl_draft_verified two_candidates(pl_token previous, pl_token token, pl_token best, pl_token second) {
    return (pl_draft_verified){previous, token, {best, second, -1}, {logf(3), 0}};
}

static void candidates_are_averaged_by_context(void **state) {
    (void)state;
    recycler r;
    assert_true(recycler_init(&r, 1024));
    pl_draft_verified seen[] = {two_candidates(1, 5, 10, 11), two_candidates(2, 5, 12, 10), two_candidates(3, 5, 7, 8)};
    seen[2].logits[0] = NAN;
    for (size_t i = 0; i < COUNT_OF(seen); i++) recycler_learn(&r, 9, &seen[i]);

    const recycler_entry *any = recycler_find(&r, 9, RECYCLER_ANY, 5);
    const pl_token ids[] = {10, 12, 11};
    const float shares[] = {0.5f, 0.375f, 0.125f, 0};
    assert_memory_equal(any->ids, ids, sizeof ids);
    for (size_t i = 0; i < COUNT_OF(shares); i++) assert_float_equal(any->shares[i], shares[i], 1e-6);
    assert_int_equal(recycler_find(&r, 9, 2, 5)->ids[0], 12);
    assert_null(recycler_find(&r, 9, 3, 5));
    assert_null(recycler_find(&r, 8, 2, 5));
    recycler_free(&r);
}

/* ---- The drafter, with one row ---- */

typedef struct {
    pl_drafter drafter;
    void *group;
    uint32_t length;
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    float confidence[PL_DRAFT_MAX_DEPTH];
    uint8_t sources[PL_DRAFT_MAX_DEPTH];
} rig;

static int rig_create(void **state) {
    static rig r;
    pl_error error;
    assert_ok(lookup_drafter_create(&r.drafter, &error), &error);
    assert_ok(r.drafter.open(r.drafter.self, &(pl_draft_setup){.vocab_size = VOCAB, .max_rows = 1}, &r.group, &error),
              &error);
    *state = &r;
    return 0;
}

static int rig_destroy(void **state) {
    rig *r = *state;
    r->drafter.dispose(r->group);
    lookup_drafter_destroy(&r->drafter);
    return 0;
}

static const pl_draft_row tenant = {.cache_prompt = true, .cache_salt = {1, 2}};
static const pl_draft_row other_tenant = {.cache_prompt = true, .cache_salt = {1, 3}};
static const pl_draft_row uncached = {.cache_salt = {1, 2}};

/* Replaces the row with one whose prompt has been processed. */
static void join(rig *r, pl_draft_row row, const pl_token *prompt, uint32_t count) {
    row.tokens = prompt;
    row.prompt_count = row.processed = count;
    row.token_count = count + 1;
    row.max_count = 1 << 20;
    void *prepared;
    pl_error error;
    r->drafter.filter_rows(r->group, NULL, 0);
    assert_ok(r->drafter.prepare_append(r->group, &row, &prepared, &error), &error);
    r->drafter.append(r->group, prepared);
}

/* One round that accepts nothing. `verified` may be NULL. */
static uint32_t draft(rig *r, pl_token pending, float floor, const pl_draft_verified *verified) {
    uint32_t depth = 8, step = 0, one = 1, verified_count = verified != NULL;
    pl_draft_round round = {sizeof round,         &pending, &depth, &step, floor, &r->length, r->tokens, r->confidence,
                            .sources = r->sources};
    const pl_token *kept = &pending;
    pl_draft_update update = {sizeof update, &one, &kept, .verified_counts = &verified_count, .verified = &verified};
    pl_error error;
    assert_ok(r->drafter.draft(r->group, &round, &error), &error);
    assert_ok(r->drafter.commit(r->group, &update, &error), &error);
    return r->length;
}

static uint32_t draft_after(rig *r, pl_draft_row row, const pl_token *tokens, uint32_t count) {
    join(r, row, tokens, count - 1);
    return draft(r, tokens[count - 1], 0, NULL);
}

static void reply_with(rig *r, pl_draft_row row, const pl_token *tokens, uint32_t count) {
    join(r, row, tokens, 1);
    r->drafter.finish(r->group, 0, tokens, count);
}

static void copies_from_a_long_prompt(void **state) {
    rig *r = *state;
    static pl_token text[20020];
    fill_random(1, VOCAB, text, 20000);
    memcpy(text + 20000, text + 100, 20 * sizeof *text);
    assert_int_equal(draft_after(r, tenant, text, COUNT_OF(text)), 8);
    assert_memory_equal(r->tokens, text + 120, 8 * sizeof *text);
    assert_true(r->confidence[0] > 0.7f && r->confidence[0] <= 1);
    assert_int_equal(r->sources[0], LOOKUP_FROM_REQUEST);
}

static void stops_at_the_floor(void **state) {
    rig *r = *state;
    pl_token text[41];
    fill_random(1, VOCAB, text, 40);
    text[40] = text[10];
    assert_int_equal(draft_after(r, tenant, text, 41), 8);
    assert_true(r->confidence[0] < 0.6f);
    float reach = r->confidence[0] * r->confidence[1] * r->confidence[2];
    join(r, tenant, text, 40);
    assert_int_equal(draft(r, text[40], reach * 0.9999f, NULL), 3);
}

static void resumes_after_an_edit(void **state) {
    rig *r = *state;
    pl_token text[132];
    fill_random(2, VOCAB, text, 100);
    text[5] = text[70] = text[85] = text[41];
    memcpy(text + 100, text + 10, 30 * sizeof *text);
    text[130] = VOCAB - 1; /* replaces text[40], and no suffix matches */
    text[131] = text[41];  /* matches in four places, of which the right one is neither first nor last */
    assert_int_equal(draft_after(r, tenant, text, 131), 8);
    assert_in_set(r->tokens[0], ((uintmax_t[]){(uintmax_t)text[40], (uintmax_t)text[41]}), 2);
    assert_int_equal(draft_after(r, tenant, text, 132), 8);
    assert_memory_equal(r->tokens, text + 42, 8 * sizeof *text);
}

static void prefers_the_commonest_continuation(void **state) {
    rig *r = *state;
    for (pl_token i = 0; i < 6; i++) reply_with(r, tenant, (pl_token[]){100 + i, 1, 2, 3, i < 5 ? 4 : 5}, 5);
    assert_int_equal(draft_after(r, tenant, (pl_token[]){200, 1, 2, 3}, 4), 1);
    assert_int_equal(r->tokens[0], 4);
}

static void replies_stay_with_their_salt(void **state) {
    rig *r = *state;
    pl_token text[40];
    fill_random(3, VOCAB, text, 40);
    reply_with(r, uncached, text, 40);
    assert_int_equal(draft_after(r, tenant, text, 12), 0);
    assert_int_equal(draft_after(r, uncached, text, 12), 0);

    reply_with(r, tenant, text, 40);
    assert_int_equal(draft_after(r, other_tenant, text, 12), 0);
    assert_int_equal(draft_after(r, uncached, text, 12), 0);
    assert_int_equal(draft_after(r, tenant, text, 12), 8);
    assert_memory_equal(r->tokens, text + 12, 8 * sizeof *text);
    assert_int_equal(r->sources[0], LOOKUP_FROM_REPLIES);

    /* A chain ends with the reply, and does not run on into the next owner's. */
    reply_with(r, other_tenant, text, 40);
    assert_int_equal(draft_after(r, tenant, text, 37), 3);

    /* Enough salts that many share a hash bucket with those two. */
    for (uint64_t salt = 10; salt < 2000; salt++) {
        pl_draft_row other = {.cache_prompt = true, .cache_salt = {salt}};
        assert_int_equal(draft_after(r, other, text, 12), 0);
        reply_with(r, other, text, 40);
    }
}

static void candidates_stay_with_their_salt(void **state) {
    rig *r = *state;
    const pl_token text[] = {1, 2};
    const pl_draft_verified rejected = two_candidates(1, 2, 3, 4);
    join(r, uncached, text, 1);
    draft(r, 9, 0, &rejected);
    assert_int_equal(draft(r, 2, 0, NULL), 1); /* it learns within itself */
    assert_int_equal(draft_after(r, uncached, text, 2), 0);
    assert_int_equal(draft_after(r, tenant, text, 2), 0);

    draft(r, 9, 0, &rejected);
    assert_int_equal(draft_after(r, other_tenant, text, 2), 0);
    assert_int_equal(draft_after(r, uncached, text, 2), 0);
    assert_int_equal(draft_after(r, tenant, text, 2), 1);
    assert_int_equal(r->tokens[0], 3);
    assert_int_equal(r->sources[0], LOOKUP_FROM_CANDIDATES);
}

/* No token here has occurred before, so only the last pass has anything to say. */
static void a_hunch_comes_from_the_last_pass_alone(void **state) {
    rig *r = *state;
    const pl_token pending = 2, *kept = &pending;
    const pl_draft_verified rows[] = {two_candidates(1, 2, 3, 4), {2, 4, {5, -1}, {0}}}, *verified = rows;
    for (uint32_t one = 1, count = 1; count <= 2; count++) {
        join(r, uncached, (pl_token[]){1}, 1);
        pl_draft_update update = {sizeof update, &one, &kept, .verified_counts = &count, .verified = &verified};
        assert_int_equal(r->drafter.commit(r->group, &update, NULL), PL_OK);
        assert_true(draft(r, 3, 0, NULL) > 0 && r->sources[0] == LOOKUP_FROM_HUNCH);
        assert_int_equal(r->tokens[0], count == 1 ? 4 : 5); /* the loser, or what was to follow it as a proposal */
        assert_int_equal(draft(r, 9, 0, NULL), 0);
    }
}

static void follows_the_sampling_noise(void **state) {
    rig *r = *state;
    const pl_token text[] = {1, 2};
    const pl_draft_verified even = {1, 2, {3, 4, -1}, {0, 0}};
    join(r, tenant, text, 1);
    for (pl_token i = 0; i < 8; i++) draft(r, 100 + i, 0, &even);
    uint32_t agreed = 0;
    pl_draft_row hot = tenant;
    for (hot.temperature = 1; hot.seed < 200; hot.seed++) {
        assert_int_equal(draft_after(r, hot, text, 2), 1);
        agreed += r->tokens[0] == (pl_draft_noise(hot.seed, 0, 3) > pl_draft_noise(hot.seed, 0, 4) ? 3 : 4);
    }
    assert_true(agreed > 180);
}

/* Under a sanitizer, which has its own allocator, this stays 0. */
static size_t bytes_allocated(void) {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void memory_is_bounded_and_keeps_the_newest(void **state) {
    rig *r = *state;
    enum { REPLIES = 100, LENGTH = 3000 };
    static pl_token text[LENGTH];
    join(r, tenant, text, 1);
    size_t before = bytes_allocated();
    assert_true(before < 10 << 20);
    for (uint64_t reply = 0; reply < REPLIES; reply++) {
        fill_random(reply, VOCAB, text, LENGTH);
        for (uint32_t i = 1; i + 1 < LENGTH; i += 4) {
            pl_draft_verified verified = two_candidates(text[i - 1], text[i], text[i + 1], 0);
            draft(r, text[i], 0.5f, &verified);
        }
        r->drafter.finish(r->group, 0, text, LENGTH);
    }
    assert_int_equal(bytes_allocated(), before);

    assert_int_equal(draft_after(r, tenant, text, 20), 8);
    assert_memory_equal(r->tokens, text + 20, 8 * sizeof *text);
    fill_random(0, VOCAB, text, LENGTH);
    assert_true(draft_after(r, tenant, text, 20) < 8 || memcmp(r->tokens, text + 20, 8 * sizeof *text) != 0);
}

#define with_rig(test) cmocka_unit_test_setup_teardown(test, rig_create, rig_destroy)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_equal_brute_force),
        cmocka_unit_test(positions_wrap),
        cmocka_unit_test(candidates_are_averaged_by_context),
        with_rig(copies_from_a_long_prompt),
        with_rig(stops_at_the_floor),
        with_rig(resumes_after_an_edit),
        with_rig(prefers_the_commonest_continuation),
        with_rig(replies_stay_with_their_salt),
        with_rig(candidates_stay_with_their_salt),
        with_rig(a_hunch_comes_from_the_last_pass_alone),
        with_rig(follows_the_sampling_noise),
        with_rig(memory_is_bounded_and_keeps_the_newest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
