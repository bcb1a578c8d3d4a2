/* The disk tier's eviction order: least recently used first, except that an entry outlasts all those that depend on
 * it. */
#pragma once

#include "store/entry.h"

typedef struct {
    entry_short_id id;
    int64_t used_ns;
    uint64_t bytes;
    size_t rank; /* 0 at first */
} ranked_entry;

/* Sorts the entries so that those to keep longest come first, and each parent comes before its children. Returns
 * false when out of memory. */
bool rank_entries(ranked_entry *entries, size_t count);
