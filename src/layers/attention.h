/* Self-attention with grouped queries, over a paged cache of keys and values. */
#pragma once

#include "layers/branch.h"

/* Where the gates come from that scale the heads' outputs. Each is a projection of the layer's input. */
typedef enum {
    GATES_NONE,
    GATES_AMONG_QUERIES, /* one for each value; in Q's tensor each head is followed by as many rows of gates */
    GATES_PER_VALUE,     /* one for each value, in a tensor of their own */
    GATES_PER_HEAD,      /* one for each head, in a tensor of their own */
} attention_gates;

typedef struct {
    layer base;
    uint32_t heads, kv_heads, head_dim;
    float scale;            /* multiplies each product of a query and a key */
    float cap;              /* unless it is 0, each score then becomes cap * tanh(score / cap) */
    const rope_table *rope; /* NULL if queries and keys do not rotate */
    uint32_t window;        /* a row sees this many positions, its own included; 0 is all of them */
    bias_rule qkv_bias, output_bias;
    query_temperature temperature;

    bool norms_heads;  /* each head of the queries and keys goes through a norm before it rotates */
    bool norms_values; /* each head of the values goes through a norm that has no weights */
    struct {
        float q, k;
    } fixed_head_norms; /* if not 0, a folder has no tensors for the heads' norms, and every weight is this */

    attention_gates gates;
    gating_function gating;

    kv_source source;
    uint32_t lender_block; /* with STORES_NOTHING, the earlier block whose keys and values the layer attends to */
    bool lender_is_target; /* the layer is a draft head's, and that block is its target's */

    bool has_sinks;  /* each head has a learned score that takes a share of its softmax */
    bool is_sparse;  /* a row sees only what the indexer before it has chosen (indexer.h) */
    bool sees_ahead; /* a row also sees the later rows of its span */
} attention_layer;

extern const layer_kind attention_kind;

/* Its tensors. */
enum {
    ATTENTION_Q = BRANCH_TENSORS,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_Q_NORM,
    ATTENTION_K_NORM,
    ATTENTION_OUT,
    ATTENTION_GATE,
    ATTENTION_SINKS,
};
