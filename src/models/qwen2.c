/* Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values, and optional windows in the later blocks. */
#include "config/parts.h"

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 32768, .norm.epsilon = 1e-6f});
    attention_layer attention = read_attention(r, (attention_defaults){0});
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    attention.qkv_bias = BIAS_REQUIRED;
    block_windows windows = read_qwen_windows(r);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family qwen2_family = {.model_type = "qwen2", .gguf_name = "qwen2", .describe = describe};
