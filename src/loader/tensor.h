/* A weight tensor as the model sees it, whatever file it came from. */
#pragma once

#include "base/error.h"
#include "quant/quant.h"

typedef struct weight_tensor weight_tensor;

struct weight_tensor {
    const quant_traits *traits; /* the type that `read` yields */
    uint32_t rows, cols;        /* outputs and inputs; a vector is one row of f32 */
    /* Writes rows `first` to first + count - 1, one after another. Any thread may call it. */
    pl_status (*read)(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error);
    const void *context;
};

/* Rows of Q and K are in the order that model_config's rotation expects. Optional tensors are NULL. */
typedef struct {
    const weight_tensor *weight, *bias;
} weight_pair;

typedef struct {
    weight_pair attention_norm, q, k, v, q_norm, k_norm, attention_out;
    weight_pair ffn_norm, gate, up, down;                    /* beside experts, the matrices are the shared one's */
    weight_pair attention_out_norm, down_norm;               /* of what is added to the residual stream */
    weight_pair router, expert_gate, expert_up, expert_down; /* the rows of one expert follow those of another */
    weight_pair shared_router; /* a vector; the sigmoid of its product weighs the shared expert */
    weight_pair delta_qkv, delta_gate, delta_step, delta_strength, delta_norm, delta_out;
    weight_pair delta_taps; /* f32, a row for each of delta_qkv's, the oldest position first */
    weight_pair delta_rate; /* a vector; a head's state decays by exp(rate * softplus(step)) */
} layer_tensors;

/* Shapes have been checked against the config. */
typedef struct {
    const weight_tensor *token_embedding, *position_embedding;
    const layer_tensors *layers;
    weight_pair output_norm;
    const weight_tensor *output; /* equal to token_embedding when they are tied */
} model_tensors;
