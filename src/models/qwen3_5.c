/* Qwen3.5, dense and with experts: a hybrid in which most blocks have a gated delta net, and the last of every few has
 * gated attention that rotates only part of each head. Its files may also hold a multi-token prediction head. */
#include "config/parts.h"
#include "layers/delta_net.h"

static delta_net_layer read_delta_net(config_reader *r) {
    delta_config sizes;
    sizes.key_heads = config_size(r, SETTING("linear_num_key_heads", "ssm.group_count"), MAX_HEADS, 0);
    sizes.value_heads = config_size(r, SETTING("linear_num_value_heads", "ssm.time_step_rank"), MAX_HEADS, 0);
    sizes.head_dim = config_size(r, SETTING("linear_key_head_dim", "ssm.state_size"), OP_MAX_HEAD_DIM, 0);
    sizes.taps = config_size(r, SETTING("linear_conv_kernel_dim", "ssm.conv_kernel"), OP_MAX_TAPS, 0);
    if (r->json && config_size(r, SETTING("linear_value_head_dim", NULL), OP_MAX_HEAD_DIM, 0) != sizes.head_dim)
        config_fail(r, PL_ERR_UNSUPPORTED, "a linear_value_head_dim other than linear_key_head_dim is not supported");
    config_expect(r, "ssm.inner_size", sizes.value_heads * sizes.head_dim);
    config_put_count(r, "ssm.inner_size", sizes.value_heads * sizes.head_dim);
    return (delta_net_layer){.base.kind = &delta_net_kind, .sizes = sizes};
}

/* Besides the period, a GGUF file may list these blocks, or give them no key-value heads as Ollama does. */
static block_set read_recurrent_blocks(config_reader *r) {
    const char *const interval = "full_attention_interval";
    block_set recurrent = blocks_but_every(config_count(r, SETTING(interval, interval), INT32_MAX, 4)), attending;
    if (config_blocks(r, SETTING(NULL, "attention.head_count_kv"), &attending))
        for (uint32_t block = 0; block < r->model->config.blocks; block++) recurrent.has[block] = !attending.has[block];
    config_blocks(r, SETTING(NULL, "attention.recurrent_layers"), &recurrent);
    config_layer_types(r, "linear_attention", &recurrent);

    uint32_t count = 0, period = period_of_blocks(r, &recurrent);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) count += recurrent.has[block];
    if (!count || count == r->model->config.blocks)
        config_fail(r, PL_ERR_UNSUPPORTED, "a hybrid model must have layers of both full and linear attention");
    config_put_count(r, interval, period);
    if (!period) r->model->gguf_lacks = "order of layer types";
    return recurrent;
}

static void add_layers(config_reader *r, uint32_t usual_kv_heads, const layer *feed_forward) {
    attention_defaults sizes = {.kv_heads = usual_kv_heads, .head_dim = 256, .skips_blocks = true};
    attention_layer attention = read_attention(r, sizes);
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){.rotated_share = 0.25f});
    write_rope_sections(r, attention.rope);
    attention.norms_heads = true;
    attention.gates = GATES_AMONG_QUERIES;
    delta_net_layer delta_net = read_delta_net(r);
    block_set recurrent = read_recurrent_blocks(r);

    r->model->has_mtp = true;
    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        add_layer(r, block, recurrent.has[block] ? &delta_net.base : &attention.base);
        add_layer(r, block, feed_forward);
        if (!recurrent.has[block]) r->model->mtp_block = block;
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static const model_defaults usual = {.context = 32768, .norm = {.epsilon = 1e-6f, .folder_omits_one = true}};

static void describe_dense(config_reader *r) {
    read_model(r, usual);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    add_layers(r, 4, &mlp.base);
}

static void describe_with_experts(config_reader *r) {
    read_model(r, usual);
    experts_layer experts = read_experts(r, (expert_defaults){.always_normalises = true});
    setting shared_width = SETTING("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
    experts.shared_width = config_size(r, shared_width, MAX_WIDTH, 0);
    experts.gates_shared = true;
    add_layers(r, 2, &experts.base);
}

static const tensor_rename renames[] = {{"ffn_norm.weight", .in_gguf = "post_attention_norm.weight"}, {0}};

const model_family qwen3_5_family = {
    .model_type = "qwen3_5_text",
    .multimodal_type = "qwen3_5",
    .gguf_name = "qwen35",
    .describe = describe_dense,
    .renames = renames,
};

const model_family qwen3_5_moe_family = {
    .model_type = "qwen3_5_moe_text",
    .multimodal_type = "qwen3_5_moe",
    .gguf_name = "qwen35moe",
    .describe = describe_with_experts,
    .renames = renames,
};
