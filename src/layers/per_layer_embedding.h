/* Per-layer embeddings. Each token has a second, small embedding for every block, which that block gates and adds:
 *
 *     input = (norm(projection[block](the token's embedding) / sqrt(width)) + table[token][block] * sqrt(size)) /
 * sqrt(2) x += norm(up(gelu(gate(x)) * input))
 *
 * Files hold the table and the projection for all blocks together, so these belong to a layer of their own, which
 * comes once after the token embedding and only loads them. */
#pragma once

#include "layers/layer.h"

/* The description of both kinds. */
typedef struct {
    layer base;
    uint32_t size;        /* of one block's embedding */
    float embedding_gain; /* that of the token embedding */
} per_layer_embedding_layer;

extern const layer_kind per_layer_tables_kind, per_layer_embedding_kind;
