#include "kv/tree.h"

#include <string.h>

#include "base/mem.h"
#include "base/mix.h"

static int compare_salts(const kv_salt *a, const kv_salt *b) {
    return memcmp(a, b, sizeof *a);
}

/* Compares a text with a page's tokens in dictionary order, given how many leading tokens they share. */
static int compare_tokens(const pl_token *tokens, uint32_t count, const kv_page *page, uint32_t common) {
    if (common < count && common < page->count) return tokens[common] < page->tokens[common] ? -1 : 1;
    return (int)count - (int)page->count;
}

bool tree_precedes(const kv_cache *cache, uint32_t a, uint32_t b) {
    const kv_page *first = &cache->pages[a], *second = &cache->pages[b];
    int order = compare_salts(&first->salt, &second->salt);
    if (order == 0) {
        uint32_t common = kv_common_prefix(first->tokens, second->tokens, MIN(first->count, second->count));
        order = compare_tokens(first->tokens, first->count, second, common);
    }
    return order ? order < 0 : a < b;
}

tree_match tree_find(const kv_cache *cache, uint32_t parent, const kv_salt *salt, const pl_token *tokens,
                     uint32_t count) {
    tree_match best = {NO_PAGE, 0};
    for (uint32_t id = parent == NO_PAGE ? cache->first_pages : cache->pages[parent].children; id != NO_PAGE;) {
        const kv_page *page = &cache->pages[id];
        int order = compare_salts(salt, &page->salt);
        if (order == 0) {
            uint32_t common = kv_common_prefix(tokens, page->tokens, MIN(count, page->count));
            if (best.page == NO_PAGE || common > best.common) best = (tree_match){id, common};
            if (common == count) break;
            order = compare_tokens(tokens, count, page, common);
        }
        id = order < 0 ? page->left : page->right;
    }
    return best;
}

static bool outranks(uint32_t a, uint32_t b) {
    return mix_bits(a) > mix_bits(b);
}

/* Returns the link in the parent's treap that points to `id`, or at which it would be inserted. */
static uint32_t *find_link(kv_cache *cache, uint32_t id) {
    uint32_t parent = cache->pages[id].parent;
    uint32_t *link = parent == NO_PAGE ? &cache->first_pages : &cache->pages[parent].children;
    while (*link != NO_PAGE && outranks(*link, id))
        link = tree_precedes(cache, id, *link) ? &cache->pages[*link].left : &cache->pages[*link].right;
    return link;
}

void tree_link(kv_cache *cache, uint32_t id) {
    kv_page *page = &cache->pages[id];
    uint32_t *link = find_link(cache, id), *before = &page->left, *after = &page->right;
    for (uint32_t rest = *link; rest != NO_PAGE;) {
        if (tree_precedes(cache, rest, id)) {
            *before = rest;
            before = &cache->pages[rest].right;
            rest = *before;
        } else {
            *after = rest;
            after = &cache->pages[rest].left;
            rest = *after;
        }
    }
    *before = *after = NO_PAGE;
    *link = id;
    if (page->parent != NO_PAGE) cache->pages[page->parent].recent_child = id;
}

void tree_unlink(kv_cache *cache, uint32_t id) {
    const kv_page *page = &cache->pages[id];
    uint32_t *link = find_link(cache, id), before = page->left, after = page->right;
    while (before != NO_PAGE && after != NO_PAGE) {
        if (outranks(before, after)) {
            *link = before;
            link = &cache->pages[before].right;
            before = *link;
        } else {
            *link = after;
            link = &cache->pages[after].left;
            after = *link;
        }
    }
    *link = before != NO_PAGE ? before : after;
    if (page->parent != NO_PAGE && cache->pages[page->parent].recent_child == id)
        cache->pages[page->parent].recent_child = NO_PAGE;
}
