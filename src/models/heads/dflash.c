/* A DFlash head is a few of Qwen3's blocks, which draft several tokens in one pass. Their keys and values for the text
 * so far come from the target's hidden states. DFlash2 adds a convolution around each layer, and a selector. DSpark
 * adds a Markov head. Muse Glimmer's assistant is a DFlash head under other names. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "layers/head_input.h"
#include "layers/markov.h"
#include "layers/selector.h"
#include "models/heads/parts.h"
#include "models/qwen3.h"

enum { USUAL_BLOCK = 16, UNSTATED = -1 };

#define IN_BOTH(name) SETTING(name, name)
#define TAPPED_INPUTS "aux_hidden_state_layer_ids" /* as vLLM's speculators library lists the taps */

/* Its GGUF file cannot be told from another DFlash head's, but its target can. */
static bool is_muse_glimmers(const head_reader *h) {
    return h->r->gguf ? strcmp(h->target->architecture, "muse-glimmer") == 0
                      : json_read_equals(json_object_get(h->r->json, "model_type"), "muse_glimmer_assistant");
}

/* ---- How it fits its target ---- */

/* The published rule for a config that lists none: one for each of the head's blocks, spread evenly from the target's
 * block 1 to its third from the end. */
static int64_t spread_tap(size_t index, size_t count, uint32_t target_blocks) {
    return count == 1 ? target_blocks / 2
                      : llrint(1 + (double)index * ((double)target_blocks - 4) / (double)(count - 1));
}

static void read_taps(const head_reader *h) {
    config_reader *r = h->r;
    uint32_t target_blocks = config_count(r, SETTING("num_target_layers", NULL), MAX_BLOCKS, 0);
    expect_same(r, "number of layers", target_blocks, h->target->blocks);
    if (r->gguf)
        read_gguf_taps(h);
    else if (json_read_member(r->json, TAPPED_INPUTS))
        read_json_taps(h, r->json, TAPPED_INPUTS, 1);
    else if (json_read_member(r->json, "target_layer_ids") || !target_blocks)
        read_json_taps(h, r->json, "target_layer_ids", 0);
    else
        for (size_t i = 0, count = r->model->config.blocks; i < count; i++)
            add_tap(h, spread_tap(i, count, target_blocks));
}

static void read_mask_token(const head_reader *h) {
    config_reader *r = h->r;
    const json_t *stated = json_object_get(r->json, "mask_token_id");
    int64_t mask = json_is_integer(stated) ? json_integer_value(stated) : UNSTATED;
    if (r->gguf) CONFIG_TRY(r, gguf_get_int(r->gguf, "tokenizer.ggml.mask_token_id", &mask, r->error));
    if (mask < 0) config_fail(r, PL_ERR_FORMAT, "mask_token_id is missing");
    if (mask >= h->target->vocab_size)
        config_fail(r, PL_ERR_INVALID, "its mask token is %" PRId64 ", but the model has %" PRIu32 " tokens", mask,
                    h->target->vocab_size);
    h->head->mask_token = (pl_token)mask;
}

/* A head for Gemma was trained on that model's embeddings as they are once they have been scaled. */
static embedding_layer read_embedding(const head_reader *h) {
    embedding_layer embedding = read_head_embedding(h);
    bool is_gemmas = h->r->json && strncmp(h->target->architecture, "gemma", strlen("gemma")) == 0;
    float gain = config_positive(h->r, SETTING("input_embedding_scale", "embedding_scale"),
                                 is_gemmas ? sqrtf((float)h->target->width) : 1);
    embedding.gain = gain == 1 ? 0 : gain;
    return embedding;
}

/* ---- The head ---- */

static void read_drafting(config_reader *r, head_config *head) {
    head->block = config_count(r, IN_BOTH("block_size"), HEAD_MAX_BLOCK, USUAL_BLOCK);
    if (head->block < 2) config_fail(r, PL_ERR_FORMAT, "block_size must be at least 2");
    bool is_usual = head->kind == HEAD_DSPARK && !json_read_member(r->json, TAPPED_INPUTS);
    head->first_row_guesses = config_bool(r, IN_BOTH("sample_from_anchor"), is_usual);
    head->logit_scale = config_positive(r, SETTING("output_multiplier", "logit_scale"), 1);
    head->logit_cap = fmaxf(config_float(r, IN_BOTH("final_logit_softcapping"), 0), 0);
    head->selector_rank = config_count(r, IN_BOTH("selector_rank"), MAX_WIDTH, 0);
    head->selector_candidates = config_count(r, IN_BOTH("selector_top_k"), HEAD_MAX_CANDIDATES, 0);
    if (!head->selector_rank != !head->selector_candidates)
        config_fail(r, PL_ERR_FORMAT, "selector_rank and selector_top_k need each other");
}

