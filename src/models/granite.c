/* Granite 3 and 4: Llama with constant multipliers on the embedding, the attention scores, each branch's output and the
 * logits. A model may have experts, and in Granite 4's hybrids most blocks have Mamba-2 and attention has no rope.
 *
 * Granite 4 has one model_type for all of these, and GGUF has a name for each, so several families share this file. */
#include <string.h>

#include "config/hybrid.h"
#include "config/parts.h"

/* Layers take 0 for a gain that does nothing, and so does llama.cpp. */
static float read_multiplier(config_reader *r, const char *json_name, const char *gguf_name) {
    const setting name = SETTING(json_name, gguf_name);
    if (r->gguf && config_float(r, name, 0) == 0) return 0;
    float value = config_positive(r, name, 1);
    config_put_float(r, gguf_name, value);
    return value;
}

static float read_gain(config_reader *r, const char *json_name, const char *gguf_name) {
    float gain = read_multiplier(r, json_name, gguf_name);
    return gain == 1 ? 0 : gain;
}

/* Granite 4's form has layer_types, a switch for rope, and an MLP that is named as a shared expert. */
static bool has_hybrid_form(const config_reader *r) {
    return r->gguf || strcmp(r->model->family->model_type, "granitemoehybrid") == 0;
}

/* ---- Attention and Mamba-2 ---- */

/* llama.cpp has put an old key to use as the switch. */
static bool read_rotating(config_reader *r) {
    const char *const key = "rope.scaling.finetuned", *const name = "position_embedding_type";
    if (r->gguf) return config_bool(r, SETTING(NULL, key), true);
    if (!has_hybrid_form(r)) return true;
    const json_t *type = json_object_get(r->json, name);
    bool rotates = json_read_equals(type, "rope");
    if (config_has(r, SETTING(name, NULL)) && !rotates && !json_read_equals(type, "nope"))
        config_fail(r, PL_ERR_UNSUPPORTED, "%s other than rope or nope is not supported", name);
    config_put_bool(r, key, rotates);
    return rotates;
}

static attention_layer read_scaled_attention(config_reader *r, const block_pattern *pattern) {
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 32, .skips_blocks = true});
    write_kv_heads_by_block(r, pattern, attention.kv_heads);
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    float scale = read_multiplier(r, "attention_multiplier", "attention.scale");
    if (scale != 0) attention.scale = scale;
    if (read_rotating(r))
        attention.rope = read_rope(r, attention.head_dim, (rope_defaults){0});
    else
        config_accept(r, "rope.");
    return attention;
}

/* The heads together are mamba_expand times as wide as the model. mamba_d_head may repeat their size or say "auto". */
static mamba_layer read_granite_mamba(config_reader *r) {
    mamba_defaults defaults = {.usual = {.heads = 128, .groups = 1, .state_size = 256, .taps = 4},
                               .names = {"mamba_n_heads", "mamba_d_head", "mamba_n_groups", "mamba_d_state",
                                         "mamba_d_conv", "mamba_conv_bias", "mamba_proj_bias"}};
    uint32_t width = r->model->config.width * config_count(r, SETTING("mamba_expand", NULL), 64, 2);
    uint32_t heads = config_count(r, SETTING(defaults.names.heads, NULL), MAX_HEADS, defaults.usual.heads);
    if (width / heads <= OP_MAX_HEAD_DIM) defaults.usual.head_dim = width / heads;
    if (defaults.usual.head_dim && json_read_equals(json_object_get(r->json, defaults.names.head_dim), "auto"))
        defaults.names.head_dim = NULL;
    mamba_layer mamba = read_mamba(r, defaults);
    if (r->json && mamba_width(&mamba.sizes) != width)
        config_fail(r, PL_ERR_FORMAT, "mamba_n_heads times mamba_d_head must be mamba_expand times hidden_size");
    return mamba;
}

/* ---- Feed-forward layers ---- */

static bool config_has_experts(const json_t *config) {
    const json_t *count = json_read_member(config, "num_local_experts");
    return !json_is_integer(count) || json_integer_value(count) != 0;
}

static bool has_experts(config_reader *r) {
    if (r->gguf) return config_count(r, SETTING(NULL, "expert_count"), MAX_EXPERTS, 0);
    return strcmp(r->model->family->model_type, "granite") != 0 && config_has_experts(r->json);
}

static experts_layer read_granite_experts(config_reader *r) {
    experts_layer experts = read_experts(
        r, (expert_defaults){.count = 8,
                             .used = 2,
                             .width = 11008,
                             .always_normalises = true,
                             .names = {.width = "intermediate_size", .width_in_gguf = "feed_forward_length"}});
    const setting shared = SETTING("shared_intermediate_size", "expert_shared_feed_forward_length");
    if (has_hybrid_form(r)) experts.shared_width = config_count(r, shared, MAX_WIDTH, r->json ? 1024 : 0);
    return experts;
}

