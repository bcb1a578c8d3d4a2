/* The hash table behind token recycling. */
#include "draft/lookup/recycler.h"

#include <math.h>

#include "base/mem.h"
#include "base/mix.h"

enum { MEMORY = 64 /* a mean follows about this many sightings */ };

bool recycler_init(recycler *r, uint32_t capacity) {
    *r = (recycler){mem_zalloc(capacity, sizeof *r->entries), capacity};
    return r->entries != NULL;
}

void recycler_free(recycler *r) {
    mem_free(r->entries);
    *r = (recycler){0};
}

static uint64_t key_of(uint64_t owner, pl_token previous, pl_token token) {
    return mix_bits((uint64_t)(uint32_t)previous << 32 | (uint32_t)token) ^ owner;
}

/* The two entries where a key may be. */
static recycler_entry *pair_of(const recycler *r, uint64_t key) {
    return &r->entries[key & (r->capacity - 2)];
}

static recycler_entry *find(const recycler *r, uint64_t key) {
    recycler_entry *pair = pair_of(r, key);
    for (int i = 0; i < 2; i++)
        if (pair[i].seen && pair[i].key == key) return &pair[i];
    return NULL;
}

const recycler_entry *recycler_find(const recycler *r, uint64_t owner, pl_token previous, pl_token token) {
    return find(r, key_of(owner, previous, token));
}

static recycler_entry *claim(recycler *r, uint64_t key) {
    recycler_entry *entry = find(r, key);
    if (entry) return entry;
    recycler_entry *pair = pair_of(r, key);
    int rarer = pair[1].seen < pair[0].seen;
    /* The survivor ages, so that a context that has gone out of use leaves in the end. */
    if (pair[rarer].seen && pair[!rarer].seen > 1) pair[!rarer].seen--;
    pair[rarer] = (recycler_entry){.key = key};
    return &pair[rarer];
}

static void add_share(recycler_entry *entry, pl_token id, float share) {
    int at = 0;
    while (at < RECYCLER_WIDTH - 1 && entry->ids[at] != id) at++;
    if (entry->ids[at] == id) share += entry->shares[at];
    if (share <= entry->shares[at]) return;
    for (; at > 0 && entry->shares[at - 1] < share; at--) {
        entry->ids[at] = entry->ids[at - 1];
        entry->shares[at] = entry->shares[at - 1];
    }
    entry->ids[at] = id;
    entry->shares[at] = share;
}

int recycler_shares(const pl_draft_verified *verified, float shares[PL_DRAFT_CANDIDATES]) {
    float total = 0;
    int count = 0;
    for (; count < PL_DRAFT_CANDIDATES && verified->ids[count] >= 0 && isfinite(verified->logits[count]); count++)
        total += shares[count] = expf(verified->logits[count] - verified->logits[0]);
    for (int i = 0; i < count; i++) shares[i] /= total;
    return count;
}

void recycler_learn(recycler *r, uint64_t owner, const pl_draft_verified *verified) {
    float shares[PL_DRAFT_CANDIDATES];
    int count = recycler_shares(verified, shares);
    const pl_token contexts[][2] = {
        {RECYCLER_ANY, RECYCLER_ANY}, {RECYCLER_ANY, verified->token}, {verified->previous, verified->token}};
    for (size_t c = 0; count && c < COUNT_OF(contexts); c++) {
        recycler_entry *entry = claim(r, key_of(owner, contexts[c][0], contexts[c][1]));
        if (entry->seen < MEMORY) entry->seen++;
        float rate = 1.0f / (float)entry->seen;
        for (int i = 0; i < RECYCLER_WIDTH; i++) entry->shares[i] *= 1 - rate;
        for (int i = 0; i < count; i++) add_share(entry, verified->ids[i], rate * shares[i]);
    }
}
