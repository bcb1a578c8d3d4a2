/* Saves a drafter's state for a sequence in the prefix cache, a page at a time, and finds it again for a later
 * request. */
#pragma once

#include "draft/request.h"

/* Where one drafter's checkpoints are kept. */
typedef struct {
    const pl_drafter *drafter;
    kv_cache *cache;
    kv_name_space name_space;
} checkpoint_store;

kv_name_space checkpoint_name_space(const pl_drafter *drafter);

/* Finds the stored pages that cover the longest prefix of a sequence, and sets `tokens` to that prefix's length. The
 * result may be NULL. Free the array with mem_free; the pages are valid until the cache next changes. `hit` is the
 * cache hit that started the sequence in this step, or NULL. */
const void **checkpoint_borrow(const checkpoint_store *store, const kv_sequence *sequence, const kv_hit *hit,
                               uint32_t *tokens);

/* Asks the drafter's `group` for the member's pages that the cache lacks, and stores them. Only whole pages are stored,
 * unless `partial` also asks for the last one. */
void checkpoint_capture(const checkpoint_store *store, void *group, draft_member *member, const kv_sequence *sequence,
                        bool partial);
