/* A DFlash head is a few of Qwen3's blocks, which draft several tokens in one pass. Their keys and values for the text
 * so far come from the target's hidden states. DFlash2 adds a convolution around each layer, and a selector. */
#include "models/dflash.h"

#include <inttypes.h>
#include <math.h>

#include "base/mem.h"
#include "base/text.h"
#include "config/describe.h"
#include "config/members.h"
#include "layers/head_input.h"
#include "layers/selector.h"
#include "models/qwen3.h"

enum { USUAL_BLOCK = 16, UNSTATED = -1 };

#define IN_BOTH(name) SETTING(name, name)

static const model_family family = {.model_type = "dflash", .gguf_name = "dflash"};

/* ---- How it fits its target ---- */

static void expect_same(config_reader *r, const char *what, uint32_t own, uint32_t targets) {
    if (own && own != targets)
        config_fail(r, PL_ERR_INVALID, "it was made for a model whose %s is %" PRIu32 ", but this one's is %" PRIu32,
                    what, own, targets);
}

static void add_tap(config_reader *r, int64_t block, const model_config *target, head_config *head) {
    if (block < 0 || block >= target->blocks)
        config_fail(r, PL_ERR_INVALID, "it reads layer %" PRId64 ", but the model's are 0 to %" PRIu32, block,
                    target->blocks - 1);
    head->taps[head->tap_count++] = (uint32_t)block;
}

static size_t checked_tap_count(config_reader *r, size_t count, const char *name) {
    if (count && count <= HEAD_MAX_TAPS) return count;
    config_fail(r, PL_ERR_FORMAT, "%s must list from 1 to %d layers", name, HEAD_MAX_TAPS);
    return 0;
}

static int64_t index_in(const json_t *value) {
    return json_is_integer(value) ? json_integer_value(value) : UNSTATED;
}

/* The published rule for a config that lists none: one for each of the head's blocks, spread evenly from the target's
 * block 1 to its third from the end. */
static int64_t spread_tap(size_t index, size_t count, uint32_t target_blocks) {
    return count == 1 ? target_blocks / 2
                      : llrint(1 + (double)index * ((double)target_blocks - 4) / (double)(count - 1));
}

static void read_json_taps(config_reader *r, const model_config *target, head_config *head) {
    const json_t *list = json_read_member(r->json, "target_layer_ids");
    uint32_t target_blocks = config_count(r, SETTING("num_target_layers", NULL), MAX_BLOCKS, 0);
    expect_same(r, "number of layers", target_blocks, target->blocks);
    bool spreads = !list && target_blocks;
    size_t count = checked_tap_count(r, spreads ? r->model->config.blocks : json_array_size(list), "target_layer_ids");
    for (size_t i = 0; i < count; i++)
        add_tap(r, spreads ? spread_tap(i, count, target_blocks) : index_in(json_array_get(list, i)), target, head);
}

/* The file counts the embedding's output as layer 0. */
static void read_gguf_taps(config_reader *r, const model_config *target, head_config *head) {
    const gguf_key key = config_gguf_key(r, "target_layers");
    const gguf_value *list = gguf_find(r->gguf, key.text);
    bool is_list = list && list->is_array && (list->type == GGUF_I32 || list->type == GGUF_U32);
    size_t count = checked_tap_count(r, is_list ? list->count : 0, key.text);
    for (size_t i = 0; i < count; i++) add_tap(r, gguf_int_at(list, i) - 1, target, head);
}

static void fit_to_target(config_reader *r, const model_config *target, head_config *head) {
    model_config *body = &r->model->config;
    int64_t mask = index_in(json_object_get(r->json, "mask_token_id"));
    if (r->gguf) {
        const gguf_value *tokens = gguf_find(r->gguf, "tokenizer.ggml.tokens");
        body->vocab_size = tokens ? (uint32_t)MIN(tokens->count, UINT32_MAX) : 0;
        CONFIG_TRY(r, gguf_get_int(r->gguf, "tokenizer.ggml.mask_token_id", &mask, r->error));
        config_accept(r, "target_hidden_size");
    }
    expect_same(r, "hidden size", body->width, target->width);
    expect_same(r, "vocabulary size", body->vocab_size, target->vocab_size);
    (r->json ? read_json_taps : read_gguf_taps)(r, target, head);
    if (mask < 0) config_fail(r, PL_ERR_FORMAT, "mask_token_id is missing");
    if (mask >= target->vocab_size)
        config_fail(r, PL_ERR_INVALID, "its mask token is %" PRId64 ", but the model has %" PRIu32 " tokens", mask,
                    target->vocab_size);
    head->mask_token = (pl_token)mask;
    head->width = target->width;
    head->vocab_size = target->vocab_size;
    body->vocab_size = target->vocab_size;
}

