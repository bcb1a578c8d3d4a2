#include <string.h>

#include "base/mem.h"
#include "kv/cache.h"
#include "kv/state.h"
#include "support/test.h"

enum { LONGEST = 8 * PAGE_TOKENS };

typedef struct {
    kv_sequence kv;
    uint32_t pages[LONGEST / PAGE_TOKENS];
    pl_token tokens[LONGEST];
    kv_hit hit;
} text;

static kv_cache *make_cache(uint32_t pages) {
    kv_cache *cache;
    pl_error error;
    assert_ok(kv_create(pages, &cache, &error), &error);
    return cache;
}

static void check_and_destroy(kv_cache *cache) {
    pl_error error;
    assert_ok(kv_check(cache, NULL, 0, &error), &error);
    kv_destroy(cache);
}

/* Every text is 0, 1, 2, ... up to position `fork`, and its own from there. */
static void spell(text *t, uint32_t fork, pl_token branch) {
    *t = (text){.kv.pages = t->pages};
    for (uint32_t i = 0; i < LONGEST; i++) t->tokens[i] = i < fork ? (pl_token)i : branch;
}

static void acquire(kv_cache *cache, text *t, uint32_t count) {
    assert_true(kv_acquire(cache, &t->kv, t->tokens, count, count - 1, 0, &t->hit));
}

static void store(kv_cache *cache, text *t, uint32_t count) {
    acquire(cache, t, count);
    kv_commit(cache, &t->kv, t->tokens, count);
    kv_release(cache, &t->kv);
}

static uint32_t cached(const kv_cache *cache, const text *t) {
    return kv_find_path(cache, &t->kv.salt, t->tokens, LONGEST, NULL);
}

static void a_hit_is_exact_to_the_token(void **state) {
    (void)state;
    for (uint32_t fork = 0; fork <= 100; fork++) {
        kv_cache *cache = make_cache(16);
        text first, second;
        spell(&first, LONGEST, 0);
        spell(&second, fork, 999);
        store(cache, &first, 100);
        acquire(cache, &second, 120);
        assert_int_equal(second.kv.length, fork);
        assert_int_equal(second.hit.matched, fork);
        assert_int_equal(second.hit.best_length, fork ? 100 : 0);
        assert_int_equal(second.hit.copy_tokens, fork == 100 ? 0 : fork % PAGE_TOKENS); /* an end is appended to */
        kv_release(cache, &second.kv);
        assert_int_equal(cached(cache, &first), 100);
        check_and_destroy(cache);
    }
}

static void a_live_sequence_is_shared_as_far_as_it_has_committed(void **state) {
    (void)state;
    kv_cache *cache = make_cache(16);
    text first, second;
    spell(&first, LONGEST, 0);
    spell(&second, LONGEST, 0);
    acquire(cache, &first, 100);
    kv_commit(cache, &first.kv, first.tokens, 70);
    acquire(cache, &second, 100);
    assert_int_equal(second.kv.length, 70);
    assert_memory_equal(first.pages, second.pages, 2 * sizeof(uint32_t));
    assert_int_equal(second.hit.copy_from, first.pages[2]);
    assert_int_equal(kv_get_usage(cache).live, 6);

    kv_commit(cache, &first.kv, first.tokens, 100);
    kv_commit(cache, &second.kv, second.tokens, 100);
    assert_int_equal(first.pages[2], second.pages[2]);
    kv_release(cache, &first.kv);
    kv_release(cache, &second.kv);
    assert_int_equal(kv_get_usage(cache).cached, 4);
    check_and_destroy(cache);
}

static void salts_share_nothing_and_can_be_forgotten(void **state) {
    (void)state;
    static const kv_salt salts[] = {{{0, 0}, 0}, {{1, 0}, 0}, {{0, 1}, 0}, {{0, 0}, 1}};
    kv_cache *cache = make_cache(32);
    text t[COUNT_OF(salts)];
    for (size_t i = 0; i < COUNT_OF(salts); i++) {
        spell(&t[i], LONGEST, 0);
        t[i].kv.salt = salts[i];
        store(cache, &t[i], 70);
        assert_int_equal(t[i].hit.matched, 0);
    }
    kv_forget(cache, &salts[1]);
    for (size_t i = 0; i < COUNT_OF(salts); i++) assert_int_equal(cached(cache, &t[i]), i == 1 ? 0 : 70);
    check_and_destroy(cache);
}

static void the_least_recently_used_text_loses_its_end_first(void **state) {
    (void)state;
    kv_cache *cache = make_cache(7);
    text a, b, c;
    spell(&a, 0, 1);
    spell(&b, 0, 2);
    spell(&c, 0, 3);
    store(cache, &a, 96);
    store(cache, &b, 96);
    store(cache, &a, 96);
    store(cache, &c, 96);
    assert_int_equal(cached(cache, &a), 96);
    assert_int_equal(cached(cache, &b), 32);
    assert_int_equal(cached(cache, &c), 96);
    check_and_destroy(cache);
}

static void a_short_pool_refuses_and_changes_nothing(void **state) {
    (void)state;
    kv_cache *cache = make_cache(5);
    text old, holder, late;
    spell(&old, 0, 1);
    spell(&holder, 0, 2);
    spell(&late, 0, 3);
    store(cache, &old, 64);
    acquire(cache, &holder, 96);
    assert_false(kv_acquire(cache, &late.kv, late.tokens, 65, 64, 0, &late.hit));
    assert_false(kv_acquire(cache, &late.kv, late.tokens, 64, 63, 1, &late.hit));
    assert_false(kv_reserve(cache, &holder.kv, 161));
    assert_int_equal(cached(cache, &old), 64);
    assert_true(kv_reserve(cache, &holder.kv, 160));
    kv_release(cache, &holder.kv);
    check_and_destroy(cache);
}

