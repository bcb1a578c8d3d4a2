/* Inside the store: a text, and the names of its entries.
 *
 * An entry is known by a layer of state and the position where it ends: that of a page's end, or of a place inside the
 * page where a prompt or a reply ended or a snapshot was taken. */
#pragma once

#include "store/carrier.h"
#include "store/store.h"

/* The groups keep their numbers, and drafter i is LAYER_DRAFTERS + i. */
enum { LAYER_WINDOWED = GROUP_WINDOWED, LAYER_RECURRENT = GROUP_RECURRENT, LAYER_PAGES = GROUP_COUNT, LAYER_DRAFTERS };
enum { MOST_LAYERS = LAYER_DRAFTERS + STORE_MAX_DRAFTERS };

struct store {
    store_parts parts;
    store_folder folder;
    carrier *carrier;
    size_t bytes_a_step; /* about the most that is copied between two passes */

    store_key model;
    uint32_t layer_count;
    store_key layer_keys[MOST_LAYERS];
    size_t layer_bytes[MOST_LAYERS]; /* of an entry's payload; 0 for a group that the model lacks */

    store_ticket *first_due, *last_due; /* with something to save */
    uint32_t due_count;
};

typedef struct {
    uint32_t layer, end;
} entry_spot;

struct store_ticket {
    kv_salt salt;
    pl_token *tokens;
    uint32_t prompt_count, count;
    store_key *keys; /* keys[i] is that of the first i pages */
    uint32_t keyed_pages;
    bool has_bad_key; /* hashing failed, so no name may be used */

    /* How far each layer was found on disk. The groups are there only for going on from where they end. */
    uint32_t found[MOST_LAYERS];
    uint32_t usable;
    bool met_damage;

    order *order; /* while restoring */
    entry_spot *spots;
    uint32_t spot_count, applied;

    uint32_t saved, goal; /* positions */
    uint32_t *path;
    bool is_due, is_closed;
    store_ticket *next_due;
};

/* `end` is from 1 to t->count. */
entry_id ticket_entry(const store *s, store_ticket *t, entry_spot spot);

/* Of the entry that it is of no use without; zeroed for a text's first page. */
entry_place ticket_parent(const store *s, store_ticket *t, entry_spot spot);

/* The index of the page on which an entry ends. */
static inline uint32_t page_of_end(uint32_t end) {
    return (end - 1) / PAGE_TOKENS;
}

/* Entries that end at one position are taken in this order: the page first, since the rest hangs on it. */
static inline uint32_t nth_layer(const store *s, uint32_t n) {
    return (LAYER_PAGES + n) % s->layer_count;
}

/* Whether a runner's device has done all that it was given, without a failure. */
static inline bool store_settle(const store *s) {
    return !s->parts.model->wait || s->parts.model->wait(s->parts.model, NULL) == PL_OK;
}
