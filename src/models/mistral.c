/* Mistral: Llama without biases, and with a sliding window in every block. Its GGUF files are Llama's. */
#include "config/parts.h"

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 131072, .norm.epsilon = 1e-6f});
    attention_layer attention = read_attention(r, (attention_defaults){.kv_heads = 8});
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    block_windows windows = read_windows(r, (window_rule){.size = 4096});
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family mistral_family = {
    .model_type = "mistral",
    .gguf_name = "llama",
    .describe = describe,
    .gguf_interleaves = true,
    .gguf_has_divisors = true,
};
