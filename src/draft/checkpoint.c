/* Moves pages of a drafter's state to and from the prefix cache. */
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

const void **checkpoint_borrow(const checkpoint_store *store, const kv_sequence *sequence, const kv_hit *hit,
                               uint32_t *tokens) {
    *tokens = 0;
    size_t page_count = ceil_div(sequence->length, PAGE_TOKENS);
    const void **pages = store->drafter->capture && page_count ? mem_alloc(page_count, sizeof *pages) : NULL;
    for (size_t i = 0; pages && i < page_count && *tokens == i * PAGE_TOKENS; i++) {
        bool is_copy = hit && hit->copy_tokens && i + 1 == page_count;
        const kv_checkpoint *stored =
            kv_find_checkpoint(store->cache, is_copy ? hit->copy_from : sequence->pages[i], store->name_space);
        if (!stored) break;
        pages[i] = stored->state;
        *tokens = MIN(*tokens + stored->tokens, sequence->length);
    }
    return pages;
}

/* Captures the member's next page. Returns how many of its positions the cache holds afterwards, or was offered. */
static uint32_t capture_page(const checkpoint_store *store, void *group, const draft_member *member, uint32_t page,
                             uint32_t wanted) {
    uint32_t stored = stored_tokens(kv_find_checkpoint(store->cache, page, store->name_space));
    if (stored >= wanted) return stored;
    kv_checkpoint *made = kv_checkpoint_create(store->name_space, store->drafter->checkpoint_bytes);
    if (!made) return stored;
    uint32_t tokens = store->drafter->capture(group, member->index, member->captured_pages, made->state);
    if (tokens <= stored || tokens > wanted) {
        mem_free(made);
        return stored;
    }
    made->tokens = tokens;
    kv_attach_checkpoint(store->cache, page, made);
    return tokens;
}

void checkpoint_capture(const checkpoint_store *store, void *group, draft_member *member, const kv_sequence *sequence,
                        bool partial) {
    uint32_t end = MIN(member->processed, sequence->length);
    for (; store->drafter->capture && member->captured_pages * PAGE_TOKENS < end; member->captured_pages++) {
        uint32_t wanted = MIN(member->processed - member->captured_pages * PAGE_TOKENS, PAGE_TOKENS);
        if (wanted < PAGE_TOKENS && !partial) return;
        if (capture_page(store, group, member, sequence->pages[member->captured_pages], wanted) < PAGE_TOKENS) return;
    }
}
