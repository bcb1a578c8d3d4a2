/* Gemma 4. Blocks with full attention have larger heads than those with a sliding window, and may take their values
 * from their keys. In E2B and E4B the later blocks attend to the caches of earlier ones, and every block adds an
 * embedding of its own. In 26B-A4B a mixture of experts runs beside each MLP. 12B has a model_type of its own,
 * gemma4_unified, which differs in how it takes pictures and sound, and in a few defaults. */
#include "models/gemma4.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/activation.h"
#include "config/members.h"
#include "layers/layer_scale.h"
#include "layers/per_layer_embedding.h"
#include "models/gemma.h"
#include "models/gemma4_template.h"

static bool is_unified(const config_reader *r) {
    return strcmp(r->model->family->model_type, "gemma4_unified_text") == 0;
}

/* ---- Attention ---- */

static block_set read_block_types(config_reader *r) {
    const char *const key = "attention.sliding_window_pattern";
    uint32_t blocks = r->model->config.blocks;
    block_set slides = blocks_but_every(6);
    if (r->gguf) {
        if (!config_blocks(r, SETTING(NULL, key), &slides))
            config_fail(r, PL_ERR_FORMAT, "%s must have an entry for each layer", config_gguf_key(r, key).text);
        return slides;
    }
    config_layer_types(r, "sliding_attention", &slides);
    slides.has[blocks - 1] = false; /* as transformers does, whatever the list says */
    config_put_array(r, key, GGUF_BOOL, slides.has, blocks);
    return slides;
}

/* Takes each type's value from a list by block, in which the blocks of one type must agree. */
static void split_by_type(config_reader *r, const block_set *slides, const block_counts *counts, const char *name,
                          uint32_t *full, uint32_t *sliding) {
    uint32_t blocks = r->model->config.blocks;
    for (uint32_t block = 0; block < blocks; block++) *(slides->has[block] ? sliding : full) = counts->of[block];
    for (uint32_t block = 0; block < blocks; block++)
        if (counts->of[block] != *(slides->has[block] ? sliding : full))
            config_fail(r, PL_ERR_UNSUPPORTED, "%s must be the same in all layers of one type", name);
}

/* Newer versions of transformers write what differs for full attention as per_layer_config, by the block's number. */
static void read_listed_sizes(config_reader *r, json_t *listed, attention_plan *plan) {
    attention_layer *full = &plan->of_type[FULL], *sliding = &plan->of_type[SLIDING];
    block_counts dims = counts_for_every_block(sliding->head_dim), kv_heads = counts_for_every_block(sliding->kv_heads);
    const char *number, *name;
    json_t *members, *value;
    if (!json_is_object(listed)) config_fail(r, PL_ERR_FORMAT, "per_layer_config is not an object");
    json_object_foreach(listed, number, members) {
        char *end;
        unsigned long block = strtoul(number, &end, 10);
        if (end == number || *end || block >= r->model->config.blocks || !json_is_object(members)) {
            config_fail(r, PL_ERR_FORMAT, "per_layer_config: %.32s is not a layer's number with its settings", number);
            return;
        }
        CONFIG_TRY(r, member_count(members, "head_dim", OP_MAX_HEAD_DIM, &dims.of[block], r->error));
        CONFIG_TRY(r, member_count(members, "num_key_value_heads", MAX_HEADS, &kv_heads.of[block], r->error));
        json_object_foreach(members, name, value) {
            if (strcmp(name, "head_dim") != 0 && strcmp(name, "num_key_value_heads") != 0)
                config_fail(r, PL_ERR_UNSUPPORTED, "the setting %.96s is not supported in per_layer_config", name);
        }
    }
    split_by_type(r, &plan->slides, &dims, "head_dim", &full->head_dim, &sliding->head_dim);
    split_by_type(r, &plan->slides, &kv_heads, "num_key_value_heads", &full->kv_heads, &sliding->kv_heads);
}

