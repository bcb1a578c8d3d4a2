/* Poolside's Laguna: a few dense blocks, then experts with sigmoid routing and a shared expert. A softplus gates the
 * attention. Blocks with a sliding window have a rope of their own, and may have more heads than the others. */
#include <string.h>

#include "config/parts.h"

/* ---- Ollama's files ---- */

enum { BLOCKS_S = 48 };

/* Ollama leaves the template out, since it has the layout in its own code. The words about tools are those that the
 * models were trained with. Laguna S has fewer of them, thinks by default, and puts no line breaks inside its tags. */
#define TEMPLATE(is_compact)                                                                                           \
    "{% set compact = " is_compact " %}{% set nl = '' if compact else '\\n' %}"                                        \
    "{% set thinks = enable_thinking if enable_thinking is defined else compact %}"                                    \
    "{% set has_system = messages[0].role == 'system' %}"                                                              \
    "{% set system = messages[0].content.rstrip() if has_system else '' %}"                                            \
    "{{ bos_token }}"                                                                                                  \
    "{% if system or tools or (compact and thinks) %}"                                                                 \
    "{{ '<system>' + nl + (nl + system if system else '') }}"                                                          \
    "{% if tools %}{{ '\\n\\n' if system or not compact else '' }}"                                                    \
    "{{ '### Tools\\n\\nYou may call functions to assist with the user query.\\n' }}"                                  \
    "{{ 'All available function signatures are listed below:\\n<available_tools>\\n' }}"                               \
    "{% for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}</available_tools>"                              \
    "{% if not compact %}{{ '\\n\\n' }}"                                                                               \
    "{% if thinks %}Wrap your thinking in '<think>', '</think>' tags, followed by a function call. {% endif %}"        \
    "For each function call, return an unescaped XML-like object with function name and arguments within "             \
    "'<tool_call>' and '</tool_call>' tags, like here:{{ '\\n' }}"                                                     \
    "{{ '<think> your thoughts here </think>\\n' if thinks else '' }}"                                                 \
    "{{ '<tool_call>function-name\\n<arg_key>argument-key</arg_key>\\n' }}"                                            \
    "{{ '<arg_value>value-of-argument-key</arg_value>\\n</tool_call>' }}"                                              \
    "{% endif %}{% endif %}{{ nl + '</system>\\n' }}{% endif %}"                                                       \
    "{% for message in messages[1 if has_system else 0:] %}"                                                           \
    "{% set tag = 'tool_response' if message.role == 'tool' else message.role %}"                                      \
    "{% set text = message.content or '' %}{{ '<' + tag + '>' + nl }}"                                                 \
    "{% if tag != 'assistant' %}{{ text + nl }}{% else %}"                                                             \
    "{% set thought = message.reasoning_content or '' %}"                                                              \
    "{% if compact %}{{ '<think>' + thought if thinks else '' }}</think>{{ text }}{% else %}"                          \
    "{{ '<think>\\n' + thought.strip() + nl if thought else '' }}</think>{{ nl }}"                                     \
    "{{ text.strip() + nl if text.strip() else '' }}{% endif %}"                                                       \
    "{% for call in message.tool_calls or [] %}<tool_call>{{ call.function.name + nl }}"                               \
    "{% for key, value in call.function.arguments.items() %}<arg_key>{{ key }}</arg_key>{{ nl }}"                      \
    "<arg_value>{{ value if value is string else value | tojson }}</arg_value>{{ nl }}"                                \
    "{% endfor %}</tool_call>{{ nl }}{% endfor %}"                                                                     \
    "{% endif %}{{ '</' + tag + '>\\n' }}"                                                                             \
    "{% endfor %}"                                                                                                     \
    "{% if add_generation_prompt %}<assistant>{{ nl + ('<think>' if thinks else '</think>') }}{% endif %}"

/* Returns whether the file is Ollama's. The keys that are accepted repeat what other keys or the tensors say. */
static bool make_up_for_ollama(config_reader *r) {
    if (!config_has(r, SETTING(NULL, "attention.gating_type"))) return false;
    config_accept(r, "attention.layer_types decoder_sparse_step dense_layers rope.partial_rotary_factor "
                     "rope.swa.partial_rotary_factor");
    config_expect(r, "attention.qk_norm", true);
    config_expect(r, "attention.sink_enabled", false);
    r->model->fallback_template = r->model->config.blocks == BLOCKS_S ? TEMPLATE("true") : TEMPLATE("false");
    return true;
}

/* ---- Attention ---- */

static block_counts read_heads(config_reader *r) {
    const char *const key = "attention.head_count", *const name = "num_attention_heads_per_layer";
    if (r->gguf) return config_gguf_block_sizes(r, key, MAX_HEADS);
    block_counts heads = counts_for_every_block(config_size(r, SETTING("num_attention_heads", NULL), MAX_HEADS, 48));
    const json_t *list = json_read_member(r->json, name);
    for (uint32_t block = 0; list && block < r->model->config.blocks; block++) {
        json_int_t count = json_integer_value(json_array_get(list, block));
        if (count >= 1 && count <= MAX_HEADS)
            heads.of[block] = (uint32_t)count;
        else
            config_fail(r, PL_ERR_FORMAT, "%s must be from 1 to %d in every layer", name, MAX_HEADS);
    }
    config_put_block_counts(r, key, &heads);
    return heads;
}

