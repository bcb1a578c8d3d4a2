/* LFM2 and LFM2.5, dense and with experts: a hybrid in which most blocks have a gated short convolution, and the others
 * have attention with norms on its heads. In the form with experts, the first few blocks keep an MLP. */
#include "config/hybrid.h"
#include "config/parts.h"
#include "layers/short_conv.h"

/* Ollama keeps the template apart from the weights, and not in Jinja. This is ChatML, with the tools listed after the
 * system message. */
static const char template_for_ollama[] =
    "{{ bos_token }}"
    "{% set has_system = messages[0].role == 'system' %}"
    "{% if has_system or tools %}<|im_start|>system{{ '\\n' }}"
    "{% if has_system %}{{ messages[0].content }}{{ '\\n' if tools else '' }}{% endif %}"
    "{% if tools %}List of tools: {{ tools | tojson }}{% endif %}{{ '<|im_end|>\\n' }}"
    "{% endif %}"
    "{% for message in messages[1 if has_system else 0:] %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

static void read_lfm2(config_reader *r) {
    read_model(
        r,
        (model_defaults){
            .context = 128000, .vocab_size = 65536, .norm.epsilon = 1e-5f, .tied = true, .names.epsilon = "norm_eps"});
    r->model->tied = config_bool(r, SETTING("tie_embedding", NULL), r->model->tied);
    if (r->gguf && tensor_table_find(gguf_tensors(r->gguf), "output_norm.weight"))
        r->model->fallback_template = template_for_ollama;
}

/* Older configs list the numbers of the blocks with attention, in place of layer_types. */
static block_pattern read_pattern(config_reader *r) {
    const json_t *listed = json_read_member(r->json, "full_attn_idxs");
    block_pattern usual = blocks_of_type(r, listed ? BLOCK_CONV : BLOCK_ATTENTION);
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *entry = json_array_get(listed, i);
        if (!json_is_integer(entry) || json_integer_value(entry) < 0)
            config_fail(r, PL_ERR_FORMAT, "full_attn_idxs must be a list of layers' numbers");
        else if (json_integer_value(entry) < r->model->config.blocks)
            usual.of[json_integer_value(entry)] = BLOCK_ATTENTION;
    }
    return read_block_pattern(r, "layer_types", (char[]){BLOCK_CONV, BLOCK_ATTENTION, 0}, &usual);
}

static short_conv_layer read_short_conv(config_reader *r) {
    short_conv_layer conv = {.base.kind = &short_conv_kind, .sizes.channels = r->model->config.width};
    conv.sizes.taps = config_size(r, SETTING("conv_L_cache", "shortconv.l_cache"), OP_MAX_TAPS, 3);
    conv.bias = read_bias(r, "conv_bias");
    if (conv.bias == BIAS_REQUIRED) r->model->llama_cpp_ignores = "conv_bias";
    return conv;
}

