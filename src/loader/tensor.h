/* A model's weight tensors by their roles, whatever file they came from. */
#pragma once

#include "format/weight_tensor.h"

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