/* ---- The head ---- */

static void read_drafting(config_reader *r, head_config *head) {
    head->block = config_count(r, IN_BOTH("block_size"), HEAD_MAX_BLOCK, USUAL_BLOCK);
    if (head->block < 2) config_fail(r, PL_ERR_FORMAT, "block_size must be at least 2");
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

static void add_blocks(config_reader *r, const head_config *head) {
    attention_layer attention = qwen3_read_attention(r, (attention_defaults){.head_dim = 128});
    block_windows windows = read_qwen_windows(r);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    attention.base.branch = mlp.base.branch = read_convolution(r);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.window = windows.of[block];
        if (attention.window && attention.window < head->block)
            config_fail(r, PL_ERR_UNSUPPORTED, "a sliding window shorter than block_size is not supported");
        attention.sees_ahead = !config_bool(r, SETTING("is_causal", "attention.causal"), attention.window != 0);
        add_layer(r, block, &attention.base);
        add_layer(r, block, &mlp.base);
    }
}

static void describe(config_reader *r, const model_config *target, head_config *head) {
    read_model(r, (model_defaults){.context = 32768, .norm.epsilon = 1e-6f, .borrows_vocabulary = true});
    fit_to_target(r, target, head);
    read_drafting(r, head);
    float gain = config_positive(r, SETTING("input_embedding_scale", "embedding_scale"), 1);

    add_layer(r, NO_BLOCK,
              &(embedding_layer){{.kind = &embedding_kind}, .gain = gain == 1 ? 0 : gain, .borrowed = true}.base);
    add_layer(r, NO_BLOCK, &(dflash_input_layer){{.kind = &dflash_input_kind}, head->tap_count}.base);
    add_blocks(r, head);
    add_layer(r, NO_BLOCK, &(output_layer){{.kind = &output_kind}, .borrowed = true}.base);
    if (head->selector_rank)
        add_layer(r, NO_BLOCK, &(selector_layer){{.kind = &selector_kind}, head->selector_rank}.base);
}

static pl_status describe_flat_json(const json_t *flat, const model_config *target, head_description *out,
                                    pl_error *error) {
    const char *model_type = NULL;
    TRY(member_text(flat, "model_type", &model_type, error));
    if (!model_type) return error_set(error, PL_ERR_FORMAT, "model_type is missing");
    if (strcmp(model_type, "qwen3") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "a head's model_type must be qwen3, not %.64s", model_type);
    config_reader r = describe_begin_json(&family, flat, NULL, &out->body, error);
    describe(&r, target, &out->config);
    return describe_end(&r, flat);
}

pl_status dflash_describe_json(const json_t *config, const model_config *target, head_description *out,
                               pl_error *error) {
    *out = (head_description){.config.kind = HEAD_DFLASH};
    json_t *own = json_object_get(config, "dflash_config");
    if (!json_is_object(own)) return error_set(error, PL_ERR_INVALID, "it has no dflash_config, so is no DFlash head");
    json_t *flat = json_deep_copy(config); /* a setting may stand at either level, and the inner one wins */
    bool is_flat = flat && json_object_update(flat, own) == 0;
    pl_status status = is_flat ? describe_flat_json(flat, target, out, error) : error_no_memory(error);
    json_decref(flat);
    return status;
}

pl_status dflash_describe_gguf(const gguf_file *gguf, const model_config *target, head_description *out,
                               pl_error *error) {
    *out = (head_description){.config.kind = HEAD_DFLASH};
    pl_string name = {"", 0};
    TRY(gguf_get_string(gguf, "general.architecture", &name, error));
    if (!text_is(name, family.gguf_name))
        return error_set(error, PL_ERR_INVALID, "the architecture of %s is %.*s, not dflash", gguf_path(gguf),
                         (int)MIN(name.length, 64), name.data);
    config_reader r = describe_begin_gguf(&family, gguf, NULL, &out->body, error);
    describe(&r, target, &out->config);
    return describe_end(&r, NULL);
}