/* `experts` is NULL if every block is dense. */
static void add_layers(config_reader *r, const mlp_layer *mlp, const experts_layer *experts, const block_set *dense) {
    block_pattern pattern = read_pattern(r);
    attention_layer attention =
        read_attention(r, (attention_defaults){.heads = 32, .kv_heads = 8, .skips_blocks = true});
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){.base = 1e6f});
    attention.norms_heads = true;
    write_kv_heads_by_block(r, &pattern, attention.kv_heads);
    short_conv_layer conv = read_short_conv(r);

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        add_layer(r, block, pattern.of[block] == BLOCK_CONV ? &conv.base : &attention.base);
        add_layer(r, block, !experts || dense->has[block] ? &mlp->base : &experts->base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

/* config.json states the width that an MLP without a gate would have. The real one is two thirds of it, rounded up. */
static uint32_t read_adjusted_width(config_reader *r) {
    uint32_t stated = config_count(r, SETTING("intermediate_size", NULL), MAX_WIDTH, 12288);
    stated = config_count(r, SETTING("block_ff_dim", NULL), MAX_WIDTH, stated);
    const setting multiplier = SETTING("block_ffn_dim_multiplier", NULL);
    config_positive(r, multiplier, 1);
    if (!config_bool(r, SETTING("block_auto_adjust_ff_dim", NULL), true)) return stated;

    /* Python multiplies in doubles, and a float could round the other way. */
    const json_t *factor = json_object_get(r->json, multiplier.json);
    uint32_t width = 2 * stated / 3, unit = config_count(r, SETTING("block_multiple_of", NULL), MAX_WIDTH, 256);
    if (json_is_null(factor)) return width;
    double scaled = fmin(fmax(width * (factor ? json_number_value(factor) : 1), 0), 2.0 * MAX_WIDTH);
    return ((uint32_t)scaled + unit - 1) / unit * unit;
}

/* Some of Ollama's files state the width before that adjustment, so the tensors decide. */
static mlp_layer read_dense_mlp(config_reader *r) {
    mlp_layer mlp = {.base.kind = &mlp_kind, .activation = FFN_SILU_GATED};
    mlp.width = r->json ? read_adjusted_width(r) : stored_outputs(r, 0, "ffn_up.weight");
    if (r->gguf && !mlp.width) config_fail(r, PL_ERR_FORMAT, "tensor blk.0.ffn_up.weight is missing or misshapen");
    if (!mlp.width || mlp.width > MAX_WIDTH)
        config_fail(r, PL_ERR_FORMAT, "block_ff_dim and block_ffn_dim_multiplier give a width that is out of range");
    config_put_count(r, "feed_forward_length", mlp.width);
    return mlp;
}

static void describe_dense(config_reader *r) {
    read_lfm2(r);
    mlp_layer mlp = read_dense_mlp(r);
    add_layers(r, &mlp, NULL, NULL);
}

static void describe_with_experts(config_reader *r) {
    read_lfm2(r);
    experts_layer experts = read_experts(
        r,
        (expert_defaults){
            .count = 32, .used = 4, .width = 1792, .scoring = SCORING_SIGMOID, .normalises = true, .weight_scale = 1});
    experts.routed.sum_epsilon = 1e-6f;
    if (!config_bool(r, SETTING("use_expert_bias", NULL), true)) {
        experts.has_selection_bias = false;
        r->model->llama_cpp_ignores = "use_expert_bias";
    }
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED, .width = 7168});
    block_set dense;
    read_dense_blocks(r, (dense_rule){"num_dense_layers", 2, .gguf_states_leading = true}, &dense);
    add_layers(r, &mlp, &experts, &dense);
}

static const tensor_rename renames[] = {
    {"output_norm.weight", "token_embd_norm.weight", "embedding_norm.weight"},
    {"output_norm.weight", .in_gguf = "output_norm.weight"}, /* Ollama's */
    {"attn_norm.weight", .in_folder = "operator_norm.weight"},
    {"attn_q_norm.weight", .in_folder = "self_attn.q_layernorm.weight"},
    {"attn_k_norm.weight", .in_folder = "self_attn.k_layernorm.weight"},
    {"attn_output.weight", .in_folder = "self_attn.out_proj.weight"},
    {"ffn_norm.weight", .in_folder = "ffn_norm.weight"},
    {"ffn_gate.weight", .in_folder = "feed_forward.w1.weight"},
    {"ffn_up.weight", .in_folder = "feed_forward.w3.weight"},
    {"ffn_down.weight", .in_folder = "feed_forward.w2.weight"},
    {"ffn_gate_inp.weight", .in_folder = "feed_forward.gate.weight"},
    {"exp_probs_b.bias", .in_folder = "feed_forward.expert_bias"},
    {"ffn_gate_exps.weight", .in_folder = "feed_forward.experts.w1"},
    {"ffn_up_exps.weight", .in_folder = "feed_forward.experts.w3"},
    {"ffn_down_exps.weight", .in_folder = "feed_forward.experts.w2"},
    {0},
};

const model_family lfm2_family = {
    .model_type = "lfm2",
    .multimodal_type = "lfm2_vl",
    .gguf_name = "lfm2",
    .describe = describe_dense,
    .renames = renames,
};

const model_family lfm2_moe_family = {
    .model_type = "lfm2_moe",
    .gguf_name = "lfm2moe",
    .describe = describe_with_experts,
    .renames = renames,
};