static void freed_pages_are_used_before_untouched_ones(void **state) {
    (void)state;
    kv_cache *cache = make_cache(1 << 24);
    for (uint64_t family = 1; family < 50; family++) {
        text t;
        spell(&t, 0, 1);
        t.kv.salt.family = family;
        store(cache, &t, 96);
        assert_memory_equal(t.pages, ((uint32_t[]){0, 1, 2}), 3 * sizeof(uint32_t));
        kv_forget(cache, &t.kv.salt);
    }
    assert_int_equal(cache->touched, 3);
    check_and_destroy(cache);
}

static uint32_t treap_height(const kv_cache *cache, uint32_t id) {
    if (id == NO_PAGE) return 0;
    uint32_t left = treap_height(cache, cache->pages[id].left), right = treap_height(cache, cache->pages[id].right);
    return 1 + MAX(left, right);
}

/* They arrive in sorted order and differ only late in the page: the worst case for a list or a plain search tree. */
static void a_search_among_100000_siblings_is_short(void **state) {
    (void)state;
    enum { SIBLINGS = 100000 };
    kv_cache *cache = make_cache(SIBLINGS);
    text t;
    for (pl_token branch = 1000; branch < 1000 + SIBLINGS * 3 / 2; branch++) {
        spell(&t, 20, branch);
        store(cache, &t, PAGE_TOKENS);
    }
    assert_int_equal(kv_get_usage(cache).cached, SIBLINGS);
    assert_in_range(treap_height(cache, cache->first_pages), 17, 60);
    spell(&t, 20, SIBLINGS);
    assert_int_equal(cached(cache, &t), PAGE_TOKENS);
    spell(&t, 20, 5);
    assert_int_equal(cached(cache, &t), 20);
    check_and_destroy(cache);
}

static void the_check_finds_a_leaked_page(void **state) {
    (void)state;
    kv_cache *cache = make_cache(4);
    text t;
    spell(&t, 0, 1);
    acquire(cache, &t, 10);
    pl_error error;
    assert_fails(kv_check(cache, NULL, 0, &error), &error, PL_ERR_INVALID, "page 0");
    kv_destroy(cache);
}

static void attach(kv_cache *cache, uint32_t page, uint64_t name, size_t bytes) {
    kv_checkpoint *made = kv_checkpoint_create((kv_name_space){{name, 0}}, bytes);
    assert_non_null(made);
    made->tokens = PAGE_TOKENS;
    kv_attach_checkpoint(cache, page, made);
}

static bool has_checkpoint(kv_cache *cache, uint32_t page, uint64_t name) {
    return kv_find_checkpoint(cache, page, (kv_name_space){{name, 0}});
}

static void checkpoints_count_against_the_pool_and_can_go_alone(void **state) {
    (void)state;
    kv_cache *cache = make_cache(8);
    kv_set_page_bytes(cache, 100);
    text old, live;
    spell(&old, 0, 7);
    spell(&live, LONGEST, 0);
    store(cache, &old, 4 * PAGE_TOKENS);
    acquire(cache, &live, 2 * PAGE_TOKENS);
    kv_commit(cache, &live.kv, live.tokens, 2 * PAGE_TOKENS);

    attach(cache, live.pages[0], 1, 150);
    attach(cache, live.pages[0], 2, 150);
    assert_true(has_checkpoint(cache, live.pages[0], 1) && !has_checkpoint(cache, live.pages[0], 3));
    assert_int_equal(cached(cache, &old), 3 * PAGE_TOKENS);

    attach(cache, live.pages[1], 1, 150); /* past half the pool: the least recently used goes */
    assert_true(has_checkpoint(cache, live.pages[0], 1) && !has_checkpoint(cache, live.pages[0], 2));

    assert_true(kv_reserve(cache, &live.kv, LONGEST));
    assert_int_equal(kv_get_usage(cache).checkpoints, 0);
    assert_int_equal(cached(cache, &live), 2 * PAGE_TOKENS);
    kv_unreserve(cache, &live.kv, 2 * PAGE_TOKENS + 1);
    assert_int_equal(kv_get_usage(cache).live, 3);

    attach(cache, live.pages[1], 1, 150);
    kv_release(cache, &live.kv);
    assert_int_equal(kv_get_usage(cache).checkpoints, 2);
    kv_forget(cache, &live.kv.salt);
    assert_int_equal(kv_get_usage(cache).checkpoints, 0);
    check_and_destroy(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hit_is_exact_to_the_token),
        cmocka_unit_test(a_live_sequence_is_shared_as_far_as_it_has_committed),
        cmocka_unit_test(salts_share_nothing_and_can_be_forgotten),
        cmocka_unit_test(the_least_recently_used_text_loses_its_end_first),
        cmocka_unit_test(a_short_pool_refuses_and_changes_nothing),
        cmocka_unit_test(freed_pages_are_used_before_untouched_ones),
        cmocka_unit_test(a_search_among_100000_siblings_is_short),
        cmocka_unit_test(the_check_finds_a_leaked_page),
        cmocka_unit_test(checkpoints_count_against_the_pool_and_can_go_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
