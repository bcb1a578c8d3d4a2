/* Evens out the channels of a layer's keys before an integer cache rounds them.
 *
 * Rounding errs by a share of the whole key, so a channel that is 100 times the rest drowns them. Dividing that channel
 * of the keys by a power of two, and multiplying the queries' by it, leaves every score as it was. The error is least
 * when the two end up equally large. Their sizes are estimated from the weights, and a wrong guess costs little. */
#pragma once

#include "layers/tensor_spec.h"

typedef struct {
    uint32_t heads, kv_heads, head_dim;
    uint32_t pairs; /* of channels that rotate together */
    weight_pair q, k;
    const weight_tensor *q_norm, *k_norm; /* may be NULL */
} key_weights;

/* Gives the power of two that multiplies each channel of the rotated keys: [kv_heads, head_dim]. */
pl_status key_balance_choose(const key_weights *a, float *gains, pl_error *error);
