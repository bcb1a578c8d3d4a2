/* Limits the memory that all requests hold together, from when they have been read until their replies have been
 * written out. What one request holds is its share.
 *
 * A request may grow only while it leaves as much free as it holds. So one request gets at most half, large ones get
 * less the more of them there are, and room always remains for a small one. Any thread may use a share that it owns. */
#pragma once

#include <stdatomic.h>

#include "server/http/refusal.h"

typedef struct {
    size_t size;
    atomic_size_t used;
} memory_budget;

typedef struct {
    memory_budget *of; /* NULL is no limit */
    size_t bytes;
} budget_share;

/* The rule above. `used` includes `own`. */
static inline bool budget_is_fair(size_t size, size_t used, size_t own) {
    return used + own <= size;
}

/* Refuses a request that would need more than any one may hold. */
bool budget_check(const memory_budget *b, size_t bytes, refusal *why);

/* Sets what a share holds. If it may not grow that far it stays as it was, and this refuses and returns false. */
bool budget_resize(budget_share *share, size_t bytes, refusal *why);

void budget_release(budget_share *share);
