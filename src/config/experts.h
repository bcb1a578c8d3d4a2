/* Readers for a mixture of experts, in the spellings that families share. */
#pragma once

#include "config/reader.h"
#include "layers/experts.h"

/* The numbers are what transformers assumes when config.json leaves a setting out. */
typedef struct {
    uint32_t count, used, width; /* 0 if it assumes nothing */
    expert_scoring scoring;
    ffn_kind activation;
    bool normalises;        /* norm_topk_prob */
    bool always_normalises; /* the family has no such setting */

    /* 0 in a family that does not have the setting. */
    uint32_t groups, groups_used; /* n_group and topk_group */
    uint32_t shared_experts;      /* n_shared_experts, each as wide as a routed one */
    float weight_scale;           /* routed_scaling_factor */

    /* llama.cpp reads the family's scoring, scale and normalising from GGUF, and takes a missing key for the last as
     * false. In other families it always normalises. */
    bool gguf_states_routing;

    struct {
        const char *used, *width, *weight_scale, *activation;
        const char *width_in_gguf;
    } names; /* for a family that does not use Qwen's or DeepSeek's */
} expert_defaults;

/* Reads the sizes and the routing. Sigmoid scoring comes with a selection bias, unless a GGUF file holds none. The
 * family sets the layer's other members. */
experts_layer read_experts(config_reader *r, expert_defaults defaults);

/* Which blocks have an MLP in place of experts. */
typedef struct {
    const char *leading_name; /* in config.json, of the number of such blocks at the start; may be NULL */
    uint32_t leading;         /* what transformers assumes for that number */
    bool gguf_states_leading; /* llama.cpp reads leading_dense_block_count, which is all that it knows of these */
} dense_rule;

/* Also reads decoder_sparse_step, mlp_only_layers and mlp_layer_types. Returns how many blocks are in the set. */
uint32_t read_dense_blocks(config_reader *r, dense_rule rule, block_set *dense);
