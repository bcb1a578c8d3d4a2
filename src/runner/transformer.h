/* A model as its backend holds it: the loaded layers, their pools of state, and the buffers of the residual stream.
 * Private to src/runner. */
#pragma once

#include "layers/load.h"
#include "runner/runner.h"

/* Besides the groups of runner.h, there are the ordinary pages. */
enum { ORDINARY_PAGES = GROUP_COUNT, MAX_POOLS = 16 };

/* The state of the layers that are in one group and have one shape. An id of a page or a block means the same index in
 * every pool of its group. */
typedef struct {
    uint32_t group; /* a state_group, or ORDINARY_PAGES */
    state_pool_shape shape;
    backend_state_pool *pool;
} layer_pool;

typedef struct {
    runner base;
    backend *device;

    loaded_layer *layers;
    uint32_t layer_count;
    shared_weights shared; /* for a draft head to borrow */
    uint32_t stages;       /* a bit for each pass_stage that its passes have */

    layer_pool pools[MAX_POOLS];
    uint32_t pool_count;

    backend_buffer *x, *kept_x, *logits; /* as in layer_pass */
    backend_buffer *taps;                /* [rows, max_taps * width]: the outputs of the blocks that a batch asks for */
} transformer;
