/* The device's part of DFlash2's selector, which follows the output layer. It projects each row to the weights with
 * which the drafter (draft/head/selector.c) scores pairs of neighbouring tokens. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    uint32_t rank;
} selector_layer;

extern const layer_kind selector_kind;

/* Its tensors. The last two are codebooks that the drafter reads on the host. */
enum { SELECTOR_PROJECTION, SELECTOR_PREDECESSORS, SELECTOR_SUCCESSORS };
