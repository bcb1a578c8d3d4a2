/* The private state of the disk tier, which lookup.c, restore.c and store.c share.
 *
 * The disk holds *entries*, one to a file. An entry is one kind of state for one prefix of a request's tokens: the
 * prefix's last KV page, the same for the sliding-window layers, the recurrent state after the prefix, or a drafter's
 * checkpoint. Most prefixes end with a full page. One may also end inside a page, where a prompt or a reply ended or
 * where a recurrent snapshot was taken. */
#pragma once

#include "store/config.h"
#include "store/io.h"

/* The kinds of entry. The first two have the numbers of their state_group, and drafter i has ENTRY_DRAFTERS + i. */
enum { ENTRY_WINDOWED = GROUP_WINDOWED, ENTRY_RECURRENT = GROUP_RECURRENT, ENTRY_PAGES = GROUP_COUNT, ENTRY_DRAFTERS };
enum { MAX_ENTRY_KINDS = ENTRY_DRAFTERS + STORE_MAX_DRAFTERS };

/* One of a request's entries: the state of this kind for its first `end` tokens. */
typedef struct {
    uint32_t kind, end;
} entry_ref;

typedef struct store_request {
    kv_salt salt;
    pl_token *tokens; /* a copy, since saving may go on after the request has ended */
    uint32_t prompt_count, count;
    store_key *keys;      /* keys[i] is the hash of the first i pages of tokens */
    uint32_t keyed_pages; /* how far `keys` has been computed */
    bool has_bad_key;     /* hashing failed, so nothing may be read or written for this request */

    /* For each kind, the number of tokens that the disk covers. Windowed and recurrent state is there only for
     * continuing from exactly that position. */
    uint32_t found[MAX_ENTRY_KINDS];
    uint32_t handed_over[MAX_ENTRY_KINDS]; /* by kind: the end of the last whole page that went to the writer */
    uint32_t usable;                       /* as in store_match */
    bool met_damage; /* a file could not be read, so all of this request's entries are written again */

    /* While restoring. */
    read_job *reading;
    entry_ref *to_restore; /* in the order in which they are read */
    uint32_t restore_count, restored;

    /* Saving has covered the first `saved` tokens, and is to reach `goal`. */
    uint32_t saved, goal;
    uint32_t *path; /* the cache's pages for those tokens, from kv_find_path */
    bool is_queued, is_closed;
    struct store_request *next_queued;
} store_request;

typedef struct store {
    store_parts parts;
    store_folder folder;
    store_io *io;
    size_t bytes_per_step; /* about the most that is copied between two passes */

    store_key model;
    uint32_t kind_count;
    store_key kind_keys[MAX_ENTRY_KINDS];
    size_t payload_bytes[MAX_ENTRY_KINDS]; /* of one entry; 0 for a kind of state that the model lacks */

    store_request *first_queued, *last_queued; /* the requests that have something to save, oldest first */
    uint32_t queued_count;
} store;

/* The index of the page that holds the last of `end` tokens. */
static inline uint32_t page_of_end(uint32_t end) {
    return (end - 1) / PAGE_TOKENS;
}

/* The order for saving and restoring the entries of one prefix. The others depend on the page, so it is first. */
static inline uint32_t nth_kind(const store *s, uint32_t n) {
    return (ENTRY_PAGES + n) % s->kind_count;
}

/* Waits until the model's device has done all the work that it was given. Returns false if any of it failed. */
static inline bool wait_for_device(const store *s) {
    return !s->parts.model->wait || s->parts.model->wait(s->parts.model, NULL) == PL_OK;
}
