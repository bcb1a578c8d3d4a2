/* The pool of pages and the prefix cache over it, as ids only: a runner owns the memory behind them.
 *
 * The cache is a radix tree whose nodes are pages. Live sequences pin their path; the rest is evicted least recently
 * used. A sequence's verbs are acquire, reserve, commit and release. It never shrinks, and only committed tokens enter
 * the tree, so rows past the committed length are scratch. One thread owns a cache, and only checkpoints and kv_check
 * allocate. */
#pragma once

#include "model/runner.h"

typedef struct kv_cache kv_cache;

/* Sequences share pages only under equal salts. */
typedef struct {
    uint64_t hash[2]; /* of the caller's cache_salt */
    uint64_t family;  /* 0, or the number of a group of requests that shares with no other */
} kv_salt;

/* The caller sets `salt` and `pages`, and zeroes the rest. */
typedef struct {
    kv_salt salt;
    uint32_t *pages; /* with room for the longest that the sequence can become */
    uint32_t page_count;
    uint32_t length; /* committed tokens */
} kv_sequence;

typedef struct {
    uint32_t matched;     /* the longest prefix that was cached */
    uint32_t best_length; /* the whole length of the sequence that it was found in */
    /* Unless copy_tokens is 0, the runner must copy this much, before any later copy or pass. */
    uint32_t copy_from, copy_to, copy_tokens;
} kv_hit;

typedef struct {
    uint32_t live, cached; /* pages that sequences hold, and pages that only the tree holds */
    uint32_t checkpoints;  /* pages that stay unused in return for the checkpoints' memory */
} kv_usage;

typedef struct {
    uint64_t hash[2];
} kv_name_space;

/* A drafter's state for the first `tokens` positions of a page. It goes when the page does, or sooner: when
 * checkpoints have too much of the pool, or a sequence needs the room. */
typedef struct kv_checkpoint {
    kv_name_space name_space;
    uint32_t tokens;

    /* The cache's own. */
    uint32_t page;
    size_t bytes;
    struct kv_checkpoint *next_on_page, *older, *newer;

    _Alignas(max_align_t) unsigned char state[];
} kv_checkpoint;

pl_status kv_create(uint32_t page_count, kv_cache **out, pl_error *error);
void kv_destroy(kv_cache *cache);

bool kv_salt_equal(const kv_salt *a, const kv_salt *b);
uint32_t kv_common_prefix(const pl_token *a, const pl_token *b, uint32_t limit);

/* How many leading tokens are cached. Changes nothing. */
uint32_t kv_match(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count);

/* Starts an empty sequence on its longest cached prefix, of at most `reuse_limit` tokens, and reserves pages for all
 * `count`. Fails, changing nothing, unless `spare_pages` more could still be had afterwards. */
bool kv_acquire(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count, uint32_t reuse_limit,
                uint32_t spare_pages, kv_hit *hit);

/* Makes the pages cover `count` positions, or fails and changes nothing. */
bool kv_reserve(kv_cache *cache, kv_sequence *sequence, uint32_t count);

/* Publishes the state of tokens[0, length), which has been computed. May swap a page for an equal one. */
void kv_commit(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t length);

/* Gives back the pages that only positions from `count` on would use. None of them may be committed. */
void kv_unreserve(kv_cache *cache, kv_sequence *sequence, uint32_t count);

/* Empties the sequence. What it committed stays cached. */
void kv_release(kv_cache *cache, kv_sequence *sequence);

/* Frees all that is cached under a salt that no live sequence has. */
void kv_forget(kv_cache *cache, const kv_salt *salt);

kv_usage kv_get_usage(const kv_cache *cache);

/* The memory of one page, by which checkpoints count against the pool. Set it before the first is attached. */
void kv_set_page_bytes(kv_cache *cache, size_t bytes);

/* For mem_free or kv_attach_checkpoint. NULL when out of memory. */
kv_checkpoint *kv_checkpoint_create(kv_name_space name_space, size_t state_bytes);

/* Takes the checkpoint over, in place of any of its name. The page is live and has committed its tokens. */
void kv_attach_checkpoint(kv_cache *cache, uint32_t page, kv_checkpoint *checkpoint);

/* NULL if there is none. Counts as a use. Valid until the cache next changes. */
const kv_checkpoint *kv_find_checkpoint(kv_cache *cache, uint32_t page, kv_name_space name_space);

/* Verifies every invariant, given all the live sequences. It visits every page, so it is for tests. */
pl_status kv_check(const kv_cache *cache, const kv_sequence *const *sequences, size_t count, pl_error *error);
