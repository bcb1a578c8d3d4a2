#include "backend/cpu/expert_cache.h"

#include <stddef.h>

/* A use is mostly forgotten after this many others for each slot. A small cache thus follows the last few tokens, and a
 * large one the topic. */
enum { REMEMBERED_USES_A_SLOT = 12 };

expert_cache expert_cache_make(cached_expert *experts, uint32_t count, uint32_t slots) {
    for (uint32_t i = 0; i < count; i++) experts[i] = (cached_expert){.slot = NO_SLOT};
    return (expert_cache){experts, count, .slots = slots};
}

void expert_cache_count_uses(expert_cache *cache) {
    cached_expert *end = cache->experts + cache->count;
    float remembered = (float)cache->slots * REMEMBERED_USES_A_SLOT, uses = 0;
    for (const cached_expert *e = cache->experts; e < end; e++) uses += (float)e->rows_left;
    if (uses == 0) return;
    for (cached_expert *e = cache->experts; e < end; e++) {
        e->uses = (e->uses + (float)e->rows_left) * (remembered / (remembered + uses));
        if (e->uses < 0x1p-60f) e->uses = 0; /* subnormal numbers are slow */
    }
}

bool expert_cache_admit(expert_cache *cache, uint32_t expert) {
    cached_expert *newcomer = &cache->experts[expert], *least = newcomer;
    if (cache->slots_used < cache->slots) {
        newcomer->slot = cache->slots_used++;
        return true;
    }
    for (cached_expert *e = cache->experts; e < cache->experts + cache->count; e++)
        if (e->slot != NO_SLOT && !e->rows_left && e->uses < least->uses) least = e;
    if (least == newcomer) return false;
    newcomer->slot = least->slot;
    least->slot = NO_SLOT;
    return true;
}
