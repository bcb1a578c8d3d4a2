#include "config/parts.h"

#include "base/mem.h"
#include "config/activation.h"

static const char *name_or(const char *own, const char *usual) {
    return own ? own : usual;
}

/* ---- The whole model ---- */

/* A GGUF file counts the blocks of a multi-token prediction head among the model's own. */
static void read_blocks(config_reader *r, const model_defaults *defaults) {
    model_description *model = r->model;
    const setting count = SETTING(name_or(defaults->names.blocks, "num_hidden_layers"), "block_count");
    const setting ahead = SETTING(NULL, "nextn_predict_layers");
    uint32_t blocks = config_size(r, count, MAX_BLOCKS, defaults->blocks);
    if (defaults->borrows_vocabulary)
        config_expect(r, ahead.gguf, blocks);
    else
        model->draft_blocks = config_count(r, ahead, blocks - 1, 0);
    model->config.blocks = blocks - model->draft_blocks;
    if (!r->writer || (!model->draft_blocks && !r->keeps_head)) return;
    gguf_put_u32(r->writer, config_gguf_key(r, count.gguf).text, model->config.blocks + r->keeps_head);
    gguf_put_u32(r->writer, config_gguf_key(r, ahead.gguf).text, r->keeps_head);
}

static uint32_t rows_of_embedding(config_reader *r) {
    const stored_tensor *embedding = tensor_table_find(gguf_tensors(r->gguf), "token_embd.weight");
    if (embedding && embedding->shape[0] && embedding->shape[0] <= MAX_VOCAB) return (uint32_t)embedding->shape[0];
    if (r->borrowed_vocab_size) return r->borrowed_vocab_size;
    config_fail(r, PL_ERR_FORMAT, "tensor token_embd.weight is missing or misshapen");
    return 1;
}

static void read_norm(config_reader *r, const model_defaults *defaults) {
    const char *key =
        defaults->norm.kind == NORM_RMS ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
    float usual = r->json || defaults->gguf_may_omit_epsilon ? defaults->norm.epsilon : 0;
    r->epsilon_name = name_or(defaults->names.epsilon, "rms_norm_eps");
    r->norm = defaults->norm;
    r->norm.epsilon = config_positive(r, SETTING(r->epsilon_name, key), usual);
    if (!(r->norm.epsilon > 0 && r->norm.epsilon < 1))
        config_fail(r, PL_ERR_FORMAT, "the norm's epsilon is missing or out of range");
    config_put_float(r, key, r->norm.epsilon);
}

void read_model(config_reader *r, model_defaults defaults) {
    model_config *config = &r->model->config;
    const char *width = name_or(defaults.names.width, "hidden_size");
    const char *context = name_or(defaults.names.context, "max_position_embeddings");
    read_blocks(r, &defaults);
    config->width = config_size(r, SETTING(width, "embedding_length"), MAX_WIDTH, 0);
    config->trained_context = config_size(r, SETTING(context, "context_length"), MAX_CONTEXT, defaults.context);
    if (r->json) {
        config->vocab_size = config_size(r, SETTING("vocab_size", "vocab_size"), MAX_VOCAB, defaults.vocab_size);
        r->model->tied = config_bool(r, SETTING("tie_word_embeddings", NULL), defaults.tied);
    } else if (!defaults.borrows_vocabulary) {
        config->vocab_size = rows_of_embedding(r);
        r->model->tied = !tensor_table_find(gguf_tensors(r->gguf), "output.weight");
    }
    read_norm(r, &defaults);
}

static void check_layer(config_reader *r, const layer *description) {
    if (r->status != PL_OK || !description->kind->check) return;
    pl_error error;
    pl_status status = description->kind->check(description, &r->model->config, &error);
    if (status != PL_OK) config_fail(r, status, "%s", error.message);
}

void add_layer(config_reader *r, uint32_t block, const layer *description) {
    check_layer(r, description);
    if (r->status != PL_OK) return;
    layer *added = model_config_add(&r->model->config, description);
    if (!added) {
        r->status = error_no_memory(r->error);
        return;
    }
    added->block = block;
    added->norm = r->norm;
    added->renames = r->model->family->renames;
}

bias_rule read_bias(config_reader *r, const char *json_name) {
    if (r->gguf) return BIAS_OPTIONAL;
    return config_bool(r, SETTING(json_name, NULL), false) ? BIAS_REQUIRED : BIAS_NONE;
}

/* ---- Attention ---- */

