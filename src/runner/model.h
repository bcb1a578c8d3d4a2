/* Loads a model's layers into a backend, which gives the runner that real models use. */
#pragma once

#include "layers/load.h"
#include "runner/state_sizes.h"

typedef struct {
    kv_type kv;
    uint32_t page_count, max_rows, max_logit_rows;
    bool (*on_progress)(void *user, double share_loaded); /* may be NULL; false cancels */
    void *user;
    uint32_t max_taps; /* in one batch */

    /* Blocks of each group that model_state_sizes names. With none of GROUP_WINDOWED, the ordinary pages hold every
     * attention layer, as model_kv_bytes_per_token counts them. */
    uint32_t blocks[GROUP_COUNT];

    const shared_weights *borrowed; /* for a draft head, its target's; otherwise NULL */
    uint32_t context;               /* as model_config_uses_short_rope takes it */

    /* Where the backend can, matrices are left for the runner's load_more, and `tensors` is needed until that is done.
     */
    bool defers;

    expert_budget experts; /* with buffers, the experts' tensors must last as long as the runner */
} model_options;

/* Refuses a model that needs an operation which the backend lacks, and names it. No weight is read. */
pl_status model_check_backend(backend *device, const model_config *config, pl_error *error);

/* Reads the weights into the backend, which must outlive the runner. `tensors` has an entry for each layer. Neither it
 * nor the config is needed afterwards. */
pl_status model_create(backend *device, const model_config *config, const layer_tensors *tensors,
                       const model_options *options, runner **out, pl_error *error);

/* A runner that goes from the first `blocks` blocks straight to the output head. It shares the weights, pages and
 * buffers of `whole`, which is from model_create and must outlive it. */
pl_status model_view_first_blocks(runner *whole, uint32_t blocks, runner **out, pl_error *error);
