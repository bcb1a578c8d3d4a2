/* The functions that the files behind cache.h call in each other. */
#pragma once

#include "kv/blocks.h"
#include "kv/tree.h"

/* ---- cache.c and checkpoints.c ---- */

/* Evicts until `pages` more pages fit in the pool. Cached pages go first, and then checkpoints. */
void cache_make_room(kv_cache *cache, uint32_t pages);

void checkpoint_drop(kv_cache *cache, kv_checkpoint *checkpoint);

/* ---- windows.c. These do nothing for a model without GROUP_WINDOWED ---- */

/* Makes the sequence hold the windowed blocks of its first `page_count` pages, apart from those that its window has
 * left behind. A page that has no block gets a new one. */
void windows_extend(kv_cache *cache, kv_sequence *sequence, uint32_t page_count);

/* Lets go of the windowed blocks from page `page_count` on. */
void windows_cut(kv_cache *cache, kv_sequence *sequence, uint32_t page_count);

/* Call this before the sequence's page `index` is replaced by `twin`, a page that holds the same tokens. */
void windows_move(kv_cache *cache, kv_sequence *sequence, uint32_t index, uint32_t twin);

/* Marks the blocks that a cache hit at `position` would need, so that they stay cached when the sequence lets go of
 * them. It must still hold them. */
void windows_keep(kv_cache *cache, const kv_sequence *sequence, uint32_t position);

/* Lets go of the blocks that the sliding window has left behind. */
void windows_slide(kv_cache *cache, kv_sequence *sequence);

/* Frees the windowed block of a page, if it has one. */
void window_drop(kv_cache *cache, uint32_t page);

/* ---- snapshots.c ---- */

/* Among the snapshots attached to `page`, which may be NO_PAGE, finds the one whose tail is the longest prefix of
 * `tokens`. Returns NO_BLOCK if there is none. */
uint32_t snapshot_find(const kv_cache *cache, uint32_t page, const kv_salt *salt, const pl_token *tokens,
                       uint32_t count);

/* Takes over a pinned block, and caches it as the state at a position that the sequence has committed. */
void snapshot_attach(kv_cache *cache, const kv_sequence *sequence, uint32_t position, uint32_t id);
void snapshot_drop(kv_cache *cache, uint32_t id);

/* Frees the snapshots attached to `page`, which may be NO_PAGE: those with this salt, or all if `salt` is NULL. */
void snapshots_drop(kv_cache *cache, uint32_t page, const kv_salt *salt);

/* ---- groups.c ---- */

/* Returns a block that is pinned once, evicting one if it must. Returns NO_BLOCK only if every block is pinned. */
uint32_t group_take_block(kv_cache *cache, state_group group);

/* A position from which a sequence can continue, because every kind of state that the model needs is cached there. */
typedef struct {
    uint32_t length, snapshot;
} resume_point;

/* A walk down a path of the tree that looks for its last resume point. */
typedef struct {
    const kv_salt *salt;
    uint32_t parent, index; /* the last page that was visited, and how many have been */
    uint32_t windows_from;  /* every visited page from this index on has its windowed block */
    resume_point best;
} resume_search;

/* Visits the next page of the path, of which `count` tokens match. For the last page that is less than PAGE_TOKENS. */
void resume_search_step(const kv_cache *cache, resume_search *search, uint32_t page, const pl_token *tokens,
                        uint32_t count);

/* Gives a sequence its blocks, after it has acquired the pages of its prefix. If the last of those was copied from a
 * page that matched in part, `tail_window` is that page's windowed block. */
void groups_acquire(kv_cache *cache, kv_sequence *sequence, uint32_t snapshot, uint32_t tail_window, kv_hit *hit);

/* Call this after the sequence's pages have been committed. `before` is the length that it had until then. */
void groups_commit(kv_cache *cache, kv_sequence *sequence, uint32_t before);

/* Call this before the sequence's pages are released. */
void groups_release(kv_cache *cache, kv_sequence *sequence);
