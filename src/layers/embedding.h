/* The first layer: it starts the residual stream with each token's embedding. */
#pragma once

#include "layers/layer.h"

typedef struct {
    layer base;
    float gain;            /* multiplies the embedding, unless it is 0 */
    bool learns_positions; /* adds a learned embedding of the position */
    bool normalises;       /* the embedding then goes through a norm that has no weights */
    bool borrowed;         /* a draft head uses its target's table */
} embedding_layer;

extern const layer_kind embedding_kind;

/* Its tensors. */
enum { EMBEDDING_TOKENS, EMBEDDING_POSITIONS };

#define EMBEDDING_LAYER ((embedding_layer){.base.kind = &embedding_kind})
