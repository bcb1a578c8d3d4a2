/* Keeps drafters' checkpoints in the prefix cache. Each is attached to one page, and all share one eviction order. */
#include "base/mem.h"
#include "kv/cache.h"
#include "kv/internal.h"

/* Checkpoints may take at most the pool's memory divided by this. */
enum { POOL_SHARE_DIVISOR = 2 };

void kv_set_page_bytes(kv_cache *cache, size_t bytes) {
    cache->page_bytes = bytes;
}

kv_checkpoint *kv_checkpoint_create(kv_name_space name_space, size_t state_bytes) {
    kv_checkpoint *made = state_bytes < SIZE_MAX / 2 ? mem_alloc(1, sizeof *made + state_bytes) : NULL;
    if (made) *made = (kv_checkpoint){.name_space = name_space, .bytes = state_bytes};
    return made;
}

static void enter_order(kv_cache *cache, kv_checkpoint *c) {
    c->older = cache->newest_checkpoint;
    c->newer = NULL;
    *(c->older ? &c->older->newer : &cache->oldest_checkpoint) = c;
    cache->newest_checkpoint = c;
}

static void leave_order(kv_cache *cache, const kv_checkpoint *c) {
    *(c->older ? &c->older->newer : &cache->oldest_checkpoint) = c->newer;
    *(c->newer ? &c->newer->older : &cache->newest_checkpoint) = c->older;
}

static void set_bytes(kv_cache *cache, size_t bytes) {
    cache->checkpoint_bytes = bytes;
    cache->usage.checkpoints = (uint32_t)MIN(ceil_div(bytes, cache->page_bytes), UINT32_MAX / 2);
}

/* Returns the link that points to the page's checkpoint in this name space, or else the end of its list. */
static kv_checkpoint **find_link(kv_cache *cache, uint32_t page, kv_name_space name) {
    kv_checkpoint **link = &cache->pages[page].checkpoints;
    while (*link && ((*link)->name_space.hash[0] != name.hash[0] || (*link)->name_space.hash[1] != name.hash[1]))
        link = &(*link)->next_on_page;
    return link;
}

void checkpoint_drop(kv_cache *cache, kv_checkpoint *c) {
    *find_link(cache, c->page, c->name_space) = c->next_on_page;
    leave_order(cache, c);
    set_bytes(cache, cache->checkpoint_bytes - c->bytes);
    mem_free(c);
}

const kv_checkpoint *kv_find_checkpoint(kv_cache *cache, uint32_t page, kv_name_space name_space) {
    kv_checkpoint *found = *find_link(cache, page, name_space);
    if (!found) return NULL;
    leave_order(cache, found);
    enter_order(cache, found);
    return found;
}

void kv_attach_checkpoint(kv_cache *cache, uint32_t page, kv_checkpoint *c) {
    kv_checkpoint *old = *find_link(cache, page, c->name_space);
    if (old) checkpoint_drop(cache, old);
    c->page = page;
    *find_link(cache, page, c->name_space) = c;
    enter_order(cache, c);
    set_bytes(cache, cache->checkpoint_bytes + c->bytes);
    while (cache->oldest_checkpoint && cache->usage.checkpoints > cache->page_count / POOL_SHARE_DIVISOR)
        checkpoint_drop(cache, cache->oldest_checkpoint);
    cache_make_room(cache, 0);
}
