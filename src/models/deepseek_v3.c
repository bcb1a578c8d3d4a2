/* DeepSeek-V3 and the models that are built like it: R1, V3.1, Kimi K2 and GLM-4.7-Flash. Every block has latent
 * attention. After a few blocks with an MLP the rest have experts, which a sigmoid scores, and a shared expert. */
#include "config/parts.h"
#include "layers/latent_attention.h"

/* What transformers assumes when config.json leaves a setting out. */
typedef struct {
    model_defaults model;
    uint32_t heads, query_rank, plain_dim, value_dim;
    uint32_t mlp_width, dense_blocks;
    expert_defaults experts;
} usual_settings;

/* ---- Attention ---- */

/* GGUF states two pairs of lengths, a head's and the cache's. llama.cpp gives the head's the keys that end in _mla, and
 * Ollama gives those keys to the cache's. Older files have only the head's, under the plain keys. */
static void read_gguf_lengths(config_reader *r, uint32_t rope_dim, latent_attention_layer *a) {
    uint32_t key = config_size(r, SETTING(NULL, "attention.key_length"), MAX_WIDTH, 0);
    uint32_t value = config_size(r, SETTING(NULL, "attention.value_length"), MAX_WIDTH, 0);
    if (key == a->latent_dim + rope_dim && value == a->latent_dim) {
        key = config_count(r, SETTING(NULL, "attention.key_length_mla"), MAX_WIDTH, key);
        value = config_count(r, SETTING(NULL, "attention.value_length_mla"), MAX_WIDTH, value);
    } else {
        config_expect(r, "attention.key_length_mla", a->latent_dim + rope_dim);
        config_expect(r, "attention.value_length_mla", a->latent_dim);
    }
    if (key <= rope_dim) config_fail(r, PL_ERR_FORMAT, "a head's key must be longer than rope.dimension_count");
    a->plain_dim = key - rope_dim;
    a->value_dim = value;
    config_accept(r, "attention.head_count_kv"); /* 1 or the number of heads, by the writer */
}

/* `convert` always parts the key and value matrices, and llama.cpp then needs these keys, so an older file gets them.
 */
static void write_lengths(config_reader *r, uint32_t rope_dim, const latent_attention_layer *a) {
    if (config_has(r, SETTING(NULL, "attention.key_length_mla"))) return;
    r->model->amends_gguf = true;
    if (!r->writer) return;
    gguf_put_u32(r->writer, config_gguf_key(r, "attention.key_length_mla").text, a->plain_dim + rope_dim);
    gguf_put_u32(r->writer, config_gguf_key(r, "attention.value_length_mla").text, a->value_dim);
    gguf_put_u32(r->writer, config_gguf_key(r, "attention.key_length").text, a->latent_dim + rope_dim);
    gguf_put_u32(r->writer, config_gguf_key(r, "attention.value_length").text, a->latent_dim);
    gguf_put_u32(r->writer, config_gguf_key(r, "attention.head_count_kv").text, 1);
}

/* To transformers, a null means that there is no rank, and only a missing member means the default. */
static uint32_t read_query_rank(config_reader *r, uint32_t usual) {
    const setting name = SETTING("q_lora_rank", "attention.q_lora_rank");
    uint32_t rank = config_count(r, name, MAX_WIDTH, r->json && !json_object_get(r->json, name.json) ? usual : 0);
    config_put_count(r, name.gguf, rank); /* llama.cpp needs the key even if it is 0 */
    return rank;
}

static bool read_interleaving(config_reader *r) {
    const setting name = SETTING("rope_interleave", "rope.interleaved");
    if (config_bool(r, name, true)) return true;
    config_put_bool(r, name.gguf, false);
    r->model->llama_cpp_ignores = name.json;
    return false;
}

