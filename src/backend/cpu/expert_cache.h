/* Decides which of a layer's experts stay in memory, as numbers only.
 *
 * It keeps those that recent rows have used most. An expert that was just read replaces another only if it is the more
 * used of the two. So a prompt, which goes through nearly all of them in order, does not flush the cache, and an expert
 * that is seldom used costs no write to memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_SLOT UINT32_MAX

typedef struct {
    uint32_t slot;      /* where it is kept, or NO_SLOT */
    uint32_t rows_left; /* in the current operation; the caller counts them down. With any, it is not evicted */
    float uses;         /* the rows that have gone through it, older ones counting for less */
} cached_expert;

typedef struct {
    cached_expert *experts;
    uint32_t count, slots, slots_used;
} expert_cache;

/* Starts empty. `experts` is the caller's, and has room for `count`. */
expert_cache expert_cache_make(cached_expert *experts, uint32_t count, uint32_t slots);

/* Counts the rows_left of every expert as uses. Call it once for each operation, when those have been set. */
void expert_cache_count_uses(expert_cache *cache);

/* Gives a slot to an expert that has none, if it deserves one. The caller must then fill the slot. */
bool expert_cache_admit(expert_cache *cache, uint32_t expert);
