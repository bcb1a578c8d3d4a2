/* Nemotron-H, Nemotron Nano 2 and Nemotron 3: a hybrid in which a block has one layer only. That is Mamba-2, attention
 * without rope, an MLP or a mixture of experts. The last two have no gate, and square a ReLU. */
#include <string.h>

#include "base/mem.h"
#include "config/activation.h"
#include "config/hybrid.h"
#include "config/parts.h"
#include "models/nemotron3_template.h"

#define LETTERS "hybrid_override_pattern"
#define WIDTHS_KEY "feed_forward_length"
#define MLP_TENSOR "ffn_up.weight"

/* ---- The order of blocks. config.json lists their types, or has a string with a letter for each ---- */

static const char *list_name(const json_t *config) {
    return json_read_member(config, "layer_types") ? "layer_types" : "layers_block_type";
}

static size_t count_blocks(const json_t *config) {
    const json_t *list = json_read_member(config, list_name(config));
    return list ? json_array_size(list) : json_string_length(json_object_get(config, LETTERS));
}

static bool config_has_experts(const json_t *config) {
    const json_t *list = json_read_member(config, list_name(config));
    const char *letters = json_string_value(json_object_get(config, LETTERS));
    for (size_t i = 0; i < json_array_size(list); i++)
        if (block_type_named(json_array_get(list, i)) == BLOCK_EXPERTS) return true;
    return !list && letters && strchr(letters, BLOCK_EXPERTS);
}

static block_pattern read_pattern(config_reader *r) {
    static const char allowed[] = {BLOCK_MAMBA, BLOCK_ATTENTION, BLOCK_MLP, BLOCK_EXPERTS, 0};
    uint32_t blocks = r->model->config.blocks;
    const char *letters = json_string_value(json_object_get(r->json, LETTERS));
    block_pattern pattern = {0};
    if (r->json && count_blocks(r->json) != blocks)
        config_fail(r, PL_ERR_FORMAT, LETTERS " or layers_block_type must name a type for every layer");
    if (letters && letters[strspn(letters, allowed)])
        config_fail(r, PL_ERR_UNSUPPORTED, LETTERS " is not supported with a letter other than those of %s", allowed);
    if (letters) memcpy(pattern.of, letters, strnlen(letters, blocks));
    pattern = read_block_pattern(r, list_name(r->json), allowed, &pattern);
    if (r->json) return pattern;

    block_set feeds_forward;
    bool has_experts = config_count(r, SETTING(NULL, "expert_count"), MAX_EXPERTS, 0);
    if (!config_blocks(r, SETTING(NULL, WIDTHS_KEY), &feeds_forward)) {
        config_fail(r, PL_ERR_FORMAT, "%s must have an entry for each layer", config_gguf_key(r, WIDTHS_KEY).text);
        return pattern;
    }
    for (uint32_t block = 0; block < blocks; block++)
        if (feeds_forward.has[block])
            pattern.of[block] = has_experts && !stored_outputs(r, block, MLP_TENSOR) ? BLOCK_EXPERTS : BLOCK_MLP;
    return pattern;
}

/* ---- The layers ---- */

/* Older configs have other names for a few settings, which transformers prefers. */
static const char *name_in_config(const config_reader *r, const char *older, const char *usual) {
    return json_read_member(r->json, older) ? older : usual;
}

static mamba_layer read_nemotron_mamba(config_reader *r) {
    check_activation(r, "mamba_hidden_act", FFN_SILU_GATED);
    expect_unlimited_steps(r, "mamba_dt_limit");
    return read_mamba(
        r,
        (mamba_defaults){.usual = {.heads = 128, .head_dim = 64, .groups = 8, .state_size = 128, .taps = 4},
                         .names = {"mamba_num_heads", "mamba_head_dim", name_in_config(r, "mamba_n_groups", "n_groups"),
                                   "ssm_state_size", name_in_config(r, "mamba_d_conv", "conv_kernel"),
                                   name_in_config(r, "mamba_conv_bias", "use_conv_bias"), "use_bias"}});
}

static attention_layer read_unrotated_attention(config_reader *r) {
    uint32_t head_dim = config_count(r, SETTING("attention_head_dim", NULL), MAX_WIDTH, 128);
    attention_layer attention = read_attention(r, (attention_defaults){32, 8, head_dim, .skips_blocks = true});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    config_accept(r, "rope."); /* converters write these, and nothing reads them */
    return attention;
}

