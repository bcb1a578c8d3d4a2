#include "draft/checkpoint.h"

#include <string.h>
#include <xxhash.h>

#include "base/mem.h"

_Static_assert((int)PL_CHECKPOINT_TOKENS == PAGE_TOKENS, "a checkpoint's page rides on one page of the cache");

kv_name_space checkpoint_name_space(const pl_drafter *drafter) {
    const char *name = drafter->name_space ? drafter->name_space : "";
    XXH128_hash_t hash = XXH3_128bits_withSeed(name, strlen(name), drafter->checkpoint_bytes);
    return (kv_name_space){{hash.low64, hash.high64}};
}

static uint32_t stored_tokens(const kv_checkpoint *stored) {
    return stored ? stored->tokens : 0;
}

const void **checkpoint_borrow(const draft_group *g, const kv_sequence *sequence, const kv_hit *hit, uint32_t *tokens) {
    *tokens = 0;
    size_t page_count = ceil_div(sequence->length, PAGE_TOKENS);
    const void **pages = g->drafter->capture && page_count ? mem_alloc(page_count, sizeof *pages) : NULL;
    for (size_t i = 0; pages && i < page_count && *tokens == i * PAGE_TOKENS; i++) {
        bool is_copy = hit && hit->copy_tokens && i + 1 == page_count;
        const kv_checkpoint *stored =
            kv_find_checkpoint(g->cache, is_copy ? hit->copy_from : sequence->pages[i], g->name_space);
        if (!stored) break;
        pages[i] = stored->state;
        *tokens = MIN(*tokens + stored->tokens, sequence->length);
    }
    return pages;
}

/* Returns how many positions of the page are stored afterwards, or were offered to the cache. */
static uint32_t capture_page(const draft_group *g, const draft_request *r, uint32_t index, uint32_t wanted) {
    uint32_t page = r->sequence->kv.pages[index];
    uint32_t stored = stored_tokens(kv_find_checkpoint(g->cache, page, g->name_space));
    if (stored >= wanted) return stored;
    kv_checkpoint *made = kv_checkpoint_create(g->name_space, g->drafter->checkpoint_bytes);
    if (!made) return stored;
    uint32_t tokens = g->drafter->capture(g->handle, r->seats[g->index].row, index, made->state);
    if (tokens <= stored || tokens > wanted) {
        mem_free(made);
        return stored;
    }
    made->tokens = tokens;
    kv_attach_checkpoint(g->cache, page, made);
    return tokens;
}

void checkpoint_capture(const draft_group *g, draft_request *r, bool partial) {
    draft_seat *seat = group_seat(g, r);
    uint32_t end = MIN(seat->processed, r->sequence->kv.length);
    for (; g->drafter->capture && seat->captured_pages * PAGE_TOKENS < end; seat->captured_pages++) {
        uint32_t wanted = MIN(seat->processed - seat->captured_pages * PAGE_TOKENS, PAGE_TOKENS);
        if (wanted < PAGE_TOKENS && !partial) return;
        if (capture_page(g, r, seat->captured_pages, wanted) < PAGE_TOKENS) return;
    }
}
