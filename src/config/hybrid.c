#include "config/hybrid.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "config/parts.h"

#define KV_HEADS_KEY "attention.head_count_kv"

/* ---- The order of blocks ---- */

char block_type_named(const json_t *entry) {
    static const struct {
        const char *name;
        char type;
    } types[] = {{"full_attention", BLOCK_ATTENTION},
                 {"attention", BLOCK_ATTENTION},
                 {"linear_attention", BLOCK_MAMBA},
                 {"mamba", BLOCK_MAMBA},
                 {"conv", BLOCK_CONV},
                 {"mlp", BLOCK_MLP},
                 {"moe", BLOCK_EXPERTS}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (json_read_equals(entry, types[i].name)) return types[i].type;
    return 0;
}

block_pattern blocks_of_type(const config_reader *r, block_type type) {
    block_pattern pattern = {0};
    memset(pattern.of, (int)type, r->model->config.blocks);
    return pattern;
}

static void read_listed_types(config_reader *r, const char *json_name, const char *allowed, block_pattern *pattern) {
    const json_t *list = json_read_member(r->json, json_name);
    for (uint32_t block = 0; list && block < r->model->config.blocks; block++) {
        const json_t *entry = json_array_get(list, block);
        char type = block_type_named(entry);
        if (!json_is_string(entry))
            config_fail(r, PL_ERR_FORMAT, "%s must name a type for every layer", json_name);
        else if (!type || !strchr(allowed, type))
            config_fail(r, PL_ERR_UNSUPPORTED, "the layer type %.64s is not supported", json_string_value(entry));
        pattern->of[block] = type;
    }
}

block_pattern read_block_pattern(config_reader *r, const char *json_name, const char *allowed,
                                 const block_pattern *usual) {
    block_pattern pattern = r->json ? *usual : blocks_of_type(r, BLOCK_ATTENTION);
    block_set attending;
    read_listed_types(r, json_name, allowed, &pattern);
    if (config_blocks(r, SETTING(NULL, KV_HEADS_KEY), &attending))
        for (uint32_t block = 0; block < r->model->config.blocks; block++)
            if (!attending.has[block]) pattern.of[block] = allowed[0];
    if (!strchr(pattern.of, BLOCK_ATTENTION))
        config_fail(r, PL_ERR_UNSUPPORTED, "a model that has no layer of full attention is not supported");
    return pattern;
}

void write_kv_heads_by_block(config_reader *r, const block_pattern *pattern, uint32_t kv_heads) {
    uint32_t blocks = r->model->config.blocks, counts[MAX_BLOCKS + 1];
    if (strspn(pattern->of, (char[]){BLOCK_ATTENTION, 0}) == blocks) return;
    for (uint32_t block = 0; block < blocks; block++)
        counts[block] = pattern->of[block] == BLOCK_ATTENTION ? kv_heads : 0;
    counts[blocks] = kv_heads;
    config_put_array(r, KV_HEADS_KEY, GGUF_U32, counts, blocks + r->keeps_head);
}

uint32_t stored_outputs(const config_reader *r, uint32_t block, const char *name) {
    char whole[64];
    snprintf(whole, sizeof whole, "blk.%" PRIu32 ".%s", block, name);
    const stored_tensor *matrix = r->gguf ? tensor_table_find(gguf_tensors(r->gguf), whole) : NULL;
    return matrix && matrix->shape[0] <= MAX_WIDTH ? (uint32_t)matrix->shape[0] : 0;
}

/* ---- Mamba-2 ---- */

/* JSON has no infinity. Python's word for it is read as null, transformers 5 writes it inside an object, and
 * Nemotron 3 Ultra states a number that no float reaches. */
void expect_unlimited_steps(config_reader *r, const char *json_name) {
    const json_t *limit = json_read_member(r->json, json_name);
    const json_t *low = json_array_get(limit, 0), *high = json_array_get(limit, 1);
    bool is_infinite = json_is_null(high) || json_read_equals(json_object_get(high, "__float__"), "Infinity") ||
                       json_number_value(high) >= FLT_MAX;
    if (limit && !(json_is_number(low) && json_number_value(low) == 0 && is_infinite))
        config_fail(r, PL_ERR_UNSUPPORTED, "%s other than from 0 to infinity is not supported", json_name);
}

/* GGUF states the width of all heads together. */
static uint32_t read_head_dim(config_reader *r, const mamba_defaults *defaults, uint32_t heads) {
    const char *const key = "ssm.inner_size";
    if (r->json) {
        uint32_t head_dim =
            config_size(r, SETTING(defaults->names.head_dim, NULL), OP_MAX_HEAD_DIM, defaults->usual.head_dim);
        config_put_count(r, key, heads * head_dim);
        return head_dim;
    }
    uint32_t width = config_size(r, SETTING(NULL, key), heads * OP_MAX_HEAD_DIM, 0);
    if (width % heads)
        config_fail(r, PL_ERR_FORMAT, "%s is not a multiple of the %" PRIu32 " heads", config_gguf_key(r, key).text,
                    heads);
    return width / heads;
}

mamba_layer read_mamba(config_reader *r, mamba_defaults defaults) {
    const mamba_config *usual = &defaults.usual;
    mamba_config sizes;
    sizes.heads = config_size(r, SETTING(defaults.names.heads, "ssm.time_step_rank"), MAX_HEADS, usual->heads);
    sizes.head_dim = read_head_dim(r, &defaults, sizes.heads);
    sizes.groups = config_size(r, SETTING(defaults.names.groups, "ssm.group_count"), MAX_HEADS, usual->groups);
    sizes.state_size =
        config_size(r, SETTING(defaults.names.state_size, "ssm.state_size"), OP_MAX_HEAD_DIM, usual->state_size);
    sizes.taps = config_size(r, SETTING(defaults.names.taps, "ssm.conv_kernel"), OP_MAX_TAPS, usual->taps);
    expect_unlimited_steps(r, "time_step_limit");

    mamba_layer mamba = {.base.kind = &mamba_kind, .sizes = sizes, .conv_bias = BIAS_OPTIONAL};
    if (r->json)
        mamba.conv_bias = config_bool(r, SETTING(defaults.names.conv_bias, NULL), true) ? BIAS_REQUIRED : BIAS_NONE;
    mamba.projection_bias = read_bias(r, defaults.names.projection_bias);
    if (mamba.conv_bias == BIAS_NONE) r->model->llama_cpp_ignores = defaults.names.conv_bias;
    if (mamba.projection_bias == BIAS_REQUIRED) r->model->llama_cpp_ignores = defaults.names.projection_bias;
    return mamba;
}
