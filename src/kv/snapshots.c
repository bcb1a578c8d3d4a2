/* Caches snapshots of recurrent state. Each is attached to the last full page before its position. */
#include <string.h>

#include "kv/cache.h"
#include "kv/internal.h"

static block_set *states(kv_cache *cache) {
    return &cache->groups[GROUP_RECURRENT];
}

static uint32_t *list_on(kv_cache *cache, uint32_t page) {
    return page == NO_PAGE ? &cache->first_snapshots : &cache->pages[page].snapshots;
}

uint32_t snapshot_find(const kv_cache *cache, uint32_t page, const kv_salt *salt, const pl_token *tokens,
                       uint32_t count) {
    const kv_block *blocks = cache->groups[GROUP_RECURRENT].blocks;
    uint32_t best = NO_BLOCK;
    for (uint32_t id = page == NO_PAGE ? cache->first_snapshots : cache->pages[page].snapshots; id != NO_BLOCK;
         id = blocks[id].next_on_page) {
        uint32_t length = blocks[id].tail_count;
        if (length > count || (best != NO_BLOCK && length < blocks[best].tail_count)) continue;
        if (kv_salt_equal(&blocks[id].salt, salt) && kv_common_prefix(blocks[id].tail, tokens, length) == length)
            best = id;
    }
    return best;
}

void snapshot_drop(kv_cache *cache, uint32_t id) {
    kv_block *blocks = states(cache)->blocks;
    uint32_t *link = list_on(cache, blocks[id].page);
    while (*link != id) link = &blocks[*link].next_on_page;
    *link = blocks[id].next_on_page;
    block_free(states(cache), id);
}

void snapshots_drop(kv_cache *cache, uint32_t page, const kv_salt *salt) {
    for (uint32_t id = *list_on(cache, page), next; id != NO_BLOCK; id = next) {
        const kv_block *block = &states(cache)->blocks[id];
        next = block->next_on_page;
        if (!salt || kv_salt_equal(&block->salt, salt)) snapshot_drop(cache, id);
    }
}

void snapshot_attach(kv_cache *cache, const kv_sequence *sequence, uint32_t position, uint32_t id) {
    kv_block *block = &states(cache)->blocks[id];
    uint32_t index = position / PAGE_TOKENS;
    block->page = index ? sequence->pages[index - 1] : NO_PAGE;
    block->salt = sequence->salt;
    block->tail_count = position % PAGE_TOKENS;
    if (block->tail_count)
        memcpy(block->tail, cache->pages[sequence->pages[index]].tokens, block->tail_count * sizeof *block->tail);

    uint32_t twin = snapshot_find(cache, block->page, &block->salt, block->tail, block->tail_count);
    if (twin != NO_BLOCK && states(cache)->blocks[twin].tail_count == block->tail_count) snapshot_drop(cache, twin);
    block->next_on_page = *list_on(cache, block->page);
    *list_on(cache, block->page) = id;
    block_unpin(states(cache), id);
}

uint32_t kv_snapshot_at(const kv_cache *cache, const kv_salt *salt, const uint32_t *path, const pl_token *tokens,
                        uint32_t position) {
    uint32_t index = position / PAGE_TOKENS, tail_count = position % PAGE_TOKENS;
    uint32_t id =
        snapshot_find(cache, index ? path[index - 1] : NO_PAGE, salt, tokens + position - tail_count, tail_count);
    return id != NO_BLOCK && cache->groups[GROUP_RECURRENT].blocks[id].tail_count == tail_count ? id : NO_BLOCK;
}

uint32_t kv_restore_snapshot(kv_cache *cache, const kv_sequence *sequence) {
    uint32_t id = group_take_block(cache, GROUP_RECURRENT);
    if (id != NO_BLOCK) snapshot_attach(cache, sequence, sequence->length, id);
    return id;
}
