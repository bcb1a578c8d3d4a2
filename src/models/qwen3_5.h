/* What Qwen's hybrids of gated delta nets and gated attention have in common, from Qwen3-Next on. */
#pragma once

#include "config/parts.h"
#include "layers/delta_net.h"

typedef struct {
    attention_layer attention;
    delta_net_layer delta_net;
    block_set recurrent; /* the blocks that have the delta net */
} qwen_hybrid;

/* Reads all but the feed-forward networks. It takes the place of read_model. */
qwen_hybrid read_qwen_hybrid(config_reader *r, uint32_t usual_kv_heads, float usual_rotated_share);

/* Reads experts with a shared one beside them. Where norm_topk_prob is absent it is true. */
experts_layer read_qwen_hybrid_experts(config_reader *r, bool always_normalises);

void use_qwen3_next_layout(config_reader *r, qwen_hybrid *hybrid);

/* Adds every layer of a model that has one residual stream. */
void add_qwen_hybrid_layers(config_reader *r, const qwen_hybrid *hybrid, const layer *feed_forward);

extern const tensor_rename qwen_hybrid_renames[];
