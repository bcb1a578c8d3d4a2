/* GPT-2: learned positions, layer norms, a bias on everything, and an MLP without a gate. */
#include "config/parts.h"

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 1024,
                                   .norm = {.kind = NORM_LAYER, .epsilon = 1e-5f, .bias = BIAS_REQUIRED},
                                   .tied = true,
                                   .names = {"n_layer", "n_embd", "n_positions", "layer_norm_epsilon"}});
    attention_layer attention = read_attention(r, (attention_defaults){.heads_name = "n_head"});
    attention.qkv_bias = attention.output_bias = BIAS_REQUIRED;
    mlp_layer mlp = read_mlp(r, (mlp_defaults){FFN_GELU, 4 * r->model->config.width, "n_inner", "activation_function"});
    mlp.bias = BIAS_REQUIRED;

    embedding_layer embedding = EMBEDDING_LAYER;
    embedding.learns_positions = true;
    add_layer(r, NO_BLOCK, &embedding.base);
    add_attention_blocks(r, attention, &(block_windows){0}, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static const folder_layout folder = {
    .bodies = {"transformer.", ""},
    .block_prefix = "h.",
    .derived = {".attn.bias", ".attn.masked_bias"},
    .transposed = true,
};

static const tensor_rename renames[] = {
    {"token_embd.weight", .in_folder = "wte.weight"},
    {"attn_norm.weight", .in_folder = "ln_1.weight"},
    {"attn_q.weight", "attn_qkv.weight", "attn.c_attn.weight"},
    {"attn_k.weight", "attn_qkv.weight", "attn.c_attn.weight"},
    {"attn_v.weight", "attn_qkv.weight", "attn.c_attn.weight"},
    {"attn_output.weight", .in_folder = "attn.c_proj.weight"},
    {"ffn_norm.weight", .in_folder = "ln_2.weight"},
    {"ffn_up.weight", .in_folder = "mlp.c_fc.weight"},
    {"ffn_down.weight", .in_folder = "mlp.c_proj.weight"},
    {"output_norm.weight", .in_folder = "ln_f.weight"},
    {0},
};

const model_family gpt2_family = {
    .model_type = "gpt2",
    .gguf_name = "gpt2",
    .describe = describe,
    .folder = &folder,
    .renames = renames,
    .head_has_outliers = true,
};