static latent_attention_layer read_latent_attention(config_reader *r, const usual_settings *usual) {
    /* In transformers, as in DeepSeek's own code, rms_norm_eps does not reach the two norms inside attention. */
    latent_attention_layer a = {.base.kind = &latent_attention_kind, .inner_epsilon = 1e-6f};
    a.heads = config_size(r, SETTING("num_attention_heads", "attention.head_count"), MAX_HEADS, usual->heads);
    a.query_rank = read_query_rank(r, usual->query_rank);
    a.latent_dim = config_size(r, SETTING("kv_lora_rank", "attention.kv_lora_rank"), MAX_WIDTH, 512);
    uint32_t rope_dim = config_size(r, SETTING("qk_rope_head_dim", "rope.dimension_count"), OP_MAX_HEAD_DIM, 64);
    if (r->json) {
        a.plain_dim = config_size(r, SETTING("qk_nope_head_dim", NULL), MAX_WIDTH, usual->plain_dim);
        a.value_dim = config_size(r, SETTING("v_head_dim", NULL), MAX_WIDTH, usual->value_dim);
    } else {
        read_gguf_lengths(r, rope_dim, &a);
    }
    write_lengths(r, rope_dim, &a);
    a.bias = read_bias(r, "attention_bias");
    if (a.bias == BIAS_REQUIRED) r->model->llama_cpp_ignores = "attention_bias";

    a.interleaved = read_interleaving(r);
    a.rope = read_rope(r, rope_dim, (rope_defaults){.yarn_scales_scores = true});
    if (a.rope) a.scale = attention_default_scale(a.plain_dim + rope_dim) * a.rope->score_gain;
    return a;
}

/* ---- Experts ---- */

/* GGUF's architecture also covers DeepSeek-V2, which has a softmax. Where a file does not say which it has, as those of
 * GLM-4.7-Flash do not, the selection bias shows it. */
static expert_scoring usual_scoring(const config_reader *r) {
    bool is_v2 = r->gguf && !config_block_has_tensor(r, r->model->config.blocks - 1, "exp_probs_b.bias");
    return is_v2 ? SCORING_SOFTMAX : SCORING_SIGMOID;
}

static experts_layer read_routed_experts(config_reader *r, expert_defaults usual) {
    usual.scoring = usual_scoring(r);
    usual.normalises = usual.gguf_states_routing = true;
    usual.shared_experts = 1;
    return read_experts(r, usual);
}

/* ---- The model ---- */

static const tensor_rename mtp_renames[] = {
    {"nextn.eh_proj.weight", .in_folder = "eh_proj.weight"},
    {"nextn.hnorm.weight", .in_folder = "hnorm.weight"},
    {"nextn.enorm.weight", .in_folder = "enorm.weight"},
    {"output_norm.weight", "nextn.shared_head_norm.weight", "shared_head.norm.weight"},
    {0},
};
static const mtp_layout mtp = {.renames = mtp_renames};

static void describe(config_reader *r, const usual_settings *usual) {
    read_model(r, usual->model);
    if (r->json)
        r->model->draft_blocks = config_count_or_zero(r, SETTING("num_nextn_predict_layers", NULL), MAX_BLOCKS, 1);
    latent_attention_layer attention = read_latent_attention(r, usual);
    experts_layer experts = read_routed_experts(r, usual->experts);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){FFN_SILU_GATED, .width = usual->mlp_width});
    block_set dense;
    read_dense_blocks(r, (dense_rule){"first_k_dense_replace", usual->dense_blocks, .gguf_states_leading = true},
                      &dense);

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        if (!dense.has[block]) r->model->mtp_layers[0] = r->model->config.layer_count;
        add_layer(r, block, &attention.base);
        add_layer(r, block, dense.has[block] ? &mlp.base : &experts.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
    if (r->model->mtp_layers[0]) r->model->mtp = &mtp;
}

static void describe_deepseek(config_reader *r) {
    static const usual_settings usual = {
        .model = {.context = 4096, .vocab_size = 129280, .norm.epsilon = 1e-6f},
        .heads = 128,
        .query_rank = 1536,
        .plain_dim = 128,
        .value_dim = 128,
        .mlp_width = 18432,
        .dense_blocks = 3,
        .experts = {.count = 256, .used = 8, .width = 2048, .groups = 8, .groups_used = 4, .weight_scale = 2.5f},
    };
    describe(r, &usual);
}

