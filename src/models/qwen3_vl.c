/* The text model of Qwen3-VL, dense and with experts. Its rope has sections for a picture's time, height and width,
 * which in text all hold the same position, so it computes what Qwen3 does. */
#include "config/parts.h"

static attention_layer read_text_attention(config_reader *r, attention_defaults defaults) {
    attention_layer attention = read_attention(r, defaults);
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){.base = 5e5f});
    write_rope_sections(r, attention.rope);
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    attention.norms_heads = true;
    config_accept(r, "n_deepstack_layers"); /* the blocks after which a picture's features are added */
    return attention;
}

static void describe_dense(config_reader *r) {
    read_model(r, (model_defaults){.context = 128000, .norm.epsilon = 1e-6f});
    attention_layer attention = read_text_attention(r, (attention_defaults){.kv_heads = 32, .head_dim = 128});
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &(block_windows){0}, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static void describe_with_experts(config_reader *r) {
    read_model(r, (model_defaults){.context = 128000, .norm.epsilon = 1e-6f});
    attention_layer attention = read_text_attention(r, (attention_defaults){.kv_heads = 16});
    experts_layer experts = read_experts(r, (expert_defaults){.always_normalises = true});
    experts.folder_transposes = true;
    block_set dense;
    mlp_layer mlp = {0};
    if (read_dense_blocks(r, (dense_rule){0}, &dense))
        mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED, .width = 5632});

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        add_layer(r, block, &attention.base);
        add_layer(r, block, dense.has[block] ? &mlp.base : &experts.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family qwen3_vl_family = {
    .model_type = "qwen3_vl_text",
    .multimodal_type = "qwen3_vl",
    .gguf_name = "qwen3vl",
    .describe = describe_dense,
};

const model_family qwen3_vl_moe_family = {
    .model_type = "qwen3_vl_moe_text",
    .multimodal_type = "qwen3_vl_moe",
    .gguf_name = "qwen3vlmoe",
    .describe = describe_with_experts,
};
