/* Self-attention with grouped queries, over a paged cache of keys and values. */
#pragma once

#include "layers/branch.h"

typedef struct {
    layer base;
    uint32_t heads, kv_heads, head_dim;
    float scale;            /* multiplies each product of a query and a key */
    const rope_table *rope; /* NULL if queries and keys do not rotate */
    uint32_t window;        /* a row sees this many positions, its own included; 0 is all of them */
    bias_rule qkv_bias, output_bias;
    bool norms_heads; /* each head of the queries and keys goes through a norm before it rotates */
    bool gated;       /* in Q's tensor each head is followed by as many rows, whose sigmoid scales that head's output */
    bool sees_ahead;  /* a row also sees the later rows of its span */
} attention_layer;

extern const layer_kind attention_kind;

/* Its tensors. */
enum { ATTENTION_Q = BRANCH_TENSORS, ATTENTION_K, ATTENTION_V, ATTENTION_Q_NORM, ATTENTION_K_NORM, ATTENTION_OUT };
