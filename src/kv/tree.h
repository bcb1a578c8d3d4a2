/* Inside the cache: pages as nodes. A page is in the tree when it holds a committed token, and only full pages have
 * children. The children of a page are a treap in token order, so the one that shares most with a text lies on the
 * path that searches for it, however many there are. */
#pragma once

#include "kv/blocks.h"

#define NO_PAGE UINT32_MAX

typedef struct {
    uint32_t parent;       /* NO_PAGE for a sequence's first page */
    uint32_t children;     /* the root of their treap */
    uint32_t recent_child; /* the one last used, or NO_PAGE */
    uint32_t left, right;  /* in the parent's treap */
    uint32_t older, newer; /* in the eviction order; `older` also chains the free pages */
    uint32_t pins;         /* live sequences that hold it; at most one unless it is full */
    uint32_t count;
    uint32_t window, snapshots; /* blocks: the one for these positions, and the first of a list; or NO_BLOCK */
    kv_checkpoint *checkpoints;
    kv_salt salt;
    pl_token tokens[PAGE_TOKENS];
} kv_page;

struct kv_cache {
    kv_page *pages;
    uint32_t page_count;
    uint32_t touched;        /* pages from here on have never been used */
    uint32_t free_top;       /* a stack, so that memory that is already resident is used first */
    uint32_t first_pages;    /* the treap of pages with no parent */
    uint32_t oldest, newest; /* unpinned pages in the tree; each comes before its parent */
    kv_usage usage;
    kv_checkpoint *oldest_checkpoint, *newest_checkpoint;
    size_t checkpoint_bytes, page_bytes;

    block_set groups[GROUP_COUNT];
    uint32_t window_pages;    /* how many pages before a row's own its window may reach */
    uint32_t first_snapshots; /* the list of those before the end of a first page */
};

void checkpoint_drop(kv_cache *cache, kv_checkpoint *checkpoint);

/* Evicts until the pool has room for `pages` more beside the checkpoints: cached pages first, then checkpoints. */
void cache_make_room(kv_cache *cache, uint32_t pages);

typedef struct {
    uint32_t page, common; /* NO_PAGE and 0 when no child has the salt */
} tree_match;

/* The child of `parent` that shares the longest prefix with `tokens`, of which there are at most PAGE_TOKENS. */
tree_match tree_find(const kv_cache *cache, uint32_t parent, const kv_salt *salt, const pl_token *tokens,
                     uint32_t count);

/* A page's parent, salt and tokens must not change while it is linked. */
void tree_link(kv_cache *cache, uint32_t id);
void tree_unlink(kv_cache *cache, uint32_t id);

/* Whether page `a` comes before its sibling `b`. */
bool tree_precedes(const kv_cache *cache, uint32_t a, uint32_t b);
