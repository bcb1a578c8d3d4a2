/* The pool of pages and the prefix cache over it, as ids only: a runner owns the memory behind them.
 *
 * The cache is a radix tree whose nodes are pages. Live sequences pin their path; the rest is evicted least recently
 * used. A sequence's verbs are acquire, reserve, commit and release. It never shrinks, and only committed tokens enter
 * the tree, so rows past the committed length are scratch. One thread owns a cache, and only checkpoints and kv_check
 * allocate.
 *
 * Windowed and recurrent layers keep their state in groups of blocks, which hang on the pages. It is kept only where a
 * sequence was marked or released, and at a coarse interval; a hit falls back to the last such position. */
#pragma once

#include "runner/runner.h"

typedef struct kv_cache kv_cache;

#define NO_BLOCK UINT32_MAX

enum { KV_MARKS = 12 };

/* Sequences share pages only under equal salts. */
typedef struct {
    uint64_t hash[2]; /* of the caller's cache_salt */
    uint64_t family;  /* 0, or the number of a group of requests that shares with no other */
} kv_salt;

/* The caller sets `salt` and the two tables, and zeroes the rest. */
typedef struct {
    kv_salt salt;
    uint32_t *pages;        /* with room for the longest that the sequence can become */
    uint32_t *window_pages; /* as long, and zeroed; needed only with GROUP_WINDOWED */
    uint32_t page_count;
    uint32_t length; /* committed tokens */

    /* The cache's own. */
    uint32_t marks[KV_MARKS];
    uint32_t window_first, window_end;
    uint32_t state;
    bool has_state, in_pass;
    batch_snapshot snapshots[KV_MARKS]; /* that the coming pass takes */
    uint32_t snapshot_count;
} kv_sequence;

typedef struct {
    state_group group;
    uint32_t from, to;
} kv_block_copy;

typedef struct {
    uint32_t matched;     /* the longest prefix that was cached */
    uint32_t best_length; /* the whole length of the sequence that it was found in */
    /* Unless copy_tokens is 0, the runner must copy this much, before any later copy or pass. */
    uint32_t copy_from, copy_to, copy_tokens;
    kv_block_copy copies[GROUP_COUNT]; /* and these */
    uint32_t copy_count;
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

/* Gives a new cache the runner's groups. There must be a recurrent block for every live sequence, and a windowed one
 * for every page or else kv_least_windows of them, where `rows` is the most in one pass. */
pl_status kv_add_groups(kv_cache *cache, const runner *model, pl_error *error);
uint64_t kv_least_windows(uint32_t window, uint32_t sequences, uint32_t rows);
bool kv_has_group(const kv_cache *cache, state_group group);
bool kv_has_groups(const kv_cache *cache);

/* The groups' state is kept at the multiples of this. */
uint32_t kv_interval(const kv_cache *cache);

bool kv_salt_equal(const kv_salt *a, const kv_salt *b);
uint32_t kv_common_prefix(const pl_token *a, const pl_token *b, uint32_t limit);

/* How many leading tokens a sequence could start on. It changes nothing. */
uint32_t kv_usable(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count);

/* Starts an empty sequence on its longest usable prefix, of at most `reuse_limit` tokens, and reserves pages for all
 * `count`. Fails, changing nothing, unless `spare_pages` more could still be had afterwards. */
bool kv_acquire(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count, uint32_t reuse_limit,
                uint32_t spare_pages, kv_hit *hit);

/* Has the runner make the copies that a hit asks for. */
void kv_copy_hit(runner *model, const kv_hit *hit);

/* Asks that the groups' state be kept at a position that is yet to be computed, if there is room when it comes. False
 * if the sequence has too many such marks. */
bool kv_mark(kv_sequence *sequence, uint32_t position);

/* Makes the pages cover `count` positions, or fails and changes nothing. */
bool kv_reserve(kv_cache *cache, kv_sequence *sequence, uint32_t count);

/* Describes the sequence's next rows, which have pages, apart from first_row. It may be called again with other
 * tentative rows. Commit at least `rows` after the pass, or release the sequence. */
batch_span kv_begin_span(kv_cache *cache, kv_sequence *sequence, uint32_t rows, uint32_t tentative_rows);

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

/* ---- For another tier ---- */

/* How many leading tokens are cached. Writes the pages that hold them to `path`, unless that is NULL. */
uint32_t kv_find_path(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count,
                      uint32_t *path);

/* The index of the first page whose windowed block a sequence needs to go on from `position`. */
uint32_t kv_window_start(const kv_cache *cache, uint32_t position);

/* The windowed block of a page, and the recurrent one at a position on a path; or NO_BLOCK. */
uint32_t kv_window_of(const kv_cache *cache, uint32_t page);
uint32_t kv_snapshot_at(const kv_cache *cache, const kv_salt *salt, const uint32_t *path, const pl_token *tokens,
                        uint32_t position);

/* As kv_acquire, but on the cached full pages whatever their groups hold. Such a sequence cannot run: write its further
 * pages, commit them and release it. */
bool kv_acquire_pages(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count,
                      uint32_t reuse_limit, uint32_t spare_pages);

/* A block to write at once: the window of a committed page, or the state at the end of what a sequence has committed.
 * NO_BLOCK if there is no room, or the page has its window. */
uint32_t kv_restore_window(kv_cache *cache, uint32_t page);
uint32_t kv_restore_snapshot(kv_cache *cache, const kv_sequence *sequence);

/* Frees a cached block, such as one that could not be written. */
void kv_drop_block(kv_cache *cache, state_group group, uint32_t block);

/* Verifies every invariant, given all the live sequences. It visits every page, so it is for tests. */
pl_status kv_check(const kv_cache *cache, const kv_sequence *const *sequences, size_t count, pl_error *error);