static mlp_layer read_granite_mlp(config_reader *r) {
    if (r->json && has_hybrid_form(r))
        return read_mlp(r, (mlp_defaults){FFN_SILU_GATED, 1024, .width_name = "shared_intermediate_size"});
    mlp_layer mlp = read_mlp(r, (mlp_defaults){FFN_SILU_GATED, .width = 11008});
    mlp.bias = read_bias(r, "mlp_bias");
    return mlp;
}

/* ---- The model ---- */

static void add_blocks(config_reader *r, layer *feed_forward) {
    block_pattern pattern = blocks_of_type(r, has_hybrid_form(r) ? BLOCK_MAMBA : BLOCK_ATTENTION);
    if (has_hybrid_form(r))
        pattern = read_block_pattern(r, "layer_types", (char[]){BLOCK_MAMBA, BLOCK_ATTENTION, 0}, &pattern);
    attention_layer attention = read_scaled_attention(r, &pattern);
    mamba_layer mamba = {0};
    if (strchr(pattern.of, BLOCK_MAMBA))
        mamba = read_granite_mamba(r);
    else
        config_accept(r, "ssm."); /* llama.cpp's converter writes these for every Granite 4 */

    attention.base.branch.output_gain = mamba.base.branch.output_gain = feed_forward->branch.output_gain =
        read_gain(r, "residual_multiplier", "residual_scale");
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        add_layer(r, block, pattern.of[block] == BLOCK_MAMBA ? &mamba.base : &attention.base);
        add_layer(r, block, feed_forward);
    }
}

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 2048, .vocab_size = 32000, .norm.epsilon = 1e-6f});
    embedding_layer embedding = EMBEDDING_LAYER;
    embedding.gain = read_gain(r, "embedding_multiplier", "embedding_scale");
    add_layer(r, NO_BLOCK, &embedding.base);
    if (has_experts(r)) {
        experts_layer experts = read_granite_experts(r);
        add_blocks(r, &experts.base);
    } else {
        mlp_layer mlp = read_granite_mlp(r);
        add_blocks(r, &mlp.base);
    }
    output_layer output = OUTPUT_LAYER;
    float divisor = read_gain(r, "logits_scaling", "logit_scale");
    if (divisor != 0) output.gain = 1 / divisor;
    add_layer(r, NO_BLOCK, &output.base);
}

static bool config_has_mamba(const json_t *config) {
    const json_t *types = json_object_get(config, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++)
        if (block_type_named(json_array_get(types, i)) == BLOCK_MAMBA) return true;
    return false;
}

static const tensor_rename renames[] = {
    {"ssm_in.weight", .in_folder = "mamba.in_proj.weight"},
    {"ssm_conv1d.weight", .in_folder = "mamba.conv1d.weight"},
    {"ssm_dt.bias", .in_folder = "mamba.dt_bias"},
    {"ssm_a", .in_folder = "mamba.A_log"},
    {"ssm_d", .in_folder = "mamba.D"},
    {"ssm_norm.weight", .in_folder = "mamba.norm.weight"},
    {"ssm_out.weight", .in_folder = "mamba.out_proj.weight"},
    {"ffn_gate.weight", .in_folder = "shared_mlp.input_linear.weight"},
    {"ffn_up.weight", .in_folder = "shared_mlp.input_linear.weight"},
    {"ffn_down.weight", .in_folder = "shared_mlp.output_linear.weight"},
    {"ffn_gate_shexp.weight", .in_folder = "shared_mlp.input_linear.weight"},
    {"ffn_up_shexp.weight", .in_folder = "shared_mlp.input_linear.weight"},
    {"ffn_down_shexp.weight", .in_folder = "shared_mlp.output_linear.weight"},
    {"ffn_gate_inp.weight", .in_folder = "block_sparse_moe.router.layer.weight"},
    {"ffn_gate_up_exps.weight", .in_folder = "block_sparse_moe.input_linear.weight"},
    {"ffn_down_exps.weight", .in_folder = "block_sparse_moe.output_linear.weight"},
    {0},
};

#define GRANITE(type, name) .model_type = (type), .gguf_name = (name), .describe = describe, .gguf_interleaves = true

const model_family granite_family = {GRANITE("granite", "granite")};
const model_family granite_moe_family = {GRANITE("granitemoe", "granitemoe"), .renames = renames};
const model_family granite4_hybrid_family = {GRANITE("granitemoehybrid", "granitehybrid"), .renames = renames,
                                             .fits = config_has_mamba};
const model_family granite4_moe_family = {GRANITE("granitemoehybrid", "granitemoe"), .renames = renames,
                                          .fits = config_has_experts};
const model_family granite4_family = {GRANITE("granitemoehybrid", "granite"), .renames = renames};
