/* Llama, and the models that copy it, such as SmolLM2. Each block is attention with rope, then a gated MLP. */
#include "config/parts.h"

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 2048, .norm.epsilon = 1e-6f});
    if (config_count(r, SETTING(NULL, "expert_count"), INT32_MAX, 0)) /* GGUF calls Mixtral llama too */
        config_fail(r, PL_ERR_UNSUPPORTED, "a mixture of experts is not supported for llama");

    attention_layer attention = read_attention(r, (attention_defaults){0});
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    mlp.bias = read_bias(r, "mlp_bias");

    /* Llama has no windows, but a GGUF file of Mistral is read here, and may have them. */
    block_windows windows = r->gguf ? read_windows(r, (window_rule){0}) : (block_windows){0};
    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family llama_family = {
    .model_type = "llama",
    .gguf_name = "llama",
    .describe = describe,
    .gguf_interleaves = true,
    .gguf_has_divisors = true,
};
