/* Mamba-2: a state space layer that keeps one matrix for each head in place of a cache of keys and values. At each
 * token the matrix decays, and the outer product of that token's B and x is added to it. The token's C then reads it.
 */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    mamba_config sizes;
    bias_rule conv_bias, projection_bias;
} mamba_layer;

extern const layer_kind mamba_kind;
