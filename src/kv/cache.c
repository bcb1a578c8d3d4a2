#include "kv/cache.h"

#include <string.h>

#include "base/mem.h"
#include "kv/internal.h"

pl_status kv_create(uint32_t page_count, kv_cache **out, pl_error *error) {
    kv_cache *cache = mem_alloc(1, sizeof *cache);
    kv_page *pages = cache ? mem_map(page_count * sizeof *pages) : NULL;
    if (!pages) {
        mem_free(cache);
        return error_no_memory(error);
    }
    *cache = (kv_cache){.pages = pages, .page_count = page_count};
    cache->free_top = cache->first_pages = cache->oldest = cache->newest = NO_PAGE;
    cache->first_snapshots = NO_BLOCK;
    for (state_group g = 0; g < GROUP_COUNT; g++)
        cache->groups[g] = (block_set){.free_top = NO_BLOCK, .oldest = NO_BLOCK, .newest = NO_BLOCK};
    *out = cache;
    return PL_OK;
}

void kv_destroy(kv_cache *cache) {
    if (!cache) return;
    while (cache->oldest_checkpoint) checkpoint_drop(cache, cache->oldest_checkpoint);
    for (state_group g = 0; g < GROUP_COUNT; g++)
        mem_unmap(cache->groups[g].blocks, cache->groups[g].count * sizeof(kv_block));
    mem_unmap(cache->pages, cache->page_count * sizeof *cache->pages);
    mem_free(cache);
}

kv_usage kv_get_usage(const kv_cache *cache) {
    return cache->usage;
}

/* ---- Pages: free, live or cached ---- */

static void enter_eviction_order(kv_cache *cache, uint32_t id) {
    cache->pages[id].older = cache->newest;
    cache->pages[id].newer = NO_PAGE;
    *(cache->newest == NO_PAGE ? &cache->oldest : &cache->pages[cache->newest].newer) = id;
    cache->newest = id;
    cache->usage.cached++;
}

static void leave_eviction_order(kv_cache *cache, uint32_t id) {
    const kv_page *page = &cache->pages[id];
    *(page->older == NO_PAGE ? &cache->oldest : &cache->pages[page->older].newer) = page->newer;
    *(page->newer == NO_PAGE ? &cache->newest : &cache->pages[page->newer].older) = page->older;
    cache->usage.cached--;
}

static void push_free(kv_cache *cache, uint32_t id) {
    while (cache->pages[id].checkpoints) checkpoint_drop(cache, cache->pages[id].checkpoints);
    window_drop(cache, id);
    snapshots_drop(cache, id, NULL);
    cache->pages[id].count = cache->pages[id].pins = 0;
    cache->pages[id].older = cache->free_top;
    cache->free_top = id;
}

static void evict(kv_cache *cache, uint32_t leaf) {
    leave_eviction_order(cache, leaf);
    tree_unlink(cache, leaf);
    push_free(cache, leaf);
}

/* Frees a live page that is not linked in the tree. */
static void discard(kv_cache *cache, uint32_t id) {
    cache->usage.live--;
    push_free(cache, id);
}

static uint32_t pages_available(const kv_cache *cache) {
    return cache->page_count - cache->usage.live;
}

void cache_make_room(kv_cache *cache, uint32_t pages) {
    const kv_usage *usage = &cache->usage;
    while (usage->live + usage->cached + usage->checkpoints + pages > cache->page_count) {
        if (usage->cached)
            evict(cache, cache->oldest);
        else
            checkpoint_drop(cache, cache->oldest_checkpoint);
    }
}

/* Returns a page that is pinned once. The caller has checked that one is available. */
static uint32_t take_page(kv_cache *cache) {
    cache_make_room(cache, 1);
    bool is_new = cache->free_top == NO_PAGE;
    uint32_t id = is_new ? cache->touched++ : cache->free_top;
    kv_page *page = &cache->pages[id];
    if (!is_new) cache->free_top = page->older;
    page->window = page->snapshots = NO_BLOCK;
    page->children = page->recent_child = NO_PAGE;
    page->pins = 1;
    cache->usage.live++;
    return id;
}

static void pin(kv_cache *cache, uint32_t id) {
    kv_page *page = &cache->pages[id];
    if (page->parent != NO_PAGE) cache->pages[page->parent].recent_child = id;
    if (page->pins++) return;
    leave_eviction_order(cache, id);
    cache->usage.live++;
}

static void unpin(kv_cache *cache, uint32_t id) {
    if (--cache->pages[id].pins) return;
    cache->usage.live--;
    enter_eviction_order(cache, id);
}

