/* The disk tier: saves what the prefix cache holds, and brings it back after an eviction, a restart, or in another
 * process. It fails only by missing, and says why in the log. The engine thread calls these, unless stated. */
#pragma once

#include "kv/cache.h"
#include "store/key.h"

typedef struct store store;

/* What the store knows of one request's text. */
typedef struct store_ticket store_ticket;

enum { STORE_MAX_DRAFTERS = 6 };

typedef struct {
    const char *folder; /* NULL turns the tier off */
    uint64_t budget_bytes;
    store_key model;    /* of all that decides the bits of the model's state, apart from the tokens and the salt */
    store_key drafters; /* likewise for checkpoints, apart from their name spaces */
    notice_sink log;    /* is called on the store's own threads */
} store_settings;

typedef struct {
    kv_name_space name_space;
    size_t bytes;
} checkpoint_kind;

/* Borrowed. */
typedef struct {
    runner *model;
    kv_cache *cache;
    checkpoint_kind checkpoints[STORE_MAX_DRAFTERS];
    uint32_t checkpoint_count;
    void (*wake)(void *user); /* from the store's threads: store_restore or store_work can go on */
    void *user;
} store_parts;

pl_status store_create(const store_settings *settings, const store_parts *parts, store **out, pl_error *error);

/* Saves all that is due first. Every ticket must have been closed. */
void store_destroy(store *s);

/* Any thread, since it waits for the disk. Finds the longest prefix of at most `reuse_limit` tokens from which a
 * request could go on, whose text may grow to `longest`. NULL when out of memory. */
store_ticket *store_look_up(const store *s, const kv_salt *salt, const pl_token *prompt, uint32_t count,
                            uint32_t reuse_limit, uint32_t longest);

typedef struct {
    uint32_t matched, usable; /* as kv_find_path and kv_usable */
} store_match;

store_match store_get_match(const store_ticket *t);

/* Moves what has arrived of that prefix into the cache, through a sequence from kv_acquire_pages. Call it between
 * passes until it returns true. It never waits. */
bool store_restore(store *s, store_ticket *t, kv_sequence *sequence);

/* Ends a restoring early. Does nothing if there is none. */
void store_stop_restoring(store *s, store_ticket *t);

/* Tells how much of the text is committed. It is saved at the prompt's end and at kv_interval, or if `is_final`. */
void store_note_progress(store *s, store_ticket *t, const pl_token *tokens, uint32_t length, bool is_final);

/* Between passes: hands some of what is due to the writer. It never waits. */
void store_work(store *s);

/* The ticket is freed once its text is saved. */
void store_close_ticket(store *s, store_ticket *t);

/* Any thread: frees a ticket that the engine thread has not seen. */
void store_discard_ticket(store_ticket *t);