static void read_json_sizes(config_reader *r, attention_plan *plan) {
    attention_layer *full = &plan->of_type[FULL], *sliding = &plan->of_type[SLIDING];
    sliding->head_dim = config_count(r, SETTING("head_dim", NULL), OP_MAX_HEAD_DIM, 256);
    full->head_dim = config_count(r, SETTING("global_head_dim", NULL), OP_MAX_HEAD_DIM, 512);
    full->kv_heads = sliding->kv_heads = config_count(r, SETTING("num_key_value_heads", NULL), MAX_HEADS, 4);
    if (config_bool(r, SETTING("attention_k_eq_v", NULL), false)) {
        full->source = STORES_K_AS_V;
        full->kv_heads = config_count(r, SETTING("num_global_key_value_heads", NULL), MAX_HEADS, full->kv_heads);
    }
    json_t *listed = (json_t *)json_read_member(r->json, "per_layer_config");
    if (listed) read_listed_sizes(r, listed, plan);

    block_counts kv_heads;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++)
        kv_heads.of[block] = plan->of_type[plan->slides.has[block]].kv_heads;
    config_put_block_counts(r, "attention.head_count_kv", &kv_heads);
}

/* GGUF has no key for attention_k_eq_v. Such a block simply has no tensor for its values. */
static void read_gguf_sizes(config_reader *r, attention_plan *plan) {
    attention_layer *full = &plan->of_type[FULL], *sliding = &plan->of_type[SLIDING];
    sliding->head_dim = config_size(r, SETTING(NULL, "attention.key_length_swa"), OP_MAX_HEAD_DIM, 0);
    full->head_dim = config_size(r, SETTING(NULL, "attention.key_length"), OP_MAX_HEAD_DIM, 0);
    block_counts kv_heads = config_gguf_block_sizes(r, "attention.head_count_kv", MAX_HEADS);
    split_by_type(r, &plan->slides, &kv_heads, "attention.head_count_kv", &full->kv_heads, &sliding->kv_heads);
    uint32_t first_full = 0;
    while (first_full < r->model->config.blocks && plan->slides.has[first_full]) first_full++;
    if (!config_block_has_tensor(r, first_full, "attn_v.weight") &&
        !config_block_has_tensor(r, first_full, "attn_qkv.weight"))
        full->source = STORES_K_AS_V;
}

