/* How much memory a model's layers keep for a sequence, which is known before any weight is loaded. */
#pragma once

#include "layers/model_config.h"
#include "runner/runner.h"

/* What a sequence's state takes when each of its groups has a pool. */
typedef struct {
    size_t page_bytes;               /* never 0: where every layer is windowed, they stay in the ordinary pages */
    size_t block_bytes[GROUP_COUNT]; /* 0 for a group that the model lacks */
    uint32_t window;                 /* the widest in GROUP_WINDOWED, or 0 */
} state_sizes;

state_sizes model_state_sizes(const model_config *config, kv_type kv);

/* What a position takes when the ordinary pages hold the windowed layers too. */
uint64_t model_kv_bytes_per_token(const model_config *config, kv_type kv);
