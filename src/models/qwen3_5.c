/* Qwen3.5, dense and with experts: a hybrid in which most blocks have a gated delta net, and the last of every few has
 * gated attention that rotates only part of each head. Its files may also hold a multi-token prediction head. */
#include "models/qwen3_5.h"

#include <stdio.h>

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

qwen_hybrid read_qwen_hybrid(config_reader *r, uint32_t usual_kv_heads, float usual_rotated_share) {
    read_model(r, (model_defaults){.context = 32768, .norm = {.epsilon = 1e-6f, .folder_omits_one = true}});
    attention_defaults sizes = {.kv_heads = usual_kv_heads, .head_dim = 256, .skips_blocks = true};
    qwen_hybrid hybrid = {.attention = read_attention(r, sizes)};
    hybrid.attention.rope =
        read_rope(r, hybrid.attention.head_dim, (rope_defaults){.rotated_share = usual_rotated_share});
    hybrid.attention.norms_heads = true;
    hybrid.attention.gates = GATES_AMONG_QUERIES;
    hybrid.delta_net = read_delta_net(r);
    hybrid.recurrent = read_recurrent_blocks(r);
    return hybrid;
}

experts_layer read_qwen_hybrid_experts(config_reader *r, bool always_normalises) {
    experts_layer experts =
        read_experts(r, (expert_defaults){.normalises = true, .always_normalises = always_normalises});
    setting shared_width = SETTING("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
    experts.shared_width = config_size(r, shared_width, MAX_WIDTH, 0);
    experts.gates_shared = true;
    return experts;
}

static const tensor_rename mtp_renames[] = {{"output_norm.weight", .in_gguf = "nextn.shared_head_norm.weight"}, {0}};
static const mtp_layout mtp = {"mtp.", .renames = mtp_renames};

void add_qwen_hybrid_layers(config_reader *r, const qwen_hybrid *hybrid, const layer *feed_forward) {
    r->model->mtp = &mtp;
    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        if (!hybrid->recurrent.has[block]) r->model->mtp_layers[0] = r->model->config.layer_count;
        add_layer(r, block, hybrid->recurrent.has[block] ? &hybrid->delta_net.base : &hybrid->attention.base);
        add_layer(r, block, feed_forward);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static void describe_dense(config_reader *r) {
    qwen_hybrid hybrid = read_qwen_hybrid(r, 4, 0.25f);
    write_rope_sections(r, hybrid.attention.rope);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    add_qwen_hybrid_layers(r, &hybrid, &mlp.base);
}

/* Ollama's converter gives this family's name to Qwen3-Next too, which only its tensors then give away. */
static bool is_qwen3_next(const config_reader *r) {
    for (unsigned block = 0; r->gguf && block < r->model->config.blocks; block++) {
        char name[32];
        snprintf(name, sizeof name, "blk.%u.ssm_ba.weight", block);
        if (tensor_table_find(gguf_tensors(r->gguf), name)) return true;
    }
    return false;
}

void use_qwen3_next_layout(config_reader *r, qwen_hybrid *hybrid) {
    hybrid->delta_net.groups_heads = true;
    config_expect(r, "ssm.v_head_reordered", 0);
}

static void describe_with_experts(config_reader *r) {
    qwen_hybrid hybrid = read_qwen_hybrid(r, 2, 0.25f);
    write_rope_sections(r, hybrid.attention.rope);
    if (is_qwen3_next(r)) use_qwen3_next_layout(r, &hybrid);
    experts_layer experts = read_qwen_hybrid_experts(r, true);
    add_qwen_hybrid_layers(r, &hybrid, &experts.base);
}

const tensor_rename qwen_hybrid_renames[] = {{"ffn_norm.weight", .in_gguf = "post_attention_norm.weight"}, {0}};

const model_family qwen3_5_family = {
    .model_type = "qwen3_5_text",
    .multimodal_type = "qwen3_5",
    .gguf_name = "qwen35",
    .describe = describe_dense,
    .renames = qwen_hybrid_renames,
};

const model_family qwen3_5_moe_family = {
    .model_type = "qwen3_5_moe_text",
    .multimodal_type = "qwen3_5_moe",
    .gguf_name = "qwen35moe",
    .describe = describe_with_experts,
    .renames = qwen_hybrid_renames,
};
