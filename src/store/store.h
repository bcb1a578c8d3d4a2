/* The disk tier of the prefix cache. It saves KV pages to a folder, and restores them after an eviction, after a
 * restart, or in another process. Any failure only causes a cache miss and a line in the log.
 *
 * A request goes through store_look_up, store_restore if the disk holds more of its prompt than memory does,
 * store_note_progress as it runs, and store_close_request. Only the engine thread may call these functions, unless a
 * comment says otherwise. */
#pragma once

#include "store/config.h"

typedef struct store store;

/* The store's record of one request: its tokens, how much of them is on disk, and what remains to be saved. */
typedef struct store_request store_request;

pl_status store_create(const store_settings *settings, const store_parts *parts, store **out, pl_error *error);

/* First saves everything that is queued. Every request must have been closed. */
void store_destroy(store *s);

/* Starts the record of a request, and finds the longest prefix of its prompt that the disk could supply. A cache hit
 * may cover at most `reuse_limit` tokens, and the prompt and reply together have at most `longest`. Returns NULL when
 * out of memory. This waits for the disk, so call it on the thread that submits the request. */
store_request *store_look_up(const store *s, const kv_salt *salt, const pl_token *prompt, uint32_t count,
                             uint32_t reuse_limit, uint32_t longest);

typedef struct {
    uint32_t matched; /* prompt tokens whose pages are on disk */
    uint32_t usable;  /* how many of those can be skipped; fewer if windowed or recurrent state is missing */
} store_match;

store_match store_get_match(const store_request *r);

/* Copies into the cache whatever has been read of that prefix so far, using a sequence from kv_acquire_pages. It never
 * waits for the disk. Call it between passes until it returns true. */
bool store_restore(store *s, store_request *r, kv_sequence *sequence);

/* Abandons a restore that is under way, if there is one. */
void store_stop_restoring(store *s, store_request *r);

/* Reports that the first `length` tokens are committed to the cache. They are queued for saving when the prompt is
 * complete, at each multiple of kv_interval, and when `is_final` is set. */
void store_note_progress(store *s, store_request *r, const pl_token *tokens, uint32_t length, bool is_final);

/* Copies some of what is queued out of the cache, for the writer thread. It never waits for the disk. Call it between
 * passes. */
void store_work(store *s);

/* Ends the caller's use of the record. The store frees it once its tokens are saved. */
void store_close_request(store *s, store_request *r);

/* Frees a record that the engine thread has never seen. Any thread may call it. */
void store_discard_request(store_request *r);