/* Ollama's files show it only in their tensors. */
static uint32_t read_latent_width(config_reader *r, uint32_t block) {
    uint32_t stored =
        MAX(stored_outputs(r, block, "ffn_latent_in.weight"), stored_outputs(r, block, "ffn_latent_down.weight"));
    return config_count(r, SETTING("moe_latent_size", "moe_latent_size"), MAX_WIDTH, stored);
}

static experts_layer read_nemotron_experts(config_reader *r, uint32_t first_block) {
    experts_layer experts = read_experts(r, (expert_defaults){.count = 8,
                                                              .used = 2,
                                                              .width = 7688,
                                                              .scoring = SCORING_SIGMOID,
                                                              .activation = FFN_RELU_SQUARED,
                                                              .normalises = true,
                                                              .groups = 1,
                                                              .groups_used = 1,
                                                              .weight_scale = 1,
                                                              .gguf_states_routing = true,
                                                              .names.activation = "mlp_hidden_act"});
    const setting shared = SETTING("moe_shared_expert_intermediate_size", "expert_shared_feed_forward_length");
    experts.shared_width = config_size(r, shared, MAX_WIDTH, 7688);
    config_count(r, SETTING(NULL, "expert_shared_count"), MAX_EXPERTS, 1); /* that width is of all of them together */
    experts.latent_width = read_latent_width(r, first_block);
    experts.dense_bias = read_bias(r, "mlp_bias");
    if (experts.dense_bias == BIAS_REQUIRED) r->model->llama_cpp_ignores = "mlp_bias";
    return experts;
}

/* GGUF has no width for the MLPs alone, so there each takes that of its tensors. */
static mlp_layer read_squaring_mlp(config_reader *r) {
    mlp_layer mlp = {.base.kind = &mlp_kind, .activation = FFN_RELU_SQUARED, .bias = read_bias(r, "mlp_bias")};
    check_activation(r, "mlp_hidden_act", mlp.activation);
    mlp.width = config_count(r, SETTING("intermediate_size", NULL), MAX_WIDTH, 21504);
    return mlp;
}

/* ---- The tensors' names ---- */

static const folder_layout folder = {.bodies = {"backbone.", "", "model."}, .block_prefix = "layers."};

/* clang-format off */
#define EXPERT_RENAMES \
    {"ffn_gate_inp.weight", .in_folder = "mixer.gate.weight"}, \
    {"exp_probs_b.bias", .in_folder = "mixer.gate.e_score_correction_bias"}, \
    {"ffn_up_exps.weight", .in_folder = "mixer.experts.up_proj"}, \
    {"ffn_down_exps.weight", .in_folder = "mixer.experts.down_proj"}, \
    {"ffn_up_shexp.weight", .in_folder = "mixer.shared_experts.up_proj.weight"}, \
    {"ffn_down_shexp.weight", .in_folder = "mixer.shared_experts.down_proj.weight"}, \
    {"ffn_latent_down.weight", .in_folder = "mixer.fc1_latent_proj.weight"}, \
    {"ffn_latent_up.weight", .in_folder = "mixer.fc2_latent_proj.weight"}
/* clang-format on */

static const tensor_rename renames[] = {
    {"token_embd.weight", .in_folder = "embeddings.weight"},
    {"output_norm.weight", .in_folder = "norm_f.weight"},
    {"attn_norm.weight", .in_folder = "norm.weight"},
    {"attn_q.weight", .in_folder = "mixer.q_proj.weight"},
    {"attn_k.weight", .in_folder = "mixer.k_proj.weight"},
    {"attn_v.weight", .in_folder = "mixer.v_proj.weight"},
    {"attn_output.weight", .in_folder = "mixer.o_proj.weight"},
    {"ffn_norm.weight", "attn_norm.weight", .in_folder = "norm.weight"},
    {"ffn_up.weight", .in_folder = "mixer.up_proj.weight"},
    {"ffn_down.weight", .in_folder = "mixer.down_proj.weight"},
    EXPERT_RENAMES,
    {"ffn_latent_down.weight", .in_gguf = "ffn_latent_in.weight"}, /* Ollama's */
    {"ffn_latent_up.weight", .in_gguf = "ffn_latent_out.weight"},  /* Ollama's */
    {0},
};

