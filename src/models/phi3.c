/* Phi-3, Phi-3.5 and Phi-4: Llama's blocks, stored with Q, K and V in one tensor and the MLP's two inputs in another.
 * Some rotate only part of each head, and those with long contexts use LongRoPE. */
#include "config/parts.h"

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 4096, .vocab_size = 32064, .norm.epsilon = 1e-5f});
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 32});
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){.rotated_share = 1, .longrope_context = 4096});
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED, .width = 8192});

    /* The long models say that they have no window by stating one that is longer than their context. */
    config_put_count(r, "attention.sliding_window", 0); /* older llama.cpp needs the key even without a window */
    block_windows windows = read_windows(r, (window_rule){0});
    for (uint32_t block = 0; block < r->model->config.blocks; block++)
        if (windows.of[block] > r->model->config.trained_context) windows.of[block] = 0;

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static const tensor_rename renames[] = {
    {"attn_q.weight", "attn_qkv.weight", .in_folder = "self_attn.qkv_proj.weight"},
    {"attn_k.weight", "attn_qkv.weight", .in_folder = "self_attn.qkv_proj.weight"},
    {"attn_v.weight", "attn_qkv.weight", .in_folder = "self_attn.qkv_proj.weight"},
    {"ffn_gate.weight", "ffn_up.weight", .in_folder = "mlp.gate_up_proj.weight"},
    {"ffn_up.weight", .in_folder = "mlp.gate_up_proj.weight"},
    {0},
};

const model_family phi3_family = {.model_type = "phi3", .gguf_name = "phi3", .describe = describe, .renames = renames};
