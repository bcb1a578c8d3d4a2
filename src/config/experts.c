#include "config/experts.h"

#include "config/activation.h"

#define NAME_OR(member, usual) (defaults->names.member ? defaults->names.member : (usual))

/* Refuses a choice in config.json unless it is absent or is the one that the family computes. */
static void expect_choice(config_reader *r, const char *name, const char *wanted) {
    if (config_has(r, SETTING(name, NULL)) && !json_read_equals(json_object_get(r->json, name), wanted))
        config_fail(r, PL_ERR_UNSUPPORTED, "the setting %s is not supported with a value other than %s", name, wanted);
}

/* ---- Routing ---- */

static expert_scoring read_scoring(config_reader *r, const expert_defaults *defaults) {
    enum { GGUF_SOFTMAX = 1, GGUF_SIGMOID = 2 };
    const char *const key = "expert_gating_func";
    bool is_sigmoid = defaults->scoring == SCORING_SIGMOID;
    expect_choice(r, "scoring_func", is_sigmoid ? "sigmoid" : "softmax");
    if (!is_sigmoid && !defaults->gguf_states_routing) return SCORING_SOFTMAX;
    uint32_t code = config_count(r, SETTING(NULL, key), INT32_MAX, is_sigmoid ? GGUF_SIGMOID : GGUF_SOFTMAX);
    if (code > GGUF_SIGMOID)
        config_fail(r, PL_ERR_UNSUPPORTED, "%s is not supported unless it is softmax or sigmoid",
                    config_gguf_key(r, key).text);
    return code == GGUF_SIGMOID ? SCORING_SIGMOID : SCORING_SOFTMAX;
}

static bool read_normalising(config_reader *r, const expert_defaults *defaults) {
    const char *const key = "expert_weights_norm";
    if (r->gguf) {
        bool in_ollama = config_bool(r, SETTING(NULL, "norm_top_k_prob"), true);
        r->model->has_newly_read_setting |= !in_ollama;
        return config_bool(r, SETTING(NULL, key), in_ollama && !defaults->gguf_states_routing);
    }
    bool normalises =
        defaults->always_normalises || config_bool(r, SETTING("norm_topk_prob", NULL), defaults->normalises);
    if (defaults->gguf_states_routing || !normalises) config_put_bool(r, key, normalises);
    if (!defaults->gguf_states_routing && !normalises) r->model->llama_cpp_ignores = "norm_topk_prob";
    return normalises;
}

static float read_weight_scale(config_reader *r, const expert_defaults *defaults) {
    const setting name = SETTING(NAME_OR(weight_scale, "routed_scaling_factor"), "expert_weights_scale");
    if (defaults->weight_scale == 0) {
        config_expect(r, name.gguf, 1);
        return 0;
    }
    float scale = config_positive(r, name, r->json ? defaults->weight_scale : 1);
    if (defaults->gguf_states_routing || scale != 1) config_put_float(r, name.gguf, scale);
    if (!defaults->gguf_states_routing && scale != 1) r->model->llama_cpp_ignores = name.json;
    return scale;
}

static void read_groups(config_reader *r, const expert_defaults *defaults, expert_config *routed) {
    expect_choice(r, "topk_method", "noaux_tc");
    routed->groups =
        config_count(r, SETTING("n_group", "expert_group_count"), MAX_EXPERTS, r->json ? defaults->groups : 1);
    routed->groups_used = config_count(r, SETTING("topk_group", "expert_group_used_count"), MAX_EXPERTS,
                                       r->json ? defaults->groups_used : routed->groups);
}

static bool has_selection_bias(const config_reader *r) {
    for (uint32_t block = 0; r->gguf && block < r->model->config.blocks; block++)
        if (config_block_has_tensor(r, block, "exp_probs_b.bias")) return true;
    return !r->gguf;
}

/* ---- The layer ---- */

/* Ollama's files of Qwen's models give the experts' width only as the shape [experts, model's width, this]. */
static uint32_t width_in_tensors(const config_reader *r) {
    const stored_tensor *down = tensor_table_find(gguf_tensors(r->gguf), "blk.0.ffn_down_exps.weight");
    return down && down->dims == 3 && down->shape[2] <= MAX_WIDTH ? (uint32_t)down->shape[2] : 0;
}

