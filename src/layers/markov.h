/* DSpark's Markov head: a table of low rank that gives each logit a bias, by the token that comes before. That token is
 * known only once it has been proposed, so the layer does nothing in a block's pass. It is the head's last, and runs by
 * itself in chained passes, whose logits are the biases. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    uint32_t rank;
    uint32_t tokens; /* how many logits the head has */
} markov_layer;

extern const layer_kind markov_kind;
