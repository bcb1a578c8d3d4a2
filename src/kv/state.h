/* The private data of the prefix cache (cache.h): its pages, and its blocks of windowed and recurrent state. */
#pragma once

#include "kv/types.h"

#define NO_PAGE UINT32_MAX

/* A page is free, *live* (pinned by sequences) or cached. It is a node of the tree (tree.h) once it holds a committed
 * token. */
typedef struct {
    uint32_t parent;       /* NO_PAGE for a sequence's first page */
    uint32_t children;     /* the root of their treap */
    uint32_t recent_child; /* the child that was used last, or NO_PAGE */
    uint32_t left, right;  /* in the parent's treap */
    uint32_t older, newer; /* neighbours in the eviction order; `older` also links the free pages */
    uint32_t pins;         /* how many sequences hold it; at most one unless it is full */
    uint32_t count;        /* of committed tokens */
    uint32_t window;       /* the windowed block for the same positions, or NO_BLOCK */
    uint32_t snapshots;    /* the first of the recurrent snapshots that are attached to it, or NO_BLOCK */
    kv_checkpoint *checkpoints;
    kv_salt salt;
    pl_token tokens[PAGE_TOKENS];
} kv_page;

/* A block holds either one page's worth of keys and values for the sliding-window layers, or one recurrent state. Like
 * a page, it is free, pinned by sequences, or cached. */
typedef struct {
    uint32_t older, newer; /* neighbours in the eviction order; `older` also links the free blocks */
    uint32_t pins;
    uint32_t page; /* the page that it is attached to */

    bool kept; /* for a windowed block: cache it, instead of freeing it, when the last sequence lets go */

    /* A recurrent snapshot is the state after all the tokens up to the end of `page` (none, for NO_PAGE), and then
     * after `tail`. It is not attached to the page that holds the tail, because several pages may begin with those
     * tokens, and a text that matches any of them should find it. */
    uint32_t next_on_page;
    uint32_t tail_count;
    pl_token tail[PAGE_TOKENS - 1];
    kv_salt salt;
} kv_block;

/* All the blocks of one state_group. */
typedef struct {
    kv_block *blocks;
    uint32_t count;
    uint32_t touched, free_top; /* as in kv_cache */
    uint32_t oldest, newest;    /* the ends of the eviction order */
} block_set;

struct kv_cache {
    kv_page *pages;
    uint32_t page_count;
    uint32_t touched;        /* the pages from this id on have never been used */
    uint32_t free_top;       /* the free pages are a stack, so that memory that is already resident is used first */
    uint32_t first_pages;    /* the root of the treap of the pages that have no parent */
    uint32_t oldest, newest; /* the ends of the eviction order of cached pages, in which a child precedes its parent */
    kv_usage usage;
    kv_checkpoint *oldest_checkpoint, *newest_checkpoint;
    size_t checkpoint_bytes, page_bytes;

    block_set groups[GROUP_COUNT];
    uint32_t window_pages;    /* how many pages before a token's own page its sliding window may reach */
    uint32_t first_snapshots; /* the list of the snapshots that are attached to NO_PAGE */
};
