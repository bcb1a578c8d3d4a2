/* The indexer of sparse attention. It cuts a sequence into groups of positions, keeps one small key for each, and
 * chooses for every row the groups whose keys match its queries best. The attention layer that follows, with
 * `is_sparse`, sees only those groups and the row's own unfinished one.
 *
 * It has no norm, and reads the mix of the residual streams (streams.h), as that attention layer does. */
#pragma once

#include "layers/model_config.h"

typedef struct {
    layer base;
    indexer_config sizes;
    const rope_table *rope;
} indexer_layer;

extern const layer_kind indexer_kind;