/* GGUF shows the kind of gate only in its size. `heads` are those of the first block. */
static attention_gates read_gates(config_reader *r, uint32_t heads) {
    if (r->gguf) {
        const stored_tensor *gate = tensor_table_find(gguf_tensors(r->gguf), "blk.0.attn_gate.weight");
        if (!gate) gate = tensor_table_find(gguf_tensors(r->gguf), "blk.0.attn_g.weight");
        return gate && gate->shape[0] != heads ? GATES_PER_VALUE : GATES_PER_HEAD;
    }
    const json_t *gating = json_read_member(r->json, "gating"), *types = json_read_member(r->json, "gating_types");
    bool per_head = !gating || json_is_true(gating) || json_read_equals(gating, "per-head");
    if (!per_head && !json_read_equals(gating, "per-element"))
        config_fail(r, PL_ERR_UNSUPPORTED, "gating is not supported unless it is per-head or per-element");
    for (uint32_t block = 0; types && block < r->model->config.blocks; block++)
        if (!json_read_equals(json_array_get(types, block), per_head ? "per_head" : "per_element"))
            config_fail(r, PL_ERR_UNSUPPORTED, "gating_types must agree with gating in every layer");
    return per_head ? GATES_PER_HEAD : GATES_PER_VALUE;
}

/* Unless it lists them, config.json has no sliding blocks, and GGUF has all but the first of every four. */
static block_windows read_laguna_windows(config_reader *r) {
    block_set usual = {0};
    for (uint32_t block = 0; r->gguf && block < MAX_BLOCKS; block++) usual.has[block] = block % 4 != 0;
    config_layer_types(r, "sliding_attention", &usual);
    if (r->json && !memchr(usual.has, true, r->model->config.blocks)) return (block_windows){0}; /* its size may be 0 */
    return read_windows(r, (window_rule){.size = 512, .blocks = &usual, .gguf_lists_blocks = true});
}

/* ---- The model ---- */

static void refuse_switch(config_reader *r, const char *name) {
    if (config_bool(r, SETTING(name, NULL), false))
        config_fail(r, PL_ERR_UNSUPPORTED, "%s: true is not supported", name);
}

static experts_layer read_laguna_experts(config_reader *r) {
    refuse_switch(r, "moe_apply_router_weight_on_input");
    experts_layer experts = read_experts(r, (expert_defaults){.count = 256,
                                                              .used = 8,
                                                              .width = 512,
                                                              .scoring = SCORING_SIGMOID,
                                                              .normalises = true,
                                                              .weight_scale = 1,
                                                              .gguf_states_routing = true,
                                                              .names.weight_scale = "moe_routed_scaling_factor"});
    const setting shared_width = SETTING("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
    experts.shared_width = config_size(r, shared_width, MAX_WIDTH, 512);
    config_expect(r, "expert_shared_count", 1);
    return experts;
}

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 131072, .vocab_size = 100352, .norm.epsilon = 1e-6f});
    bool from_ollama = make_up_for_ollama(r);
    block_counts heads = read_heads(r);
    attention_layer attention = read_attention(r, (attention_defaults){heads.of[0], 8, 128, .heads_are_read = true});
    attention.qkv_bias = attention.output_bias = read_bias(r, "attention_bias");
    attention.norms_heads = true;
    attention.gates = read_gates(r, heads.of[0]);
    attention.gating = GATING_SOFTPLUS;
    refuse_switch(r, "swa_attention_sink_enabled");
    block_windows windows = read_laguna_windows(r);

    if (r->json && !json_read_member(json_object_get(r->json, "rope_parameters"), "full_attention"))
        config_fail(r, PL_ERR_FORMAT, "rope_parameters must have a member for full_attention");
    const rope_defaults usual_rope = {
        .rotated_share = 1, .by_layer_type = true, .gguf_has_yarn_keys = true, .gguf_gain_is_whole = from_ollama};
    const rope_table *full_rope = read_rope(r, attention.head_dim, usual_rope);
    const rope_table *window_rope = read_window_rope(r, attention.head_dim, usual_rope);

    experts_layer experts = read_laguna_experts(r);
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED, .width = 8192});
    block_set dense;
    read_dense_blocks(r, (dense_rule){.leading = 1, .gguf_states_leading = true}, &dense);

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    for (uint32_t block = 0; block < r->model->config.blocks; block++) {
        attention.heads = heads.of[block];
        attention.window = windows.of[block];
        attention.rope = attention.window ? window_rope : full_rope;
        add_layer(r, block, &attention.base);
        add_layer(r, block, dense.has[block] ? &mlp.base : &experts.base);
    }
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static const tensor_rename renames[] = {{"attn_gate.weight", .in_folder = "self_attn.g_proj.weight"}, {0}};

const model_family laguna_family = {
    .model_type = "laguna",
    .gguf_name = "laguna",
    .describe = describe,
    .renames = renames,
};
