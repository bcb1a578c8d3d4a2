#include "kv/tree.h"

static void leave_order(block_set *set, uint32_t id) {
    const kv_block *block = &set->blocks[id];
    *(block->older == NO_BLOCK ? &set->oldest : &set->blocks[block->older].newer) = block->newer;
    *(block->newer == NO_BLOCK ? &set->newest : &set->blocks[block->newer].older) = block->older;
}

void block_pin(block_set *set, uint32_t id) {
    if (!set->blocks[id].pins++) leave_order(set, id);
}

void block_unpin(block_set *set, uint32_t id) {
    kv_block *block = &set->blocks[id];
    if (--block->pins) return;
    block->older = set->newest;
    block->newer = NO_BLOCK;
    *(set->newest == NO_BLOCK ? &set->oldest : &set->blocks[set->newest].newer) = id;
    set->newest = id;
}

void block_free(block_set *set, uint32_t id) {
    block_pin(set, id);
    set->blocks[id] = (kv_block){.older = set->free_top};
    set->free_top = id;
}

void kv_drop_block(kv_cache *cache, state_group group, uint32_t block) {
    if (group == GROUP_WINDOWED)
        window_drop(cache, cache->groups[group].blocks[block].page);
    else
        snapshot_drop(cache, block);
}

uint32_t block_take(kv_cache *cache, state_group group) {
    block_set *set = &cache->groups[group];
    if (set->free_top == NO_BLOCK && set->touched == set->count) {
        if (set->oldest == NO_BLOCK) return NO_BLOCK;
        kv_drop_block(cache, group, set->oldest);
    }
    uint32_t id = set->free_top;
    if (id == NO_BLOCK)
        id = set->touched++;
    else
        set->free_top = set->blocks[id].older;
    set->blocks[id] = (kv_block){.pins = 1, .page = NO_PAGE};
    return id;
}