attention_layer read_attention(config_reader *r, attention_defaults defaults) {
    const setting heads = SETTING(name_or(defaults.heads_name, "num_attention_heads"), "attention.head_count");
    const setting kv_heads = {"num_key_value_heads", "attention.head_count_kv", defaults.skips_blocks};
    attention_layer a = {.base.kind = &attention_kind, .heads = defaults.heads};
    if (!defaults.heads_are_read) a.heads = config_size(r, heads, MAX_HEADS, defaults.heads);

    /* To transformers, a null means as many as there are heads, and only a missing member means the default. */
    bool has_usual_kv_heads = r->json && defaults.kv_heads && !json_object_get(r->json, kv_heads.json);
    uint32_t usual_dim = r->json && defaults.head_dim ? defaults.head_dim : r->model->config.width / a.heads;
    a.kv_heads = config_count(r, kv_heads, MAX_HEADS, has_usual_kv_heads ? defaults.kv_heads : a.heads);
    a.head_dim = config_count(r, SETTING("head_dim", "attention.key_length"), MAX_WIDTH, usual_dim);
    check_layer(r, &a.base);
    config_expect(r, "attention.value_length", a.head_dim);
    config_put_count(r, "attention.value_length", a.head_dim);
    a.scale = attention_default_scale(a.head_dim);
    return a;
}

#define PATTERN_KEY "attention.sliding_window_pattern"

static uint32_t read_window_size(config_reader *r, const window_rule *rule) {
    if (r->json && rule->switched && !config_bool(r, SETTING("use_sliding_window", NULL), false)) return 0;
    bool is_usual = r->json ? !json_object_get(r->json, "sliding_window") : rule->gguf_may_omit_size;
    setting name = SETTING("sliding_window", r->gguf ? "attention.sliding_window" : NULL);
    return config_count(r, name, INT32_MAX, is_usual ? rule->size : 0);
}

/* GGUF's pattern is a list of blocks or, in a family that has a period, may be that period. */
static block_set read_sliding_blocks(config_reader *r, const window_rule *rule) {
    block_set blocks = blocks_but_every(0);
    if (config_blocks(r, SETTING(NULL, PATTERN_KEY), &blocks)) return blocks;
    if (rule->period && !(r->json && rule->blocks)) {
        setting name = SETTING("sliding_window_pattern", r->gguf ? PATTERN_KEY : NULL);
        blocks = blocks_but_every(config_count(r, name, INT32_MAX, rule->period));
    } else if (config_has(r, SETTING(NULL, PATTERN_KEY))) {
        config_fail(r, PL_ERR_FORMAT, "%s must have an entry for each layer", config_gguf_key(r, PATTERN_KEY).text);
    } else if (rule->blocks && (r->json || rule->gguf_lists_blocks)) {
        blocks = *rule->blocks;
    }
    config_layer_types(r, "sliding_attention", &blocks);
    return blocks;
}

/* llama.cpp applies windows only in the families that have a period or a list. */
static void write_windows(config_reader *r, const window_rule *rule, uint32_t size, const block_set *sliding) {
    model_description *model = r->model;
    uint32_t count = 0, period = rule->period ? period_of_blocks(r, sliding) : 0;
    for (uint32_t block = 0; block < model->config.blocks; block++) count += sliding->has[block];
    if (count) config_put_count(r, "attention.sliding_window", size);
    if (rule->gguf_lists_blocks) {
        config_put_array(r, PATTERN_KEY, GGUF_BOOL, sliding->has, model->config.blocks);
        return;
    }
    if (period) {
        config_put_count(r, PATTERN_KEY, period);
        return;
    }
    if (count && count < model->config.blocks)
        config_put_array(r, PATTERN_KEY, GGUF_BOOL, sliding->has, model->config.blocks);
    if (rule->period)
        model->llama_cpp_ignores = "order of layer types";
    else if (count && size < model->config.trained_context)
        model->llama_cpp_ignores = "sliding window";
}

block_windows read_windows(config_reader *r, window_rule rule) {
    uint32_t size = read_window_size(r, &rule);
    block_set sliding = read_sliding_blocks(r, &rule);
    block_windows windows;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) {
        sliding.has[block] &= size != 0;
        windows.of[block] = sliding.has[block] ? size : 0;
    }
    write_windows(r, &rule, size, &sliding);
    return windows;
}

block_windows read_qwen_windows(config_reader *r) {
    float first = config_float(r, SETTING("max_window_layers", NULL), 28);
    block_set later;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) later.has[block] = (float)block >= first;
    return read_windows(r, (window_rule){.size = 4096, .switched = true, .blocks = &later});
}

void add_attention_blocks(config_reader *r, attention_layer attention, const block_windows *windows,
                          const layer *feed_forward) {
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.window = windows->of[block];
        add_layer(r, block, &attention.base);
        add_layer(r, block, feed_forward);
    }
}

/* ---- Feed-forward networks ---- */

mlp_layer read_mlp(config_reader *r, mlp_defaults defaults) {
    const setting width = SETTING(name_or(defaults.width_name, "intermediate_size"), "feed_forward_length");
    check_activation(r, defaults.activation_name, defaults.activation);
    return (mlp_layer){.base.kind = &mlp_kind,
                       .width = config_size(r, width, MAX_WIDTH, defaults.width),
                       .activation = defaults.activation};
}
