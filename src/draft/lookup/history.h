/* The newest tokens of a text, indexed so that earlier occurrences of a suffix are found in constant time.
 *
 * Tokens lie in a ring, and each links to the last place where the same 1, 2, 4 and 8 tokens ended. Old tokens are
 * simply overwritten, so nothing is ever evicted or rebuilt. A token's age is 0 for the newest. */
#pragma once

#include "paceline/drafter.h"

enum {
    HISTORY_ORDERS = 4,
    HISTORY_WALK = 12,    /* occurrences tried for each order, newest first */
    HISTORY_LONGEST = 32, /* matches are measured up to here */
    HISTORY_MAX_MATCHES = HISTORY_ORDERS * HISTORY_WALK,
    HISTORY_UNDO = PL_DRAFT_MAX_DEPTH + 1, /* pushes that can be taken back */
    HISTORY_BREAK = -1,                    /* a token that no match crosses */
};

typedef struct {
    pl_token token;
    uint32_t earlier[HISTORY_ORDERS]; /* positions */
} history_entry;

typedef struct {
    history_entry *ring;
    uint64_t *owners; /* beside the ring, or NULL when the text has one owner */
    uint32_t *heads;  /* by order and hash: the newest position */
    uint32_t capacity, buckets;
    uint64_t count; /* ever pushed */
} history;

typedef struct {
    pl_token next; /* what followed */
    uint32_t age;  /* of the last token that matched */
    uint32_t length;
} history_match;

/* Holds at least the newest `tokens`. history_free also accepts a zeroed struct. */
bool history_alloc(history *h, uint32_t tokens, bool has_owners);
void history_free(history *h);

/* Put a HISTORY_BREAK between the texts of two owners. */
void history_push(history *h, uint64_t owner, pl_token token);
void history_pop(history *h);

/* HISTORY_BREAK for a token that is not held. */
pl_token history_token(const history *h, uint32_t age);

/* Finds the places where `owner`'s text in `h` matches a suffix of `text` and has a token after it. `text` may be `h`
 * itself. Returns how many there are, at most HISTORY_MAX_MATCHES. Of two matches of one length, the newer comes
 * first. */
uint32_t history_find(const history *h, uint64_t owner, const history *text, history_match *matches);

/* The newest earlier occurrence of the 1 << order tokens that end at `age`. Its length is 0 if none is known. */
history_match history_previous(const history *h, uint32_t age, uint32_t order);
