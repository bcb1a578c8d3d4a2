/* Inside the cache: the blocks of windowed and recurrent state. A block is free, pinned by sequences, or cached. */
#pragma once

#include "kv/cache.h"

typedef struct {
    uint32_t older, newer; /* in the eviction order; `older` also chains the free blocks */
    uint32_t pins;
    uint32_t page; /* that it hangs on */

    bool kept; /* a window's page: it is cached, not freed, when the last sequence lets go */

    /* A snapshot is the state after its page, or from the start if that is NO_PAGE, and then after `tail`. So every
     * text that shares those tokens finds it, whichever copy of the next page it matches. */
    uint32_t next_on_page;
    uint32_t tail_count;
    pl_token tail[PAGE_TOKENS - 1];
    kv_salt salt;
} kv_block;

typedef struct {
    kv_block *blocks;
    uint32_t count;
    uint32_t touched, free_top; /* as for pages */
    uint32_t oldest, newest;
} block_set;

/* Pinned once. It evicts if it must, and gives NO_BLOCK only if every block is pinned. */
uint32_t block_take(kv_cache *cache, state_group group);
void block_pin(block_set *set, uint32_t id);
void block_unpin(block_set *set, uint32_t id);

/* For a block that is cached, or pinned only by the caller. */
void block_free(block_set *set, uint32_t id);

/* ---- Windows: each block hangs on the page of the same positions. These do nothing without the group. ---- */

/* Extends the sequence's hold to `page_count` pages, with new blocks where they have none, or cuts it back. */
void windows_extend(kv_cache *cache, kv_sequence *sequence, uint32_t page_count);
void windows_cut(kv_cache *cache, kv_sequence *sequence, uint32_t page_count);

/* Call this before the sequence's page `index` is swapped for its twin. */
void windows_move(kv_cache *cache, kv_sequence *sequence, uint32_t index, uint32_t twin);

/* Has the blocks stay that a hit at `position` needs. The sequence still holds them. */
void windows_keep(kv_cache *cache, const kv_sequence *sequence, uint32_t position);

/* Lets go of the blocks that the window has left. */
void windows_slide(kv_cache *cache, kv_sequence *sequence);

void window_drop(kv_cache *cache, uint32_t page);

/* ---- Snapshots ---- */

/* The one with the longest tail that begins `tokens`, among those on a page or on NO_PAGE; or NO_BLOCK. */
uint32_t snapshot_find(const kv_cache *cache, uint32_t page, const kv_salt *salt, const pl_token *tokens,
                       uint32_t count);

/* Takes over a pinned block as the state at a position that the sequence has committed. */
void snapshot_attach(kv_cache *cache, const kv_sequence *sequence, uint32_t position, uint32_t id);
void snapshot_drop(kv_cache *cache, uint32_t id);

/* Drops those on a page, or on NO_PAGE. `salt` may be NULL for all. */
void snapshots_drop(kv_cache *cache, uint32_t page, const kv_salt *salt);

/* ---- Both groups (groups.c) ---- */

typedef struct {
    uint32_t length, snapshot;
} resume_point;

/* Finds the longest prefix from which every group can go on. */
typedef struct {
    const kv_salt *salt;
    uint32_t parent, index; /* the last page that was visited, and the count of them */
    uint32_t windows_from;  /* pages from this index on all have their window */
    resume_point best;
} resume_search;

/* Visits the next page of a path, of which `count` tokens may be used. The last one has fewer than PAGE_TOKENS. */
void resume_search_step(const kv_cache *cache, resume_search *search, uint32_t page, const pl_token *tokens,
                        uint32_t count);

/* After the prefix's pages have been acquired. `tail_window` was on the page that the last, partial one came from. */
void groups_acquire(kv_cache *cache, kv_sequence *sequence, uint32_t snapshot, uint32_t tail_window, kv_hit *hit);

/* After the pages have been committed; `before` was the length until then. */
void groups_commit(kv_cache *cache, kv_sequence *sequence, uint32_t before);

/* Before the pages are released. */
void groups_release(kv_cache *cache, kv_sequence *sequence);