/* ---- Matching ---- */

uint32_t kv_find_path(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count,
                      uint32_t *path) {
    uint32_t matched = 0;
    for (uint32_t parent = NO_PAGE; matched < count;) {
        tree_match child = tree_find(cache, parent, salt, tokens + matched, MIN(count - matched, PAGE_TOKENS));
        if (path && child.common) path[matched / PAGE_TOKENS] = child.page;
        matched += child.common;
        if (child.common < PAGE_TOKENS) break;
        parent = child.page;
    }
    return matched;
}

/* Finds the last position in `tokens` from which a sequence could continue. Unless `path` is NULL, writes the pages
 * that it visits to it. */
static resume_point find_resume(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count,
                                uint32_t *path) {
    resume_search search = {salt, NO_PAGE, .best.snapshot = NO_BLOCK};
    for (uint32_t at = 0;; at += PAGE_TOKENS) {
        tree_match child = tree_find(cache, search.parent, salt, tokens + at, MIN(count - at, PAGE_TOKENS));
        if (path && child.common) path[search.index] = child.page;
        resume_search_step(cache, &search, child.page, tokens + at, child.common);
        if (child.common < PAGE_TOKENS) return search.best;
    }
}

uint32_t kv_usable(const kv_cache *cache, const kv_salt *salt, const pl_token *tokens, uint32_t count) {
    return find_resume(cache, salt, tokens, count, NULL).length;
}

/* Returns the length of the cached sequence that was the last to use the end of the path. */
static uint32_t whole_length(const kv_cache *cache, const uint32_t *path, uint32_t matched) {
    if (!matched) return 0;
    uint32_t depth = (matched - 1) / PAGE_TOKENS;
    const kv_page *page = &cache->pages[path[depth]];
    for (; page->children != NO_PAGE; depth++)
        page = &cache->pages[page->recent_child != NO_PAGE ? page->recent_child : page->children];
    return depth * PAGE_TOKENS + page->count;
}

/* ---- Sequences ---- */

/* Extends the sequence by the first `count` tokens of a page that matched in part, and so cannot be shared. */
static void acquire_tail(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count, kv_hit *hit) {
    uint32_t *tail = &sequence->pages[sequence->page_count++], source = *tail;
    const kv_page *page = &cache->pages[source];
    if (!page->pins && page->count == count) { /* nothing would be overwritten, so append in place */
        pin(cache, source);
        sequence->length += count;
        return;
    }
    if (!page->pins) { /* being copied counts as a use */
        leave_eviction_order(cache, source);
        enter_eviction_order(cache, source);
    }
    *tail = take_page(cache);
    if (*tail != source) { /* in a full pool the source may be the page that was evicted; no copy is needed then */
        hit->copy_from = source;
        hit->copy_to = *tail;
        hit->copy_tokens = count;
    }
    kv_commit(cache, sequence, tokens, sequence->length + count);
}

/* Pins the first `shared` pages of the path that a search left in the sequence's page table. Returns false if the pool
 * could not then give the sequence `wanted` pages in all. */
static bool share_pages(kv_cache *cache, kv_sequence *sequence, uint32_t shared, size_t wanted) {
    for (uint32_t i = 0; i < shared; i++) wanted -= cache->pages[sequence->pages[i]].pins > 0;
    if (wanted > pages_available(cache)) return false;
    for (uint32_t i = 0; i < shared; i++) pin(cache, sequence->pages[i]);
    sequence->page_count = shared;
    sequence->length = shared * PAGE_TOKENS;
    return true;
}

bool kv_acquire(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count, uint32_t reuse_limit,
                uint32_t spare_pages, kv_hit *hit) {
    uint32_t matched = kv_find_path(cache, &sequence->salt, tokens, count, sequence->pages);
    *hit = (kv_hit){.matched = matched, .best_length = whole_length(cache, sequence->pages, matched)};
    resume_point from = {MIN(matched, reuse_limit), NO_BLOCK};
    if (kv_has_groups(cache)) from = find_resume(cache, &sequence->salt, tokens, from.length, sequence->pages);
    uint32_t shared = from.length / PAGE_TOKENS, tail_count = from.length % PAGE_TOKENS;
    if (!share_pages(cache, sequence, shared, ceil_div(count, PAGE_TOKENS) + spare_pages)) return false;

    uint32_t tail_window = tail_count ? cache->pages[sequence->pages[shared]].window : NO_BLOCK;
    if (tail_count) acquire_tail(cache, sequence, tokens, tail_count, hit);
    groups_acquire(cache, sequence, from.snapshot, tail_window, hit);
    return kv_reserve(cache, sequence, count);
}

