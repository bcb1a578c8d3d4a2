/* Qwen3, dense and with experts. Its attention normalises each head of the queries and keys before they rotate. */
#include "models/qwen3.h"

attention_layer qwen3_read_attention(config_reader *r, attention_defaults defaults) {
    attention_layer attention = read_attention(r, defaults);
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    attention.norms_heads = true;
    return attention;
}

static const model_defaults usual = {.context = 32768, .norm.epsilon = 1e-6f};

static void describe_dense(config_reader *r) {
    read_model(r, usual);
    attention_layer attention = qwen3_read_attention(r, (attention_defaults){.head_dim = 128});
    block_windows windows = read_qwen_windows(r);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static void describe_with_experts(config_reader *r) {
    read_model(r, usual);
    attention_layer attention = qwen3_read_attention(r, (attention_defaults){.kv_heads = 4});
    block_windows windows = read_windows(r, (window_rule){.size = 4096, .switched = true});
    experts_layer experts = read_experts(r, (expert_defaults){0});
    block_set dense;
    mlp_layer mlp = {0};
    if (read_dense_blocks(r, (dense_rule){0}, &dense))
        mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED, .width = 6144});

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.window = windows.of[block];
        add_layer(r, block, &attention.base);
        add_layer(r, block, dense.has[block] ? &mlp.base : &experts.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family qwen3_family = {.model_type = "qwen3", .gguf_name = "qwen3", .describe = describe_dense};

const model_family qwen3_moe_family = {
    .model_type = "qwen3_moe",
    .gguf_name = "qwen3moe",
    .describe = describe_with_experts,
};
