/* The radix tree of the prefix cache, whose nodes are pages. Only a full page has children.
 *
 * A page may have thousands of children, so they are kept in a treap, sorted by salt and then by tokens. The child that
 * shares the longest prefix with a text is always on the path that a search for that text takes. */
#pragma once

#include "kv/state.h"

typedef struct {
    uint32_t page, common; /* the child and the tokens that it shares; NO_PAGE and 0 if no child has the salt */
} tree_match;

/* Finds the child of `parent` that shares the longest prefix with `tokens`. `count` is at most PAGE_TOKENS. */
tree_match tree_find(const kv_cache *cache, uint32_t parent, const kv_salt *salt, const pl_token *tokens,
                     uint32_t count);

/* A page's parent, salt and tokens must not change while it is linked. */
void tree_link(kv_cache *cache, uint32_t id);
void tree_unlink(kv_cache *cache, uint32_t id);

/* Whether page `a` comes before its sibling `b`. */
bool tree_precedes(const kv_cache *cache, uint32_t a, uint32_t b);
