/* Sorts a model's layers into pools by the state that each says it keeps. Private to src/runner. */
#pragma once

#include "runner/transformer.h"

/* Creates the pools, and gives each layer its place in one, and the runner its sizes and its functions for pages and
 * blocks. `blocks` is as in model_options. */
pl_status pools_create(transformer *m, const model_config *config, kv_type kv, const uint32_t blocks[GROUP_COUNT],
                       pl_error *error);