bool kv_acquire_pages(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t count,
                      uint32_t reuse_limit, uint32_t spare_pages) {
    uint32_t matched = kv_find_path(cache, &sequence->salt, tokens, reuse_limit, sequence->pages);
    return share_pages(cache, sequence, matched / PAGE_TOKENS, ceil_div(count, PAGE_TOKENS) + spare_pages) &&
           kv_reserve(cache, sequence, count);
}

void kv_copy_hit(runner *model, const kv_hit *hit) {
    if (hit->copy_tokens) model->copy_page(model, hit->copy_from, hit->copy_to, hit->copy_tokens);
    for (const kv_block_copy *copy = hit->copies; copy < hit->copies + hit->copy_count; copy++)
        model->copy_block(model, copy->group, copy->from, copy->to);
}

bool kv_reserve(kv_cache *cache, kv_sequence *sequence, uint32_t count) {
    size_t wanted = ceil_div(count, PAGE_TOKENS);
    if (wanted > (size_t)sequence->page_count + pages_available(cache)) return false;
    while (sequence->page_count < wanted) sequence->pages[sequence->page_count++] = take_page(cache);
    return true;
}

void kv_unreserve(kv_cache *cache, kv_sequence *sequence, uint32_t count) {
    while (sequence->page_count > ceil_div(count, PAGE_TOKENS)) discard(cache, sequence->pages[--sequence->page_count]);
}

/* Given a page that is not linked, finds another that begins with all of its tokens. Returns NO_PAGE if there is
 * none. */
static uint32_t find_cover(const kv_cache *cache, const kv_page *page) {
    tree_match other = tree_find(cache, page->parent, &page->salt, page->tokens, page->count);
    return other.common == page->count ? other.page : NO_PAGE;
}

static void commit_page(kv_cache *cache, kv_sequence *sequence, uint32_t index, const pl_token *tokens,
                        uint32_t count) {
    uint32_t id = sequence->pages[index];
    kv_page *page = &cache->pages[id];
    if (page->count) tree_unlink(cache, id);
    page->parent = index ? sequence->pages[index - 1] : NO_PAGE;
    page->salt = sequence->salt;
    page->count = count;
    memcpy(page->tokens, tokens, count * sizeof *tokens);

    /* Equal tokens give equal state, bit for bit, so only one of two equal pages is kept. */
    uint32_t twin = count == PAGE_TOKENS ? find_cover(cache, page) : NO_PAGE;
    if (twin == NO_PAGE) {
        tree_link(cache, id);
        return;
    }
    windows_move(cache, sequence, index, twin);
    discard(cache, id);
    pin(cache, twin);
    sequence->pages[index] = twin;
}

void kv_commit(kv_cache *cache, kv_sequence *sequence, const pl_token *tokens, uint32_t length) {
    uint32_t before = sequence->length;
    while (sequence->length < length) {
        uint32_t index = sequence->length / PAGE_TOKENS, start = index * PAGE_TOKENS;
        uint32_t count = MIN(length - start, PAGE_TOKENS);
        commit_page(cache, sequence, index, tokens + start, count);
        sequence->length = start + count;
    }
    groups_commit(cache, sequence, before);
}

/* Releases a page that is not full. Only one sequence can hold such a page. */
static void release_own_page(kv_cache *cache, uint32_t id) {
    const kv_page *page = &cache->pages[id];
    if (page->count) tree_unlink(cache, id);
    if (!page->count || find_cover(cache, page) != NO_PAGE) {
        discard(cache, id);
        return;
    }
    tree_link(cache, id);
    unpin(cache, id);
}

/* The last page is released first, so that children are evicted before their parents. */
void kv_release(kv_cache *cache, kv_sequence *sequence) {
    groups_release(cache, sequence);
    while (sequence->page_count) {
        uint32_t id = sequence->pages[--sequence->page_count];
        if (cache->pages[id].count == PAGE_TOKENS)
            unpin(cache, id);
        else
            release_own_page(cache, id);
    }
    sequence->length = 0;
}

void kv_forget(kv_cache *cache, const kv_salt *salt) {
    snapshots_drop(cache, NO_PAGE, salt);
    for (uint32_t id = NO_PAGE;;) {
        uint32_t child = tree_find(cache, id, salt, NULL, 0).page;
        if (child != NO_PAGE) {
            id = child;
            continue;
        }
        if (id == NO_PAGE) return;
        uint32_t leaf = id;
        id = cache->pages[leaf].parent;
        evict(cache, leaf);
    }
}
