/* The data that the prefix cache (cache.h) shares with its callers. */
#pragma once

#include <string.h>

#include "runner/runner.h"

typedef struct kv_cache kv_cache;

#define NO_BLOCK UINT32_MAX

/* The most positions that a sequence can have marked at once; see kv_mark. */
enum { KV_MARKS = 12 };

/* Two sequences share pages only if their salts are equal. */
typedef struct {
    uint64_t hash[2]; /* of the request's cache_salt */
    uint64_t family;  /* 0, or the number of a group of requests that share pages only with each other */
} kv_salt;

static inline bool kv_salt_equal(const kv_salt *a, const kv_salt *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

/* Counts the leading tokens that `a` and `b` have in common, up to `limit`. */
static inline uint32_t kv_common_prefix(const pl_token *a, const pl_token *b, uint32_t limit) {
    uint32_t common = 0;
    while (common < limit && a[common] == b[common]) common++;
    return common;
}

/* The pages and blocks that one sequence holds. The caller sets `salt` and the two page tables, and zeroes the rest. */
typedef struct {
    kv_salt salt;
    uint32_t *pages;        /* the page table, with room for the longest that the sequence can become */
    uint32_t *window_pages; /* the same for windowed blocks, zeroed at first; needed only with GROUP_WINDOWED */
    uint32_t page_count;
    uint32_t length; /* the number of committed tokens */

    /* Only the cache uses the rest. */
    uint32_t marks[KV_MARKS];
    uint32_t window_first, window_end; /* the range of page indices whose windowed blocks the sequence holds */
    uint32_t state;                    /* its recurrent block, if has_state */
    bool has_state, in_pass;
    batch_snapshot snapshots[KV_MARKS]; /* those that the coming pass will take */
    uint32_t snapshot_count;
} kv_sequence;

typedef struct {
    state_group group;
    uint32_t from, to;
} kv_block_copy;

/* What kv_acquire found, and the copies that the runner must make before any later copy or pass (see kv_copy_hit). */
typedef struct {
    uint32_t matched;                         /* the length of the longest prefix that was cached */
    uint32_t best_length;                     /* the whole length of the cached sequence in which it was found */
    uint32_t copy_from, copy_to, copy_tokens; /* a page that matched in part; copy_tokens is 0 if there is none */
    kv_block_copy copies[GROUP_COUNT];
    uint32_t copy_count;
} kv_hit;

/* These are counts of pages. */
typedef struct {
    uint32_t live, cached; /* those that sequences hold, and those that only the tree holds */
    uint32_t checkpoints;  /* those that are left unused to make up for the memory that checkpoints take */
} kv_usage;

/* Says which drafter a checkpoint belongs to. */
typedef struct {
    uint64_t hash[2];
} kv_name_space;

/* A drafter's state for the first `tokens` positions of a page. It is freed when the page is evicted. It may be freed
 * sooner, if checkpoints take too much of the pool or a sequence needs the room. */
typedef struct kv_checkpoint {
    kv_name_space name_space;
    uint32_t tokens;

    /* Only the cache uses these. */
    uint32_t page;
    size_t bytes;
    struct kv_checkpoint *next_on_page, *older, *newer;

    _Alignas(max_align_t) unsigned char state[];
} kv_checkpoint;
