/* Manages the blocks of the sliding-window layers. Each is attached to the page that has the same positions. A sequence
 * pins only those that its window reaches, from page window_first up to window_end. */
#include "base/mem.h"
#include "kv/cache.h"
#include "kv/internal.h"

static block_set *windows(kv_cache *cache) {
    return &cache->groups[GROUP_WINDOWED];
}

uint32_t kv_window_start(const kv_cache *cache, uint32_t position) {
    uint32_t index = position / PAGE_TOKENS;
    return index - MIN(index, cache->window_pages);
}

uint32_t kv_window_of(const kv_cache *cache, uint32_t page) {
    return cache->pages[page].window;
}

void window_drop(kv_cache *cache, uint32_t page) {
    uint32_t *window = &cache->pages[page].window;
    if (*window != NO_BLOCK) block_free(windows(cache), *window);
    *window = NO_BLOCK;
}

static uint32_t attach(kv_cache *cache, uint32_t page, uint32_t block) {
    windows(cache)->blocks[block].page = page;
    return cache->pages[page].window = block;
}

static void let_go(kv_cache *cache, kv_sequence *sequence, uint32_t index) {
    uint32_t id = sequence->window_pages[index];
    const kv_block *block = &windows(cache)->blocks[id];
    block_unpin(windows(cache), id);
    if (!block->pins && !block->kept) window_drop(cache, block->page);
}

void windows_extend(kv_cache *cache, kv_sequence *sequence, uint32_t page_count) {
    for (; windows(cache)->count && sequence->window_end < page_count; sequence->window_end++) {
        uint32_t page = sequence->pages[sequence->window_end], id = cache->pages[page].window;
        if (id == NO_BLOCK)
            id = attach(cache, page, group_take_block(cache, GROUP_WINDOWED));
        else
            block_pin(windows(cache), id);
        sequence->window_pages[sequence->window_end] = id;
    }
}

void windows_cut(kv_cache *cache, kv_sequence *sequence, uint32_t page_count) {
    while (sequence->window_end > MAX(page_count, sequence->window_first))
        let_go(cache, sequence, --sequence->window_end);
}

void windows_move(kv_cache *cache, kv_sequence *sequence, uint32_t index, uint32_t twin) {
    if (index >= sequence->window_end) return;
    uint32_t own = sequence->window_pages[index], theirs = cache->pages[twin].window;
    if (theirs == NO_BLOCK) {
        cache->pages[sequence->pages[index]].window = NO_BLOCK;
        attach(cache, twin, own);
        return;
    }
    windows(cache)->blocks[theirs].kept |= windows(cache)->blocks[own].kept;
    block_pin(windows(cache), theirs);
    sequence->window_pages[index] = theirs;
}

void windows_keep(kv_cache *cache, const kv_sequence *sequence, uint32_t position) {
    uint32_t end = MIN((uint32_t)ceil_div(position, PAGE_TOKENS), sequence->window_end);
    for (uint32_t i = kv_window_start(cache, position); i < end; i++)
        windows(cache)->blocks[sequence->window_pages[i]].kept = true;
}

void windows_slide(kv_cache *cache, kv_sequence *sequence) {
    uint32_t first = MIN(kv_window_start(cache, sequence->length), sequence->window_end);
    while (sequence->window_first < first) let_go(cache, sequence, sequence->window_first++);
}

uint32_t kv_restore_window(kv_cache *cache, uint32_t page) {
    uint32_t id = cache->pages[page].window == NO_BLOCK ? group_take_block(cache, GROUP_WINDOWED) : NO_BLOCK;
    if (id == NO_BLOCK) return id;
    windows(cache)->blocks[attach(cache, page, id)].kept = true;
    block_unpin(windows(cache), id);
    return id;
}
