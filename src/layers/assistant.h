/* The two ends of Gemma 4's assistant, which is narrower than its target. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    uint32_t target_width;
} assistant_layer;

/* The first layer: x = pre_projection(the target's scaled embedding beside the context). */
extern const layer_kind assistant_input_kind;

/* Follows the output layer, and gives post_projection(norm(x)) as the context of a chained pass. */
extern const layer_kind assistant_feedback_kind;
