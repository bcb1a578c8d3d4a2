/* A feed-forward network: x += down(activation(up(norm(x)), gate(norm(x)))). */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    uint32_t width; /* of the hidden layer */
    ffn_kind activation;
    swiglu_clamp clamp;
    bias_rule bias;
} mlp_layer;

extern const layer_kind mlp_kind;