static branch_settings read_convolution(config_reader *r) {
    branch_settings branch = {0};
    branch.conv_taps = config_count(r, IN_BOTH("conv_kernel_size"), OP_MAX_TAPS, 0);
    branch.conv_group = config_count(r, IN_BOTH("conv_group_size"), MAX_WIDTH, 0);
    if (!branch.conv_taps != !branch.conv_group || (branch.conv_group && r->model->config.width % branch.conv_group))
        config_fail(r, PL_ERR_FORMAT, "conv_kernel_size needs a conv_group_size that divides the hidden size");
    return branch;
}

static void add_blocks(const head_reader *h) {
    config_reader *r = h->r;
    attention_layer attention = qwen3_read_attention(r, (attention_defaults){.head_dim = 128});
    r->model->folder_interleaves = !config_bool(r, SETTING("rope_is_neox_style", NULL), true);
    expect_switch(r, "use_swa", false);
    bool has_no_switch = r->json && (is_muse_glimmers(h) || json_read_member(r->json, "transformer_layer_config"));
    block_windows windows = has_no_switch ? read_windows(r, (window_rule){0}) : read_qwen_windows(r);
    bool windows_are_causal = !config_bool(r, SETTING("sliding_window_non_causal", NULL), is_muse_glimmers(h));
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    attention.base.branch = mlp.base.branch = read_convolution(r);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.window = windows.of[block];
        if (attention.window && attention.window < h->head->block)
            config_fail(r, PL_ERR_UNSUPPORTED, "a sliding window shorter than block_size is not supported");
        bool is_causal = config_bool(r, SETTING("causal", NULL), attention.window && windows_are_causal);
        attention.sees_ahead = !config_bool(r, SETTING("is_causal", "attention.causal"), is_causal);
        add_layer(r, block, &attention.base);
        add_layer(r, block, &mlp.base);
    }
}

/* GGUF shows the rank only in the tensors. */
static void add_markov_head(const head_reader *h) {
    config_reader *r = h->r;
    const head_config *head = h->head;
    expect_one_of(r, "markov_head_type", (const char *[]){"vanilla", NULL});
    config_accept(r, "has_confidence_head");
    if (head->selector_rank || head->logit_scale != 1 || head->logit_cap != 0)
        config_fail(r, PL_ERR_UNSUPPORTED,
                    "a Markov head with a selector, or with scaled or capped logits, is not supported");
    const stored_tensor *table = tensor_table_find(h->tensors, "markov_w1.weight");
    uint32_t stored = table && table->dims == 2 && table->shape[1] <= MAX_WIDTH ? (uint32_t)table->shape[1] : 0;
    uint32_t rank = config_count(r, SETTING("markov_rank", NULL), MAX_WIDTH, MAX(stored, 1));
    add_layer(r, NO_BLOCK, &(markov_layer){{.kind = &markov_kind}, rank, head_logit_count(head)}.base);
}

static void describe(const head_reader *h) {
    config_reader *r = h->r;
    expect_one_of(r, "model_type", (const char *[]){"qwen3", "llama", "dspark", "muse_glimmer_assistant", NULL});
    read_head(h, 32768);
    expect_same(r, "hidden size", r->model->config.width, h->target->width);
    config_accept(r, "target_hidden_size");
    read_taps(h);
    read_mask_token(h);
    read_drafting(r, h->head);
    embedding_layer embedding = read_embedding(h);
    output_layer output = read_head_output(h);

    add_layer(r, NO_BLOCK, &embedding.base);
    add_layer(r, NO_BLOCK, &(dflash_input_layer){{.kind = &dflash_input_kind}, h->head->tap_count}.base);
    add_blocks(h);
    add_layer(r, NO_BLOCK, &output.base);
    if (h->head->kind == HEAD_DSPARK) add_markov_head(h);
    if (h->head->selector_rank)
        add_layer(r, NO_BLOCK, &(selector_layer){{.kind = &selector_kind}, h->head->selector_rank}.base);
}

/* The second name for each is Muse Glimmer's. */
static const tensor_rename renames[] = {
    {"fc.weight", .in_folder = "fc.weight"},
    {"fc.weight", .in_folder = "encoder.fc.weight"},
    {"enc.output_norm.weight", .in_folder = "hidden_norm.weight"},
    {"enc.output_norm.weight", .in_folder = "encoder.output_norm_enc.weight"},
    {0},
};

const head_family dflash_head = {
    {.model_type = "dflash", .gguf_name = "dflash", .folder = &head_folder, .renames = renames},
    describe,
};