/* GGUF states a head's size once each for the keys, the values and the rope. */
static void settle_head_dims(config_reader *r, const attention_plan *plan) {
    static const char *const keys[BLOCK_TYPES][3] = {
        {"attention.key_length", "attention.value_length", NULL},
        {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"}};
    for (size_t type = 0; type < BLOCK_TYPES; type++) {
        for (size_t i = 0; i < 3 && keys[type][i]; i++) {
            config_expect(r, keys[type][i], plan->of_type[type].head_dim);
            config_put_count(r, keys[type][i], plan->of_type[type].head_dim);
        }
    }
}

attention_plan gemma4_read_attention(config_reader *r) {
    attention_layer common = {.base = {.kind = &attention_kind, .branch.norms_output = true},
                              .heads =
                                  config_size(r, SETTING("num_attention_heads", "attention.head_count"), MAX_HEADS, 8),
                              .scale = 1,
                              .norms_heads = true,
                              .norms_values = true};
    common.qkv_bias = common.output_bias = read_bias(r, "attention_bias");
    if (common.qkv_bias == BIAS_REQUIRED) r->model->gguf_lacks = "attention_bias";
    attention_plan plan = {read_block_types(r), .of_type = {common, common}};
    attention_layer *full = &plan.of_type[FULL], *sliding = &plan.of_type[SLIDING];
    (r->json ? read_json_sizes : read_gguf_sizes)(r, &plan);
    settle_head_dims(r, &plan);
    sliding->window =
        config_size(r, SETTING("sliding_window", "attention.sliding_window"), INT32_MAX, is_unified(r) ? 1024 : 512);
    full->rope =
        read_rope(r, full->head_dim, (rope_defaults){.base = 1e6f, .by_layer_type = true, .proportional_share = 0.25f});
    sliding->rope = read_window_rope(r, sliding->head_dim, (rope_defaults){0});

    const setting shared = SETTING("num_kv_shared_layers", "attention.shared_kv_layers");
    uint32_t borrowers = config_count_or_zero(r, shared, r->model->config.blocks, 0);
    config_put_count(r, shared.gguf, borrowers);
    plan.first_borrower = r->model->config.blocks - borrowers;

    /* "vision" lets the tokens of one picture see each other, and leaves text causal. */
    if (json_read_equals(json_object_get(r->json, "use_bidirectional_attention"), "vision"))
        config_accept(r, "use_bidirectional_attention");
    else if (json_is_string(json_object_get(r->json, "use_bidirectional_attention")))
        config_fail(r, PL_ERR_UNSUPPORTED, "use_bidirectional_attention other than vision is not supported");
    return plan;
}

/* A block without a cache attends to that of the last block of its type that has one. */
static void add_attention(config_reader *r, attention_plan *plan, uint32_t block, uint32_t lenders[BLOCK_TYPES]) {
    size_t type = plan->slides.has[block];
    attention_layer attention = plan->of_type[type];
    if (block < plan->first_borrower) {
        lenders[type] = block;
    } else {
        attention.source = STORES_NOTHING;
        attention.lender_block = lenders[type];
    }
    if (lenders[type] == NO_BLOCK)
        config_fail(r, PL_ERR_FORMAT,
                    "layer %" PRIu32 " shares its keys and values, but no earlier layer of its type has any", block);
    add_layer(r, block, &attention.base);
}

/* ---- Feed-forward networks ---- */

static block_counts read_mlp_widths(config_reader *r, uint32_t first_borrower) {
    const char *const key = "feed_forward_length";
    check_activation(r, "hidden_activation", FFN_GELU_GATED);
    if (r->gguf) return config_gguf_block_sizes(r, key, MAX_WIDTH);
    block_counts widths = counts_for_every_block(config_count(r, SETTING("intermediate_size", NULL), MAX_WIDTH, 9216));
    if (config_bool(r, SETTING("use_double_wide_mlp", NULL), false))
        for (uint32_t block = first_borrower; block < MAX_BLOCKS; block++) widths.of[block] *= 2;
    config_put_block_counts(r, key, &widths);
    return widths;
}

/* The MLP is the layer's shared expert. Without experts, the result's count of them is 0. */
static experts_layer read_mixture(config_reader *r) {
    bool has_experts = r->json ? config_bool(r, SETTING("enable_moe_block", NULL), false)
                               : config_count(r, SETTING(NULL, "expert_count"), MAX_EXPERTS, 0) != 0;
    if (!has_experts) return (experts_layer){0};
    experts_layer experts = read_experts(
        r, (expert_defaults){.width = config_count(r, SETTING("expert_intermediate_size", NULL), MAX_WIDTH, 0),
                             .activation = FFN_GELU_GATED,
                             .always_normalises = true,
                             .names = {.used = "top_k_experts",
                                       .activation = "hidden_activation",
                                       .width_in_gguf = "expert_feed_forward_length"}});
    experts.routed.logit_scale = 1 / sqrtf((float)r->model->config.width);
    experts.base.branch.norms_output = true;
    experts.router_has_norm = experts.has_expert_scales = experts.norms_each_part = true;
    return experts;
}

static void add_feed_forward(config_reader *r, uint32_t block, experts_layer experts, uint32_t width) {
    const mlp_layer mlp = {{.kind = &mlp_kind, .branch.norms_output = true}, width, .activation = FFN_GELU_GATED};
    experts.shared_width = width;
    add_layer(r, block, experts.routed.count ? &experts.base : &mlp.base);
}

/* ---- The model ---- */

static uint32_t read_per_layer_size(config_reader *r) {
    const setting name = SETTING("hidden_size_per_layer_input", "embedding_length_per_layer_input");
    uint32_t size = config_count_or_zero(r, name, MAX_WIDTH, is_unified(r) ? 0 : 256);
    config_put_count(r, name.gguf, size);
    if (size && r->json &&
        config_count(r, SETTING("vocab_size_per_layer_input", NULL), MAX_VOCAB, 262144) != r->model->config.vocab_size)
        config_fail(r, PL_ERR_UNSUPPORTED, "vocab_size_per_layer_input other than vocab_size is not supported");
    return size;
}

static void describe(config_reader *r) {
    uint32_t context = is_unified(r) ? 262144 : 131072;
    read_model(r, (model_defaults){.context = context, .vocab_size = 262144, .norm.epsilon = 1e-6f, .tied = true});
    attention_plan attention = gemma4_read_attention(r);
    block_counts mlp_widths = read_mlp_widths(r, attention.first_borrower);
    experts_layer experts = read_mixture(r);
    per_layer_embedding_layer per_layer = {.base.kind = &per_layer_tables_kind, .size = read_per_layer_size(r)};
    output_layer output = OUTPUT_LAYER;
    output.cap = read_gemma_cap(r, "final_logit_softcapping", 0);
    r->model->fallback_template = per_layer.size ? gemma4_template : gemma4_template_with_empty_thought;
    r->model->fallback_sampling = (suggested_sampling){.temperature = 1, .top_p = 0.95f, .top_k = 64};

    per_layer.embedding_gain = add_gemma_embedding(r);
    if (per_layer.size) add_layer(r, NO_BLOCK, &per_layer.base);
    per_layer.base.kind = &per_layer_embedding_kind;
    uint32_t lenders[BLOCK_TYPES] = {NO_BLOCK, NO_BLOCK};
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        add_attention(r, &attention, block, lenders);
        add_feed_forward(r, block, experts, mlp_widths.of[block]);
        if (per_layer.size) add_layer(r, block, &per_layer.base);
        add_layer(r, block, &(layer){.kind = &layer_scale_kind});
    }
    add_layer(r, NO_BLOCK, &output.base);
}

static const tensor_rename renames[] = {
    GEMMA_FFN_NORM_RENAME,
    {"ffn_gate_inp.weight", .in_folder = "router.proj.weight"},
    {"ffn_gate_up_exps.weight", .in_folder = "experts.gate_up_proj"},
    {"ffn_gate_exps.weight", .in_folder = "experts.gate_proj"},
    {"ffn_up_exps.weight", .in_folder = "experts.up_proj"},
    {"ffn_down_exps.weight", .in_folder = "experts.down_proj"},
    {"ffn_gate_shexp.weight", "ffn_gate.weight", "mlp.gate_proj.weight"},
    {"ffn_up_shexp.weight", "ffn_up.weight", "mlp.up_proj.weight"},
    {"ffn_down_shexp.weight", "ffn_down.weight", "mlp.down_proj.weight"},
    {"ffn_down_exps.scale", .in_gguf = "ffn_down_exps.scale"},
    {"ffn_down_exps.scale", .in_gguf = "ffn_gate_inp.per_expert_scale"}, /* Ollama's */
    {0},
};

const model_family gemma4_family = {
    .model_type = "gemma4_text",
    .multimodal_type = "gemma4",
    .gguf_name = "gemma4",
    .describe = describe,
    .renames = renames,
    .gguf_has_divisors = true,
};

const model_family gemma4_unified_family = {
    .model_type = "gemma4_unified_text",
    .multimodal_type = "gemma4_unified",
    .gguf_name = "gemma4",
    .describe = describe,
    .renames = renames,
    .gguf_has_divisors = true,
};