static expert_config read_sizes(config_reader *r, const expert_defaults *defaults) {
    const setting used = {NAME_OR(used, "num_experts_per_tok"), "expert_used_count", .skips_blocks = true};
    const setting width = {NAME_OR(width, "moe_intermediate_size"),
                           NAME_OR(width_in_gguf, "expert_feed_forward_length"), .skips_blocks = true};
    uint32_t count = config_count(r, SETTING("n_routed_experts", NULL), MAX_EXPERTS, defaults->count);
    count = config_count(r, SETTING("num_local_experts", NULL), MAX_EXPERTS, count);
    expert_config routed = {.count = config_size(r, SETTING("num_experts", "expert_count"), MAX_EXPERTS, count)};
    routed.used = config_size(r, used, MAX_EXPERTS, defaults->used);
    if (r->gguf && !config_has(r, width)) routed.width = width_in_tensors(r);
    if (!routed.width) routed.width = config_size(r, width, MAX_WIDTH, defaults->width);

    /* llama.cpp wants the width of an MLP even from a model that has none. */
    if (!defaults->names.width_in_gguf) {
        json_int_t stated = json_integer_value(json_object_get(r->json, "intermediate_size"));
        config_put_count(r, "feed_forward_length", stated > 0 ? (uint32_t)stated : routed.used * routed.width);
    }
    return routed;
}

experts_layer read_experts(config_reader *r, expert_defaults defaults) {
    check_activation(r, defaults.names.activation, defaults.activation);
    experts_layer experts = {.base.kind = &experts_kind, .routed = read_sizes(r, &defaults)};
    expert_config *routed = &experts.routed;
    routed->activation = defaults.activation;
    routed->scoring = read_scoring(r, &defaults);
    routed->normalises = read_normalising(r, &defaults);
    routed->weight_scale = read_weight_scale(r, &defaults);
    routed->sum_epsilon = 1e-20f;
    if (defaults.groups) read_groups(r, &defaults, routed);
    experts.has_selection_bias = routed->scoring == SCORING_SIGMOID && has_selection_bias(r);
    if (!defaults.shared_experts) return experts;

    const setting shared = SETTING("n_shared_experts", "expert_shared_count");
    uint32_t shared_count = config_count_or_zero(r, shared, MAX_WIDTH / routed->width, defaults.shared_experts);
    config_put_count(r, shared.gguf, shared_count);
    experts.shared_width = shared_count * routed->width;
    return experts;
}

/* ---- Dense blocks ---- */

static void read_listed_blocks(config_reader *r, block_set *dense) {
    const json_t *list = json_read_member(r->json, "mlp_only_layers");
    bool is_valid = !list || json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t block = json_is_integer(json_array_get(list, i)) ? json_integer_value(json_array_get(list, i)) : -1;
        is_valid &= block >= 0;
        if (block >= 0 && block < r->model->config.blocks) dense->has[block] = true;
    }
    if (!is_valid) config_fail(r, PL_ERR_FORMAT, "mlp_only_layers must be a list of layers' numbers");
}

static void read_mlp_types(config_reader *r, block_set *dense) {
    const json_t *types = json_read_member(r->json, "mlp_layer_types");
    for (uint32_t block = 0; types && block < r->model->config.blocks; block++) {
        dense->has[block] = json_read_equals(json_array_get(types, block), "dense");
        if (!dense->has[block] && !json_read_equals(json_array_get(types, block), "sparse"))
            config_fail(r, PL_ERR_FORMAT, "mlp_layer_types must say dense or sparse for every layer");
    }
}

uint32_t read_dense_blocks(config_reader *r, dense_rule rule, block_set *dense) {
    const char *const key = "leading_dense_block_count";
    uint32_t blocks = r->model->config.blocks;
    uint32_t leading =
        config_count_or_zero(r, SETTING(rule.leading_name, r->gguf ? key : NULL), INT32_MAX, rule.leading);
    uint32_t step = config_count(r, SETTING("decoder_sparse_step", NULL), INT32_MAX, 1);
    if (config_count(r, SETTING("moe_layer_freq", NULL), INT32_MAX, 1) != 1)
        config_fail(r, PL_ERR_UNSUPPORTED, "moe_layer_freq other than 1 is not supported");

    /* GGUF has no key for dense blocks after the first experts, so their tensors must show them. */
    *dense = (block_set){0};
    for (uint32_t block = 0; block < blocks; block++)
        dense->has[block] =
            block < leading || (block + 1) % step || (r->gguf && config_block_has_tensor(r, block, "ffn_up.weight"));
    read_listed_blocks(r, dense);
    read_mlp_types(r, dense);

    uint32_t count = 0;
    for (uint32_t block = 0; block < blocks; block++) count += dense->has[block];
    for (leading = 0; rule.gguf_states_leading && leading < blocks && dense->has[leading];) leading++;
    if (rule.gguf_states_leading) config_put_count(r, key, leading);
    if (count > leading) r->model->llama_cpp_ignores = "dense layers among those with experts";
    return count;
}
