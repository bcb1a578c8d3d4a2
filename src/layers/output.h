/* The last layer: a norm and the output head, which turn the residual stream into logits. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    float gain;      /* multiplies the logits, unless it is 0 */
    float cap;       /* unless it is 0, each logit then becomes cap * tanh(logit / cap) */
    bool borrowed;   /* a draft head has its own norm, but uses its target's matrix */
    uint32_t tokens; /* if not 0, a draft head's own matrix has only this many rows, and there are as many logits */
} output_layer;

extern const layer_kind output_kind;

/* Its tensors. */
enum { OUTPUT_NORM, OUTPUT_HEAD };

#define OUTPUT_LAYER ((output_layer){.base.kind = &output_kind})
