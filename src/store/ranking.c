#include "store/ranking.h"

#include <stdlib.h>

#include "base/mem.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_key(const void *a, const void *b) {
    return COMPARE(((const ranked_entry *)a)->id.self, ((const ranked_entry *)b)->id.self);
}

static int by_rank(const void *a, const void *b) {
    return COMPARE(((const ranked_entry *)a)->rank, ((const ranked_entry *)b)->rank);
}

static int newest_first(const void *a, const void *b) {
    return COMPARE((*(ranked_entry *const *)b)->used_ns, (*(ranked_entry *const *)a)->used_ns);
}

static ranked_entry *parent_of(const ranked_entry *child, ranked_entry *entries, size_t count) {
    return bsearch(&(ranked_entry){.id.self = child->id.parent}, entries, count, sizeof *entries, by_key);
}

bool rank_entries(ranked_entry *entries, size_t count) {
    if (!count) return true;
    ranked_entry **recent = mem_alloc(count, sizeof(ranked_entry *));
    if (!recent) return false;
    qsort(entries, count, sizeof *entries, by_key);
    for (size_t i = 0; i < count; i++) recent[i] = &entries[i];
    qsort(recent, count, sizeof(ranked_entry *), newest_first);

    /* Each entry and its unranked ancestors take the next ranks, counting down towards the root. */
    for (size_t i = 0, ranked = 0; i < count; i++) {
        size_t before = ranked;
        for (ranked_entry *e = recent[i]; e && !e->rank; e = parent_of(e, entries, count)) e->rank = ++ranked;
        ranked_entry *e = recent[i];
        for (size_t rank = ranked; e && rank > before; e = parent_of(e, entries, count)) e->rank = rank--;
    }
    mem_free(recent);
    qsort(entries, count, sizeof *entries, by_rank);
    return true;
}
