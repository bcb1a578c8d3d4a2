/* A transformer, bound to a backend: the runner that real models use. */
#pragma once

#include "backend/backend.h"
#include "loader/config.h"
#include "loader/tensor.h"
#include "model/runner.h"

typedef struct {
    kv_type kv;
    uint32_t page_count, max_rows, max_logit_rows;
    bool (*on_progress)(void *user, double share_loaded); /* may be NULL; false cancels */
    void *user;
    uint32_t max_taps; /* in one batch */

    /* Blocks of each group that model_state_sizes names. With none of GROUP_WINDOWED, the ordinary pages hold every
     * attention layer, as model_kv_bytes_per_token counts them. */
    uint32_t blocks[GROUP_COUNT];
} model_options;

/* What a sequence's state takes when each of its groups has a pool. */
typedef struct {
    size_t page_bytes;               /* never 0: where every layer is windowed, they stay in the ordinary pages */
    size_t block_bytes[GROUP_COUNT]; /* 0 for a group that the model lacks */
    uint32_t window;
} state_sizes;

state_sizes model_state_sizes(const model_config *config, kv_type kv);

uint64_t model_kv_bytes_per_token(const model_config *config, kv_type kv);

/* Refuses a model that needs operations which the backend lacks. */
pl_status model_check_backend(const backend *device, const model_config *config, pl_error *error);

/* Reads the weights into the backend, which must outlive the runner. `tensors` is not needed afterwards. */
pl_status model_create(backend *device, const model_config *config, const model_tensors *tensors,
                       const model_options *options, runner **out, pl_error *error);

/* A runner that goes from the first `layers` layers straight to the head. It shares the weights, pages and buffers of
 * `whole`, which is from model_create and must outlive it. */
pl_status model_view_first_layers(runner *whole, uint32_t layers, runner **out, pl_error *error);
