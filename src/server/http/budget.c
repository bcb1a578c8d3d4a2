#include "server/http/budget.h"

#include "base/mem.h"

bool budget_check(const memory_budget *b, size_t bytes, refusal *why) {
    if (!b || budget_is_fair(b->size, bytes, bytes)) return true;
    refuse(why, 400, "request_memory_exceeded",
           "the request needs at least %zu MiB, and one may hold half of %zu MiB (--request-memory-mb); ask for fewer "
           "choices, tokens or logprobs, or read the reply as a stream",
           ceil_div(bytes, 1 << 20), b->size >> 20);
    return false;
}

bool budget_resize(budget_share *share, size_t bytes, refusal *why) {
    memory_budget *b = share->of;
    if (!b) return true;
    if (!budget_check(b, bytes, why)) return false;
    size_t used = atomic_load(&b->used), next;
    do {
        next = used - share->bytes + bytes;
        if (bytes > share->bytes && !budget_is_fair(b->size, next, bytes)) {
            refuse(why, 503, "request_memory_full",
                   "the request needs %zu MiB, and others hold too much of the %zu MiB (--request-memory-mb)",
                   ceil_div(bytes, 1 << 20), b->size >> 20);
            return false;
        }
    } while (!atomic_compare_exchange_weak(&b->used, &used, next));
    share->bytes = bytes;
    return true;
}

void budget_release(budget_share *share) {
    if (share->of) atomic_fetch_sub(&share->of->used, share->bytes);
    share->bytes = 0;
}
