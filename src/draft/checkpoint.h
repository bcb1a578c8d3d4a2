/* Moves a drafter's state between its rows and the prefix cache, a page at a time. */
#pragma once

#include "draft/group.h"

kv_name_space checkpoint_name_space(const pl_drafter *drafter);

/* The stored pages for the longest start of a sequence, or NULL. The array is for mem_free, and the pages are valid
 * until the cache next changes. `hit` is the one that started the sequence in this step, or NULL. */
const void **checkpoint_borrow(const draft_group *g, const kv_sequence *sequence, const kv_hit *hit, uint32_t *tokens);

/* Stores the member's pages that the cache lacks: whole ones, and the last too if `partial`. */
void checkpoint_capture(const draft_group *g, draft_request *r, bool partial);