/* The prediction head is a block of attention and a block of experts. */
static const tensor_rename mtp_renames[] = {
    {"nextn.eh_proj.weight", .in_folder = "layers.0.eh_proj.weight"},
    {"nextn.hnorm.weight", .in_folder = "layers.0.hnorm.weight"},
    {"nextn.enorm.weight", .in_folder = "layers.0.enorm.weight"},
    {"output_norm.weight", "nextn.shared_head_norm.weight", "layers.1.final_layernorm.weight"},
    {0},
};
static const tensor_rename mtp_expert_renames[] = {
    {"ffn_norm.weight", "post_attention_norm.weight", "norm.weight"},
    EXPERT_RENAMES,
    {0},
};
static const mtp_layout mtp = {"mtp.", mtp_renames, mtp_expert_renames};

/* ---- The model ---- */

/* llama.cpp's converter always writes this key, and Ollama's never does. */
static void make_up_for_ollama(config_reader *r) {
    const char *const key = "rope.scaling.finetuned";
    if (r->gguf && !config_has(r, SETTING(NULL, key))) {
        r->model->fallback_template = nemotron3_template;
        r->model->file_is_not_interleaved = true;
    }
    config_put_bool(r, key, false);
}

/* llama.cpp has needed the epsilon under either of two keys, by its version. */
static void read_nemotron(config_reader *r) {
    const char *const key = "attention.layer_norm_epsilon";
    size_t blocks = count_blocks(r->json);
    float epsilon = config_positive(r, SETTING(NULL, key), r->json ? 1e-5f : 0);
    read_model(r, (model_defaults){.blocks = blocks <= MAX_BLOCKS ? (uint32_t)blocks : 0,
                                   .context = 4096,
                                   .vocab_size = 131072,
                                   .norm.epsilon = epsilon,
                                   .gguf_may_omit_epsilon = true,
                                   .names.epsilon = "layer_norm_epsilon"});
    config_put_float(r, key, r->norm.epsilon);
}

static void describe(config_reader *r) {
    read_nemotron(r);
    make_up_for_ollama(r);
    block_pattern pattern = read_pattern(r);
    mamba_layer mamba = read_nemotron_mamba(r);
    attention_layer attention = read_unrotated_attention(r);
    mlp_layer mlp = read_squaring_mlp(r);
    experts_layer experts = {0};
    const char *first_experts = strchr(pattern.of, BLOCK_EXPERTS);
    if (first_experts)
        experts = read_nemotron_experts(r, (uint32_t)(first_experts - pattern.of));
    else
        config_accept(r, "routed_scaling_factor");

    uint32_t widths[MAX_BLOCKS + 1];
    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        char type = pattern.of[block];
        if (stored_outputs(r, block, MLP_TENSOR)) mlp.width = stored_outputs(r, block, MLP_TENSOR);
        widths[block] = type == BLOCK_MLP ? mlp.width : type == BLOCK_EXPERTS ? experts.routed.width : 0;
        if (type == BLOCK_ATTENTION || type == BLOCK_EXPERTS)
            r->model->mtp_layers[type == BLOCK_EXPERTS] = r->model->config.layer_count;
        add_layer(r, block,
                  type == BLOCK_MAMBA       ? &mamba.base
                  : type == BLOCK_ATTENTION ? &attention.base
                  : type == BLOCK_EXPERTS   ? &experts.base
                                            : &mlp.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
    write_kv_heads_by_block(r, &pattern, attention.kv_heads);
    widths[r->model->config.blocks] = experts.routed.width;
    config_put_array(r, WIDTHS_KEY, GGUF_U32, widths, r->model->config.blocks + r->keeps_head);
    if (first_experts) r->model->mtp = &mtp;
}

const model_family nemotron_h_moe_family = {
    .model_type = "nemotron_h",
    .fits = config_has_experts,
    .gguf_name = "nemotron_h_moe",
    .describe = describe,
    .gguf_interleaves = true, /* nothing rotates, so only a LoRA adapter shows the order */
    .folder = &folder,
    .renames = renames,
};

const model_family nemotron_h_family = {
    .model_type = "nemotron_h",
    .gguf_name = "nemotron_h",
    .describe = describe,
    .gguf_interleaves = true,
    .folder = &folder,
    .renames = renames,
};

/* Ollama's files of Nemotron 3 Omni, which hold its image and audio encoders too. */
const model_family ollamas_nemotron_omni_family = {
    .model_type = "nemotron_h",
    .gguf_name = "nemotron_h_omni",
    .describe = describe,
    .folder = &folder,
    .renames = renames,
    .gguf_has_encoders = true,
};