static void describe_glm(config_reader *r) {
    static const usual_settings usual = {
        .model = {.context = 202752, .vocab_size = 154880, .norm.epsilon = 1e-5f},
        .heads = 20,
        .query_rank = 768,
        .plain_dim = 192,
        .value_dim = 256,
        .mlp_width = 10240,
        .dense_blocks = 1,
        .experts = {.count = 64, .used = 4, .width = 1536, .groups = 1, .groups_used = 1, .weight_scale = 1.8f},
    };
    describe(r, &usual);
}

/* Ollama formats GLM's chats in code, so its files have no template. This one gives the prompts that GLM's own does.
 * Reasoning is kept only after the user's last message, unless clear_thinking is false. */
static const char glm_template_for_ollama[] =
    "{{ '[gMASK]<sop>' }}"
    "{% if tools %}"
    "{{ '<|system|>\\n# Tools\\n\\nYou may call one or more functions to assist with the user query.\\n\\n' }}"
    "{{ 'You are provided with function signatures within <tools></tools> XML tags:\\n<tools>\\n' }}"
    "{% for tool in tools %}{{ tool | tojson(ensure_ascii=False) + '\\n' }}{% endfor %}"
    "{{ '</tools>\\n\\nFor each function call, output the function name and arguments within the following XML ' }}"
    "{{ 'format:\\n<tool_call>{function-name}<arg_key>{arg-key-1}</arg_key><arg_value>{arg-value-1}</arg_value>' }}"
    "{{ '<arg_key>{arg-key-2}</arg_key><arg_value>{arg-value-2}</arg_value>...</tool_call>' }}"
    "{% endif %}"
    "{% for message in messages %}"
    "{% if message.role == 'assistant' %}"
    "{% set is_over = 'user' in messages[loop.index:] | map(attribute='role') | list %}"
    "{{ '<|assistant|>' }}"
    "{% if message.reasoning_content and (not is_over or clear_thinking is false) %}"
    "{{ '<think>' + message.reasoning_content | trim }}"
    "{% endif %}"
    "{{ '</think>' + (message.content or '') | trim }}"
    "{% for call in message.tool_calls or [] %}"
    "{{ '<tool_call>' + call.function.name }}"
    "{% for name, value in call.function.arguments.items() %}"
    "{{ '<arg_key>' + name + '</arg_key><arg_value>' }}"
    "{{ value if value is string else value | tojson(ensure_ascii=False) }}{{ '</arg_value>' }}"
    "{% endfor %}"
    "{{ '</tool_call>' }}"
    "{% endfor %}"
    "{% elif message.role == 'tool' %}"
    "{% if loop.first or loop.previtem.role != 'tool' %}{{ '<|observation|>' }}{% endif %}"
    "{{ '<tool_response>' + message.content + '</tool_response>' }}"
    "{% else %}"
    "{{ ('<|user|>' if message.role == 'user' else '<|system|>') + message.content }}"
    "{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}"
    "{{ '<|assistant|>' + ('</think>' if enable_thinking is false else '<think>') }}"
    "{% endif %}";

static void describe_glm_from_ollama(config_reader *r) {
    r->model->fallback_template = glm_template_for_ollama;
    r->model->fallback_sampling = (suggested_sampling){.temperature = 1, .top_p = 0.95f};
    describe_glm(r);
}

const model_family deepseek_v3_family = {
    .model_type = "deepseek_v3",
    .gguf_name = "deepseek2",
    .describe = describe_deepseek,
};

const model_family kimi_k2_family = {
    .model_type = "kimi_k2",
    .multimodal_type = "kimi_k25",
    .gguf_name = "deepseek2",
    .describe = describe_deepseek,
};

const model_family glm4_moe_lite_family = {
    .model_type = "glm4_moe_lite",
    .gguf_name = "deepseek2",
    .describe = describe_glm,
};

const model_family ollamas_glm4_moe_lite_family = {
    .model_type = "glm4_moe_lite",
    .gguf_name = "glm4moelite",
    .describe = describe_glm_from_ollama,
};
