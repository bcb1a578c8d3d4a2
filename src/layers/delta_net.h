/* A gated delta net: linear attention that keeps one matrix for each head in place of a cache of keys and values. At
 * each token the matrix decays, and is corrected towards mapping that token's key to its value. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    delta_config sizes;
    bool gates_by_sigmoid; /* of its output, in place of SiLU */

    /* The layout of Qwen3-Next. Value heads that share a key head are neighbours in GGUF as in a folder, and fused
     * tensors hold all that belongs to one key head, then all that belongs to the next. */
    bool groups_heads;
} delta_net_layer;

extern const layer_kind delta_net_kind;
