/* Checks the invariants of the prefix cache, for tests. */
#include "base/mem.h"
#include "kv/cache.h"
#include "kv/internal.h"

typedef struct {
    uint32_t pins;
    uint32_t age_rank; /* 1 for the next page to be evicted, and so on; 0 if it cannot be evicted */
    bool linked, free;
} page_facts;

typedef struct {
    const kv_cache *cache;
    page_facts *facts;
    pl_error *error;
} audit;

#define REQUIRE(a, id, condition)                                                                                      \
    do {                                                                                                               \
        if (!(condition)) return error_set((a)->error, PL_ERR_INVALID, "cache page %u breaks %s", id, #condition);     \
    } while (0)

static pl_status check_sequence(const audit *a, const kv_sequence *sequence) {
    for (uint32_t i = 0; i < sequence->page_count; i++) {
        uint32_t id = sequence->pages[i], start = i * PAGE_TOKENS;
        REQUIRE(a, id, id < a->cache->touched);
        const kv_page *page = &a->cache->pages[id];
        a->facts[id].pins++;
        REQUIRE(a, id, page->count == (sequence->length > start ? MIN(sequence->length - start, PAGE_TOKENS) : 0));
        if (!page->count) continue;
        REQUIRE(a, id, page->parent == (i ? sequence->pages[i - 1] : NO_PAGE));
        REQUIRE(a, id, kv_salt_equal(&page->salt, &sequence->salt));
    }
    return PL_OK;
}

/* Visits a treap in order; `previous` is the page visited last. */
static pl_status check_siblings(const audit *a, uint32_t parent, uint32_t id, uint32_t *previous) {
    if (id == NO_PAGE) return PL_OK;
    REQUIRE(a, id, id < a->cache->touched && !a->facts[id].linked);
    const kv_page *page = &a->cache->pages[id];
    a->facts[id].linked = true;
    REQUIRE(a, id, page->parent == parent);
    TRY(check_siblings(a, parent, page->left, previous));
    REQUIRE(a, id, *previous == NO_PAGE || tree_precedes(a->cache, *previous, id));
    if (page->count == PAGE_TOKENS)
        REQUIRE(a, id, tree_find(a->cache, parent, &page->salt, page->tokens, PAGE_TOKENS).page == id);
    *previous = id;
    return check_siblings(a, parent, page->right, previous);
}

static pl_status check_tree(const audit *a) {
    TRY(check_siblings(a, NO_PAGE, a->cache->first_pages, &(uint32_t){NO_PAGE}));
    for (uint32_t id = 0; id < a->cache->touched; id++)
        TRY(check_siblings(a, id, a->cache->pages[id].count ? a->cache->pages[id].children : NO_PAGE,
                           &(uint32_t){NO_PAGE}));
    return PL_OK;
}

static pl_status check_lists(const audit *a) {
    const kv_cache *cache = a->cache;
    for (uint32_t id = cache->free_top; id != NO_PAGE; id = cache->pages[id].older) {
        REQUIRE(a, id, id < cache->touched && !a->facts[id].free);
        a->facts[id].free = true;
    }
    uint32_t rank = 0, older = NO_PAGE;
    for (uint32_t id = cache->oldest; id != NO_PAGE; older = id, id = cache->pages[id].newer) {
        REQUIRE(a, id, id < cache->touched && !a->facts[id].age_rank && cache->pages[id].older == older);
        a->facts[id].age_rank = ++rank;
    }
    REQUIRE(a, older, cache->newest == older && cache->usage.cached == rank);
    return PL_OK;
}

static pl_status check_page(const audit *a, uint32_t id) {
    const kv_page *page = &a->cache->pages[id];
    const page_facts *facts = &a->facts[id];
    REQUIRE(a, id, facts->free + (facts->pins > 0) + (facts->age_rank > 0) == 1);
    REQUIRE(a, id, page->pins == facts->pins && (page->pins <= 1 || page->count == PAGE_TOKENS));
    REQUIRE(a, id, facts->linked == (page->count > 0));
    REQUIRE(a, id, facts->linked ? !facts->free : !facts->age_rank);
    if (!facts->linked) return PL_OK;
    REQUIRE(a, id, page->recent_child == NO_PAGE || a->cache->pages[page->recent_child].parent == id);
    if (page->parent == NO_PAGE) return PL_OK;
    const kv_page *parent = &a->cache->pages[page->parent];
    REQUIRE(a, id, parent->count == PAGE_TOKENS && kv_salt_equal(&parent->salt, &page->salt));
    REQUIRE(a, id, parent->pins || (!page->pins && facts->age_rank < a->facts[page->parent].age_rank));
    return PL_OK;
}

static pl_status check_checkpoints(const audit *a) {
    const kv_cache *cache = a->cache;
    size_t ordered_bytes = 0, attached_bytes = 0;
    for (const kv_checkpoint *c = cache->oldest_checkpoint; c; c = c->newer) ordered_bytes += c->bytes;
    for (uint32_t id = 0; id < cache->touched; id++) {
        for (const kv_checkpoint *c = cache->pages[id].checkpoints; c; c = c->next_on_page) {
            REQUIRE(a, id, c->page == id && c->tokens && c->tokens <= cache->pages[id].count);
            attached_bytes += c->bytes;
        }
    }
    REQUIRE(a, NO_PAGE, ordered_bytes == cache->checkpoint_bytes && attached_bytes == ordered_bytes);
    REQUIRE(a, NO_PAGE, cache->usage.live + cache->usage.cached + cache->usage.checkpoints <= cache->page_count);
    return PL_OK;
}

/* `pins` says how often the sequences hold each block, and `attached` how many blocks the pages refer to. */
static pl_status check_block_set(const audit *a, state_group group, const uint32_t *pins, uint32_t attached) {
    const block_set *set = &a->cache->groups[group];
    uint32_t cached = 0, free = 0, pinned = 0, older = NO_BLOCK;
    for (uint32_t id = set->oldest; id != NO_BLOCK; older = id, id = set->blocks[id].newer, cached++)
        REQUIRE(a, id, !set->blocks[id].pins && set->blocks[id].older == older);
    for (uint32_t id = set->free_top; id != NO_BLOCK && free <= set->touched; id = set->blocks[id].older) free++;
    for (uint32_t id = 0; id < set->touched; id++) {
        REQUIRE(a, id, set->blocks[id].pins == pins[id]);
        pinned += pins[id] > 0;
    }
    REQUIRE(a, older, set->newest == older && cached + free + pinned == set->touched);
    REQUIRE(a, NO_PAGE, attached == cached + (group == GROUP_WINDOWED ? pinned : 0));
    return PL_OK;
}

static pl_status check_windows(const audit *a, const kv_sequence *const *sequences, size_t count, uint32_t *pins) {
    const kv_cache *cache = a->cache;
    for (const kv_sequence *const *s = sequences; s < sequences + count; s++) {
        if (!(*s)->window_end) continue;
        REQUIRE(a, NO_PAGE, (*s)->window_first == kv_window_start(cache, (*s)->length));
        REQUIRE(a, NO_PAGE, (*s)->window_end * PAGE_TOKENS >= (*s)->length && (*s)->window_end <= (*s)->page_count);
        for (uint32_t i = (*s)->window_first; i < (*s)->window_end; i++) {
            REQUIRE(a, (*s)->pages[i], cache->pages[(*s)->pages[i]].window == (*s)->window_pages[i]);
            pins[(*s)->window_pages[i]]++;
        }
    }
    uint32_t attached = 0;
    for (uint32_t id = 0; id < cache->touched; id++) {
        if (cache->pages[id].window == NO_BLOCK) continue;
        const kv_block *block = &cache->groups[GROUP_WINDOWED].blocks[cache->pages[id].window];
        REQUIRE(a, id, block->page == id && (block->pins || (block->kept && cache->pages[id].count)));
        attached++;
    }
    return check_block_set(a, GROUP_WINDOWED, pins, attached);
}

static pl_status check_snapshots(const audit *a, const kv_sequence *const *sequences, size_t count, uint32_t *pins) {
    const kv_cache *cache = a->cache;
    for (const kv_sequence *const *s = sequences; s < sequences + count; s++) {
        if ((*s)->has_state) pins[(*s)->state]++;
        for (uint32_t i = 0; i < (*s)->snapshot_count; i++) pins[(*s)->snapshots[i].state]++;
    }
    const kv_block *blocks = cache->groups[GROUP_RECURRENT].blocks;
    uint32_t attached = 0;
    for (uint32_t page = NO_PAGE; page == NO_PAGE || page < cache->touched; page++) {
        uint32_t id = page == NO_PAGE ? cache->first_snapshots : cache->pages[page].snapshots;
        for (; id != NO_BLOCK; id = blocks[id].next_on_page, attached++) {
            REQUIRE(a, page, blocks[id].page == page && !blocks[id].pins);
            REQUIRE(a, page, page == NO_PAGE || cache->pages[page].count == PAGE_TOKENS);
            REQUIRE(a, page,
                    snapshot_find(cache, page, &blocks[id].salt, blocks[id].tail, blocks[id].tail_count) == id);
        }
    }
    return check_block_set(a, GROUP_RECURRENT, pins, attached);
}

static pl_status check_group(const audit *a, state_group group, const kv_sequence *const *sequences, size_t count) {
    uint32_t *pins = mem_zalloc(a->cache->groups[group].touched, sizeof *pins);
    if (!pins) return error_no_memory(a->error);
    pl_status status = (group == GROUP_WINDOWED ? check_windows : check_snapshots)(a, sequences, count, pins);
    mem_free(pins);
    return status;
}

static pl_status check_all(const audit *a, const kv_sequence *const *sequences, size_t count) {
    for (size_t i = 0; i < count; i++) TRY(check_sequence(a, sequences[i]));
    TRY(check_tree(a));
    TRY(check_lists(a));
    TRY(check_checkpoints(a));
    for (state_group g = 0; g < GROUP_COUNT; g++) TRY(check_group(a, g, sequences, count));
    uint32_t live = 0;
    for (uint32_t id = 0; id < a->cache->touched; id++) {
        TRY(check_page(a, id));
        live += a->facts[id].pins > 0;
    }
    REQUIRE(a, NO_PAGE, live == a->cache->usage.live);
    return PL_OK;
}

pl_status kv_check(const kv_cache *cache, const kv_sequence *const *sequences, size_t count, pl_error *error) {
    audit a = {cache, mem_zalloc(cache->touched, sizeof(page_facts)), error};
    pl_status status = a.facts ? check_all(&a, sequences, count) : error_no_memory(error);
    mem_free(a.facts);
    return status;
}
