/* A mixture of experts. A router scores many small feed-forward networks, and each row goes through the best few:
 *
 *     x += the weighted sum of expert(norm(x)) + shared_expert(norm(x))
 *
 * The members below add to that, and each may be left 0. */
#pragma once

#include "backend/streaming.h"
#include "layers/layer.h"

typedef struct {
    layer base;
    expert_config routed;
    bias_rule router_bias, expert_bias;
    bool has_selection_bias, has_expert_scales; /* see backend_experts */
    bool router_has_norm;                       /* the router reads x through a norm of its own */

    uint32_t shared_width; /* of an expert that every row goes through */
    bool gates_shared;     /* a sigmoid of the row weights that expert */

    /* The routed experts work on rows of this width, which one projection makes and another takes back. */
    uint32_t latent_width;
    bias_rule dense_bias; /* of those projections and of the shared expert */

    /* The routed experts have an input norm of their own, and their sum and the shared expert each have an output norm.
     */
    bool norms_each_part;

    /* How files stack the experts; see tensor_spec. */
    bool folder_transposes, pair_interleaves;
} experts_layer;

extern const layer_kind experts_kind;

/* The tensors of a layer's routed experts. For any other kind of layer their count is 0. */
expert_stacks experts_routed_stacks(const layer *l, const layer_tensors *tensors);
