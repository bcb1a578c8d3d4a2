/* Token recycling: remembers which tokens the target thought likely after each token, and after each pair of tokens. It
 * keeps running means of the target's top candidates in a table of fixed size, from which rare contexts are evicted. */
#pragma once

#include "paceline/drafter.h"

enum { RECYCLER_WIDTH = 6, RECYCLER_ANY = -2 /* as `previous`: after the token alone; as both: after anything */ };

typedef struct {
    uint64_t key;
    uint32_t seen; /* 0 in a free entry */
    pl_token ids[RECYCLER_WIDTH];
    float shares[RECYCLER_WIDTH]; /* largest first; 0 past the last */
} recycler_entry;

typedef struct {
    recycler_entry *entries;
    uint32_t capacity;
} recycler;

/* `capacity` is a power of two. recycler_free also accepts a zeroed struct. */
bool recycler_init(recycler *r, uint32_t capacity);
void recycler_free(recycler *r);

/* Gives each candidate's probability among them all, and returns how many there are. */
int recycler_shares(const pl_draft_verified *verified, float shares[PL_DRAFT_CANDIDATES]);

void recycler_learn(recycler *r, uint64_t owner, const pl_draft_verified *verified);

/* NULL if nothing is known. */
const recycler_entry *recycler_find(const recycler *r, uint64_t owner, pl_token previous, pl_token token);
