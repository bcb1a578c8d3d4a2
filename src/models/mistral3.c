/* Mistral 3: Ministral 3, Devstral Small 2 and the text model of Mistral Small 3.1 and later. The blocks are Mistral's.
 * Ministral 3 stretches its rope with YaRN, and lengthens the queries by a step for each original context before them.
 */
#include <string.h>

#include "config/members.h"
#include "config/parts.h"

/* Ollama keeps the template apart from the weights, and not in Jinja. */
static const char template_for_ollama[] =
    "{{ bos_token }}"
    "{% set has_system = messages[0].role == 'system' %}"
    "{% if has_system %}[SYSTEM_PROMPT]{{ messages[0].content }}[/SYSTEM_PROMPT]{% endif %}"
    "{% if tools %}[AVAILABLE_TOOLS]{{ tools | tojson }}[/AVAILABLE_TOOLS]{% endif %}"
    "{% for message in messages[1 if has_system else 0:] %}"
    "{% if message.role == 'user' %}[INST]{{ message.content }}[/INST]"
    "{% elif message.role == 'tool' %}[TOOL_RESULTS]{{ message.content }}[/TOOL_RESULTS]"
    "{% elif message.role == 'assistant' %}{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}"
    "[TOOL_CALLS]{{ call.function.name }}[ARGS]{{ call.function.arguments | tojson }}"
    "{% endfor %}{{ eos_token }}"
    "{% endif %}"
    "{% endfor %}";

static void make_up_for_ollama(config_reader *r) {
    config_accept(r, "image_token_index spatial_merge_size");
    if (config_has(r, SETTING(NULL, "vision.block_count")) || config_has(r, SETTING(NULL, "rope.scaling.beta_fast")))
        r->model->fallback_template = template_for_ollama;
}

/* The wrapper that has the image encoder may hold a text model of any type. Mistral Small's is plain Mistral. */
static bool is_plain_mistral(config_reader *r) {
    const char *type = "mistral";
    CONFIG_TRY(r, member_text(r->json, "model_type", &type, r->error));
    if (strcmp(type, "ministral3") == 0) return false;
    if (strcmp(type, "mistral") != 0)
        config_fail(r, PL_ERR_UNSUPPORTED, "the architecture %.64s is not supported as the text model of mistral3",
                    type);
    return true;
}

/* config.json keeps these settings among the rope's. rope.scaling_beta is Ollama's key. */
static query_temperature read_temperature(config_reader *r) {
    const char *const strength_key = "attention.temperature_scale", *const period_key =
                                                                        "rope.scaling.original_context_length";
    query_temperature temperature = {.period = r->model->config.trained_context};
    if (r->gguf) {
        temperature.strength =
            config_float(r, SETTING(NULL, strength_key), config_float(r, SETTING(NULL, "rope.scaling_beta"), 0));
        temperature.period = config_count(r, SETTING(NULL, period_key), MAX_CONTEXT, temperature.period);
        config_expect(r, "attention.temperature_length", temperature.period);
        return temperature;
    }
    const json_t *rope = rope_scaling_in_json(r);
    if (!rope) config_fail(r, PL_ERR_FORMAT, "rope_parameters is missing");
    config_accept(r, "llama_4_scaling_beta");
    CONFIG_TRY(r, member_float(rope, "llama_4_scaling_beta", &temperature.strength, r->error));
    CONFIG_TRY(r, member_count(rope, "original_max_position_embeddings", MAX_CONTEXT, &temperature.period, r->error));
    config_put_float(r, strength_key, temperature.strength);
    config_put_count(r, period_key, temperature.period);
    return temperature;
}

static void describe(config_reader *r) {
    bool is_plain = r->json && is_plain_mistral(r);
    read_model(r, (model_defaults){.context = is_plain ? 131072 : 262144, .norm.epsilon = is_plain ? 1e-6f : 1e-5f});
    attention_layer attention = read_attention(r, (attention_defaults){.kv_heads = 8, .head_dim = is_plain ? 0 : 128});
    if (!is_plain) attention.temperature = read_temperature(r);
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){.gguf_has_yarn_keys = true});
    block_windows windows = read_windows(r, (window_rule){.size = is_plain ? 4096 : 0});
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_SILU_GATED});
    if (r->gguf) make_up_for_ollama(r);

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &mlp.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

const model_family mistral3_family = {
    .model_type = "ministral3",
    .multimodal_type = "mistral3",
    .gguf_name = "mistral3",
    .describe = describe,
    .gguf_interleaves = true,
    .gguf_has_divisors = true,
};
