/* The allocator of the paged KV cache, and the prefix cache on top of it. It deals in ids only: the runner owns the
 * memory behind them.
 *
 * The prefix cache is a radix tree whose nodes are pages. A live sequence pins the pages on its path, and the others
 * are evicted least recently used first. A sequence goes through kv_acquire, then kv_reserve, kv_begin_span and
 * kv_commit for each pass, and at last kv_release. Only committed tokens enter the tree, and a commit is never taken
 * back, so the positions past the committed length are scratch space for speculation.
 *
 * Sliding-window and recurrent layers keep their state in *blocks*, which are attached to the pages. The blocks of one
 * kind are a *group*. Keeping them for every position would take too much memory, so they are kept only where a
 * sequence was marked or released, and at a coarse interval. A cache hit falls back to the last such position.
 *
 * Only one thread may use a cache. Once it is set up, only kv_checkpoint_create and kv_check allocate memory. */
#pragma once

#include "kv/types.h"

pl_status kv_create(uint32_t page_count, kv_cache **out, pl_error *error);
void kv_destroy(kv_cache *cache);

/* Gives a new cache the runner's groups of blocks. There must be a recurrent block for every live sequence. There must
 * be a windowed block for every page, or else at least kv_least_windows of them. */
pl_status kv_add_groups(kv_cache *cache, const runner *model, pl_error *error);

/* The fewest windowed blocks with which this many sequences can run, in passes of at most `rows` tokens. */
uint64_t kv_least_windows(uint32_t window, uint32_t sequences, uint32_t rows);

bool kv_has_group(const kv_cache *cache, state_group group);
bool kv_has_groups(const kv_cache *cache);

/* Windowed and recurrent state is kept at every position that is a multiple of this. */
uint32_t kv_interval(const kv_cache *cache);

/* ---- Sequences ---- */

/* Returns how many leading tokens a new sequence could take from the cache. It changes nothing. */
uint32_t kv_usable(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count);

/* Starts an empty sequence on its longest usable prefix, of at most `reuse_limit` tokens, and reserves pages for all
 * `count` tokens. Returns false, and changes nothing, if that would leave fewer than `spare_pages` available. */
bool kv_acquire(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count, uint32_t reuse_limit,
                uint32_t spare_pages, kv_hit *hit);

/* Makes the runner do the copies that a hit asks for. */
void kv_copy_hit(runner *model, const kv_hit *hit);

/* Asks the cache to keep the windowed and recurrent state at a position that has not been computed yet. It will if
 * there is room then. Returns false if the sequence already has KV_MARKS marks ahead of it. */
bool kv_mark(kv_sequence *sequence, uint32_t position);

/* Makes the sequence's pages cover `count` positions. Returns false, and changes nothing, if there are too few. */
bool kv_reserve(kv_cache *cache, kv_sequence *sequence, uint32_t count);

/* Returns the span that runs the sequence's next tokens in a pass; the caller fills in its first_row. Their pages must
 * have been reserved. It may be called again with another number of tentative rows. After the pass, either commit at
 * least `rows` more tokens or release the sequence. */
batch_span kv_begin_span(kv_cache *cache, kv_sequence *sequence, uint32_t rows, uint32_t tentative_rows);

/* Enters the first `length` tokens, whose state has been computed, in the tree for other sequences to share. If the
 * tree already has a page with the same tokens, the sequence's page table changes to that one. */
void kv_commit(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t length);

/* Gives back the pages that only positions from `count` on would use. None of those may have been committed. */
void kv_unreserve(kv_cache *cache, kv_sequence *sequence, uint32_t count);

/* Empties the sequence. What it committed stays cached. */
void kv_release(kv_cache *cache, kv_sequence *sequence);

/* Frees everything that is cached under a salt. No live sequence may have that salt. */
void kv_forget(kv_cache *cache, const kv_salt *salt);

kv_usage kv_get_usage(const kv_cache *cache);

/* ---- Drafters' checkpoints ---- */

/* Sets the size of a page, so that the checkpoints' memory can be counted against the pool. Call it before the first
 * checkpoint is attached. */
void kv_set_page_bytes(kv_cache *cache, size_t bytes);

/* Returns NULL when out of memory. Give the checkpoint to kv_attach_checkpoint or mem_free. */
kv_checkpoint *kv_checkpoint_create(kv_name_space name_space, size_t state_bytes);

/* Takes over the checkpoint, which replaces any that the page has in the same name space. The page must be live, and
 * the checkpoint's tokens must have been committed. */
void kv_attach_checkpoint(kv_cache *cache, uint32_t page, kv_checkpoint *checkpoint);

/* Returns NULL if there is none. Finding one marks it as recently used. It is valid until the cache next changes. */
const kv_checkpoint *kv_find_checkpoint(kv_cache *cache, uint32_t page, kv_name_space name_space);

/* ---- For the disk tier ---- */

/* Returns how many leading tokens are cached. Unless `path` is NULL, writes the ids of their pages to it. */
uint32_t kv_find_path(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count,
                      uint32_t *path);

/* Returns the index of the first page whose windowed block a sequence needs in order to continue from `position`. */
uint32_t kv_window_start(const kv_cache *cache, uint32_t position);

/* These return the windowed block of a page, and the recurrent snapshot at a position on a path from kv_find_path. They
 * return NO_BLOCK if it is not cached. */
uint32_t kv_window_of(const kv_cache *cache, uint32_t page);
uint32_t kv_snapshot_at(const kv_cache *cache, const kv_salt *salt, const uint32_t *path, const pl_token *tokens,
                        uint32_t position);

/* As kv_acquire, but takes all the full pages that match, even where their windowed or recurrent state is missing. Such
 * a sequence cannot run. It is for restoring: write its further pages, commit them, and release it. */
bool kv_acquire_pages(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count,
                      uint32_t reuse_limit, uint32_t spare_pages);

/* These cache a new block, which the caller must fill at once: the windowed block of a committed page, or the snapshot
 * at the end of a sequence's committed tokens. They return NO_BLOCK if there is no room, or the page already has its
 * block. */
uint32_t kv_restore_window(kv_cache *cache, uint32_t page);
uint32_t kv_restore_snapshot(kv_cache *cache, const kv_sequence *sequence);

/* Frees a cached block, such as one that could not be filled. */
void kv_drop_block(kv_cache *cache, state_group group, uint32_t block);

/* ---- For tests ---- */

/* Verifies every invariant, given all the live sequences. It visits every page, so it is slow. */
pl_status kv_check(const kv_cache *cache, const kv_sequence *const *sequences, size_t count, pl_error *error);
