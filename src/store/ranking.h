/* Which entries a full folder keeps: the most recently used, with every entry that those depend on. */
#pragma once

#include "store/entry.h"

typedef struct {
    entry_place place;
    int64_t used_ns;
    uint64_t bytes;
    size_t rank; /* 0 at first */
} ranked_entry;

/* Sorts them, the last to go first. A parent comes before its children. False when out of memory. */
bool rank_entries(ranked_entry *entries, size_t count);
