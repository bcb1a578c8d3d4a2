/* SmolLM3: Llama, except that the last of every four blocks has no rope, and so sees no positions at all. Those are
 * also the blocks that may have a sliding window. */
#include <string.h>

#include "config/parts.h"

enum { USUAL_PERIOD = 4 };

/* no_rope_layers, despite its name, has a 1 for each block that does rotate. */
static block_set read_rotating_blocks(config_reader *r) {
    const setting listed = SETTING("no_rope_layers", "attention.rope_pattern");
    block_set rotating =
        blocks_but_every(config_count(r, SETTING("no_rope_layer_interval", NULL), INT32_MAX, USUAL_PERIOD));
    config_blocks(r, listed, &rotating);

    const block_set usual = blocks_but_every(USUAL_PERIOD);
    if (memcmp(usual.has, rotating.has, r->model->config.blocks) != 0) {
        config_put_array(r, listed.gguf, GGUF_BOOL, rotating.has, r->model->config.blocks);
        r->model->llama_cpp_ignores = listed.json;
    }
    return rotating;
}

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 32768, .vocab_size = 128256, .norm.epsilon = 1e-6f, .tied = true});
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 16, .kv_heads = 4});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    const rope_table *rope = read_rope(r, attention.head_dim, (rope_defaults){.base = 2e6f});
    block_set rotating = read_rotating_blocks(r), others;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) others.has[block] = !rotating.has[block];
    block_windows windows = read_windows(r, (window_rule){.switched = true, .blocks = &others});
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    mlp.bias = read_bias(r, "mlp_bias");

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.rope = rotating.has[block] ? rope : NULL;
        attention.window = windows.of[block];
        add_layer(r, block, &attention.base);
        add_layer(r, block, &mlp.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family smollm3_family = {
    .model_type = "smollm3",
    .gguf_name = "smollm3",
    .describe = describe,
    .gguf_interleaves = true,
};
