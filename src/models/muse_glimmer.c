/* Muse Glimmer's text model. Three of every four blocks attend to a sliding window, and only those have a rope. The
 * attention is gated, and its heads' norms have no weights. Each layer normalises its output as well as its input, the
 * embedding is normalised too, and the logits are scaled and capped. */
#include <string.h>

#include "config/members.h"
#include "config/parts.h"

enum { PERIOD = 4 };

#define USUAL_OUTPUT_EPSILON 1e-8f

/* config.json counts its periods back from the last block, and GGUF from the first. */
static block_set usual_sliding_blocks(const config_reader *r) {
    block_set sliding = {0};
    uint32_t blocks = r->model->config.blocks;
    for (uint32_t block = 0; block < blocks; block++) sliding.has[block] = (blocks - 1 - block) % PERIOD != 0;
    return sliding;
}

/* layer_rope_theta has the rope's base for each block that rotates, and 0 for the others. */
static void read_listed_bases(config_reader *r, block_set *rotating) {
    if (!config_has(r, SETTING("layer_rope_theta", NULL))) return;
    const json_t *list = json_object_get(r->json, "layer_rope_theta");
    float base = config_positive(r, SETTING("rope_theta", NULL), 10000);
    CONFIG_TRY(r, member_positive(rope_scaling_in_json(r), "rope_theta", &base, r->error));
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        const json_t *entry = json_array_get(list, block);
        rotating->has[block] = json_number_value(entry) != 0;
        if (!json_is_number(entry) || (rotating->has[block] && (float)json_number_value(entry) != base))
            config_fail(r, PL_ERR_UNSUPPORTED, "layer_rope_theta must be 0 or rope_theta for every layer");
    }
}

/* To llama.cpp, the blocks that rotate are always those that slide. */
static block_set read_rotating_blocks(config_reader *r, const block_windows *windows) {
    const setting listed = SETTING(NULL, "attention.rope_pattern");
    block_set sliding;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) sliding.has[block] = windows->of[block] != 0;
    block_set rotating = r->json ? usual_sliding_blocks(r) : sliding;
    read_listed_bases(r, &rotating);
    config_blocks(r, listed, &rotating);
    if (memcmp(rotating.has, sliding.has, r->model->config.blocks) != 0) {
        config_put_array(r, listed.gguf, GGUF_BOOL, rotating.has, r->model->config.blocks);
        r->model->llama_cpp_ignores = "layer_rope_theta";
    }
    return rotating;
}

static branch_settings read_branch(config_reader *r) {
    const setting name = SETTING("post_norm_eps", "attention.post_norm_epsilon");
    float epsilon = config_positive(r, name, USUAL_OUTPUT_EPSILON);
    if (epsilon != USUAL_OUTPUT_EPSILON) {
        config_put_float(r, name.gguf, epsilon);
        r->model->llama_cpp_ignores = name.json;
    }
    return (branch_settings){.norms_output = true, .output_epsilon = epsilon};
}

static output_layer read_output(config_reader *r) {
    const setting gain = SETTING("output_multiplier", "logit_scale");
    const setting cap = SETTING("final_logit_softcapping", "final_logit_softcapping");
    output_layer output = OUTPUT_LAYER;
    output.gain = config_positive(r, gain, r->json ? 0.19611613513818404f : 1);
    output.cap = config_positive(r, cap, r->json ? 20 : 30);
    config_put_float(r, gain.gguf, output.gain);
    config_put_float(r, cap.gguf, output.cap);
    return output;
}

static void describe(config_reader *r) {
    read_model(r, (model_defaults){
                      .context = 131072, .vocab_size = 202048, .norm = {.epsilon = 1e-5f, .folder_omits_one = true}});
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 32, .kv_heads = 2, .head_dim = 128});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    attention.gates = GATES_PER_VALUE;
    attention.gating = GATING_SIGMOID;
    attention.norms_heads = true;
    attention.fixed_head_norms.q = config_positive(r, SETTING("qk_scale_factor", NULL), 3.87f);
    attention.fixed_head_norms.k = 1;
    const rope_table *rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    const block_set usual = usual_sliding_blocks(r);
    block_windows windows =
        read_windows(r, (window_rule){.size = 2048, .period = PERIOD, .blocks = &usual, .gguf_lists_blocks = true});
    block_set rotating = read_rotating_blocks(r, &windows);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){FFN_SILU_GATED, 19968, .activation_name = "hidden_activation"});
    attention.base.branch = mlp.base.branch = read_branch(r);

    embedding_layer embedding = EMBEDDING_LAYER;
    embedding.normalises = true;
    add_layer(r, NO_BLOCK, &embedding.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.window = windows.of[block];
        attention.rope = rotating.has[block] ? rope : NULL;
        add_layer(r, block, &attention.base);
        add_layer(r, block, &mlp.base);
    }
    r->norm.folder_omits_one = false; /* the last norm is stored as it is used */
    const output_layer output = read_output(r);
    add_layer(r, NO_BLOCK, &output.base);
}

static const tensor_rename renames[] = {{"ffn_norm.weight", .in_folder = "pre_feedforward_layernorm.weight"}, {0}};

const model_family muse_glimmer_family = {
    .model_type = "muse_glimmer_text",
    .multimodal_type = "muse_glimmer",
    .gguf_name = "muse-glimmer",
    .describe = describe,
    .renames = renames,
    .gguf_interleaves = true,
};
