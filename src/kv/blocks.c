#include "kv/blocks.h"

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

uint32_t block_take(block_set *set) {
    if (set->free_top == NO_BLOCK && set->touched == set->count) return NO_BLOCK;
    uint32_t id = set->free_top;
    if (id == NO_BLOCK)
        id = set->touched++;
    else
        set->free_top = set->blocks[id].older;
    set->blocks[id] = (kv_block){.pins = 1, .page = NO_PAGE};
    return id;
}
