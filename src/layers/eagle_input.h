/* The two layers with which an EAGLE-3 head starts. They follow the embedding, which is in x. */
#pragma once

#include "layers/layer.h"

/* Replaces the target's hidden states with fc(context), which is as wide as the head. In a chained pass the context is
 * the head's own output, and stays. */
typedef struct {
    layer base;
    uint32_t context_width;
    bool norms_first; /* fc(norm(context)) */
} eagle_fusion_layer;

/* Gives attention the pair of norm(x) and norm(context), and starts the residual stream with the context. */
typedef struct {
    layer base;
    bool norms_residual; /* the stream starts with norm(context) */
} eagle_pairing_layer;

extern const layer_kind eagle_fusion_kind, eagle_pairing_kind;
