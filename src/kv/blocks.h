/* Allocates the blocks of one group, and keeps those that are not pinned in least recently used order. */
#pragma once

#include "kv/state.h"

/* Returns a free block, pinned once, or NO_BLOCK if none is free. It never evicts; group_take_block does. */
uint32_t block_take(block_set *set);

void block_pin(block_set *set, uint32_t id);
void block_unpin(block_set *set, uint32_t id);

/* The block must be cached, or pinned only by the caller. */
void block_free(block_set *set, uint32_t id);
