/* OpenAI's gpt-oss. Every other block attends to a short window, and each head has a sink. Its router and its experts
 * have biases, and the experts' activation is clamped. */
#include "config/parts.h"

/* ---- Ollama's files ---- */

/* Ollama builds its prompts in code, so its files may have no template. This one writes the Harmony format. */
static const char template_for_ollama[] =
    "{% macro type_of(s) %}"
    "{% if s.enum %}{{ s.enum | map('tojson') | join(' | ') }}"
    "{% elif s.anyOf or s.oneOf %}"
    "{% for choice in s.anyOf or s.oneOf %}{{ type_of(choice) + ('' if loop.last else ' | ') }}{% endfor %}"
    "{% elif s.type == 'array' %}{{ (type_of(s['items']) if s['items'] else 'any') + '[]' }}"
    "{% elif s.properties %}{{ '{\\n' }}"
    "{% for name, member in s.properties.items() %}"
    "{% if member.description %}{{ '// ' + member.description + '\\n' }}{% endif %}"
    "{{ name + (': ' if name in (s.required or []) else '?: ') + type_of(member) + ',' }}"
    "{% if member.default is defined %}{{ ' // default: ' + member.default | tojson + ',' }}{% endif %}{{ '\\n' }}"
    "{% endfor %}{{ '}' }}"
    "{% elif s.type %}{{ ([s.type] if s.type is string else s.type) | join(' | ') | replace('integer', 'number') }}"
    "{% else %}any{% endif %}"
    "{% endmacro %}"

    "{{ '<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\\n' }}"
    "{{ 'Knowledge cutoff: 2024-06\\nCurrent date: ' + strftime_now('%Y-%m-%d') + '\\n\\n' }}"
    "{{ 'Reasoning: ' + (reasoning_effort or 'medium') + '\\n\\n' }}"
    "# Valid channels: analysis, commentary, final. Channel must be included for every message."
    "{% if tools %}{{ \"\\nCalls to these tools must go to the commentary channel: 'functions'.\" }}{% endif %}<|end|>"

    "{% set has_system = messages[0].role in ['system', 'developer'] %}"
    "{% if has_system or tools %}<|start|>developer<|message|>"
    "{% if has_system %}{{ '# Instructions\\n\\n' + messages[0].content + '\\n\\n' }}{% endif %}"
    "{% if tools %}{{ '# Tools\\n\\n## functions\\n\\nnamespace functions {\\n\\n' }}"
    "{% for f in tools | map(attribute='function') %}"
    "{% if f.description %}{{ '// ' + f.description + '\\n' }}{% endif %}"
    "{% set input = '_: ' + type_of(f.parameters) if f.parameters and f.parameters.properties else '' %}"
    "{{ 'type ' + f.name + ' = (' + input + ') => any;\\n\\n' }}"
    "{% endfor %}} // namespace functions{% endif %}"
    "<|end|>{% endif %}"

    /* The reasoning before a call is shown only until the model has given an answer. */
    "{% set seen = namespace(last_answer=-1, calls=[]) %}"
    "{% for m in messages %}"
    "{% if m.role == 'assistant' and not m.tool_calls %}{% set seen.last_answer = loop.index0 %}{% endif %}"
    "{% endfor %}"
    "{% for m in messages %}"
    "{% if m.tool_calls %}"
    "{% if m.thinking and loop.index0 > seen.last_answer %}"
    "<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
    "{% if m.content %}<|start|>assistant<|channel|>commentary<|message|>{{ m.content }}<|end|>{% endif %}"
    "{% set seen.calls = m.tool_calls %}"
    "{% for f in m.tool_calls | map(attribute='function') %}"
    "<|start|>assistant to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson "
    "}}<|call|>"
    "{% endfor %}"
    "{% elif m.role == 'tool' %}"
    "{% set named = seen.calls | selectattr('id', 'equalto', m.tool_call_id) | list or seen.calls %}"
    "<|start|>functions.{{ named[0].function.name if named else m.name }}"
    " to=assistant<|channel|>commentary<|message|>{{ m.content | tojson }}<|end|>"
    "{% elif m.role == 'assistant' %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}<|end|>"
    "{% elif m.role == 'user' %}<|start|>user<|message|>{{ m.content }}<|end|>"
    "{% elif not loop.first %}<|start|>developer<|message|>{{ m.content }}<|end|>"
    "{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}";

/* The names in Ollama's first files, whose architecture is gptoss. */
static const tensor_rename ollamas_renames[] = {
    {"attn_output.weight", .in_gguf = "attn_out.weight"},
    {"attn_sinks.weight", .in_gguf = "attn_sinks"},
    {0},
};

/* ---- The model ---- */

/* llama.cpp has the published constants built in, so GGUF states them only if they differ. */
static float read_swiglu_constant(config_reader *r, const char *name, float published) {
    float value = config_positive(r, SETTING(name, name), published);
    if (value == published) return value;
    config_put_float(r, name, value);
    r->model->llama_cpp_ignores = name;
    return value;
}

static experts_layer read_biased_experts(config_reader *r) {
    const expert_defaults usual = {.count = 128,
                                   .used = 4,
                                   .width = 2880,
                                   .activation = FFN_SWIGLU_CLAMPED,
                                   .always_normalises = true,
                                   .names.width = "intermediate_size"};
    experts_layer experts = read_experts(r, usual);
    experts.routed.clamp.alpha = read_swiglu_constant(r, "swiglu_alpha", 1.702f);
    experts.routed.clamp.limit = read_swiglu_constant(r, "swiglu_limit", 7);
    experts.router_bias = experts.expert_bias = BIAS_REQUIRED;
    experts.folder_transposes = experts.pair_interleaves = true;
    return experts;
}

static void describe(config_reader *r) {
    read_model(r, (model_defaults){.context = 131072, .vocab_size = 201088, .norm.epsilon = 1e-5f});
    attention_layer attention = read_attention(r, (attention_defaults){.heads = 64, .kv_heads = 8, .head_dim = 64});
    if (r->json && !rope_scaling_in_json(r)) config_fail(r, PL_ERR_FORMAT, "rope_scaling is missing");
    attention.rope = read_rope(r, attention.head_dim, (rope_defaults){.base = 150000, .untruncated_yarn = true});
    bool has_bias = config_bool(r, SETTING("attention_bias", NULL), true);
    attention.qkv_bias = attention.output_bias = r->gguf ? BIAS_OPTIONAL : has_bias ? BIAS_REQUIRED : BIAS_NONE;
    attention.has_sinks = true;
    block_windows windows = read_windows(r, (window_rule){.size = 128, .period = 2});
    experts_layer experts = read_biased_experts(r);
    if (r->gguf) r->model->fallback_template = template_for_ollama;

    add_layer(r, NO_BLOCK, &EMBEDDING_LAYER.base);
    add_attention_blocks(r, attention, &windows, &experts.base);
    add_layer(r, NO_BLOCK, &OUTPUT_LAYER.base);
}

static const tensor_rename renames[] = {
    {"ffn_norm.weight", .in_gguf = "post_attention_norm.weight"},
    {"ffn_gate_inp.weight", .in_folder = "mlp.router.weight"},
    {0},
};

const model_family gpt_oss_family = {
    .model_type = "gpt_oss",
    .gguf_name = "gpt-oss",
    .describe = describe,
    .renames = renames,
};

const model_family ollamas_gpt_oss_family = {
    .model_type = "gpt_oss",
    .gguf_name = "gptoss",
    .describe = describe,
    .renames = ollamas_renames,
};
