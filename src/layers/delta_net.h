/* A gated delta net: linear attention that keeps one matrix for each head in place of a cache of keys and values. At
 * each token the matrix decays, and is corrected towards mapping that token's key to its value. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    delta_config sizes;
} delta_net_layer;

extern const layer_kind delta_net_kind;
