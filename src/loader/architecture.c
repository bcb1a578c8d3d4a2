#include "loader/architecture.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

static const char *const gguf_names[ROLE_COUNT] = {
    [ROLE_TOKEN_EMBEDDING] = "token_embd",
    [ROLE_POSITION_EMBEDDING] = "position_embd",
    [ROLE_OUTPUT_NORM] = "output_norm",
    [ROLE_OUTPUT] = "output",
    [ROLE_ATTENTION_NORM] = "attn_norm",
    [ROLE_Q] = "attn_q",
    [ROLE_K] = "attn_k",
    [ROLE_V] = "attn_v",
    [ROLE_Q_NORM] = "attn_q_norm",
    [ROLE_K_NORM] = "attn_k_norm",
    [ROLE_ATTENTION_OUT] = "attn_output",
    [ROLE_FFN_NORM] = "ffn_norm",
    [ROLE_GATE] = "ffn_gate",
    [ROLE_UP] = "ffn_up",
    [ROLE_DOWN] = "ffn_down",
    [ROLE_ATTENTION_OUT_NORM] = "post_attention_norm",
    [ROLE_DOWN_NORM] = "post_ffw_norm",
    [ROLE_ROUTER] = "ffn_gate_inp",
    [ROLE_EXPERT_GATE] = "ffn_gate_exps",
    [ROLE_EXPERT_UP] = "ffn_up_exps",
    [ROLE_EXPERT_DOWN] = "ffn_down_exps",
    [ROLE_EXPERT_GATE_AND_UP] = "ffn_gate_up_exps",
    [ROLE_SHARED_ROUTER] = "ffn_gate_inp_shexp",
    [ROLE_DELTA_QKV] = "attn_qkv",
    [ROLE_DELTA_GATE] = "attn_gate",
    [ROLE_DELTA_STEP] = "ssm_alpha",
    [ROLE_DELTA_STEP_BIAS] = "ssm_dt.bias",
    [ROLE_DELTA_STRENGTH] = "ssm_beta",
    [ROLE_DELTA_TAPS] = "ssm_conv1d",
    [ROLE_DELTA_RATE] = "ssm_a",
    [ROLE_DELTA_NORM] = "ssm_norm",
    [ROLE_DELTA_OUT] = "ssm_out",
};

/* These names are whole: no .weight follows. */
#define WHOLE_IN_GGUF (ROLE(DELTA_STEP_BIAS) | ROLE(DELTA_RATE))
#define WHOLE_IN_FOLDER (WHOLE_IN_GGUF | ROLES_EXPERTS | ROLE(EXPERT_GATE_AND_UP))

static const folder_names llama_names = {
    .bodies = {"model.", "", "model.language_model.", "language_model.model.", "language_model."},
    .layer_prefix = "layers.",
    .tensors[ROLE_TOKEN_EMBEDDING] = "embed_tokens",
    .tensors[ROLE_OUTPUT_NORM] = "norm",
    .tensors[ROLE_OUTPUT] = "lm_head",
    .tensors[ROLE_ATTENTION_NORM] = "input_layernorm",
    .tensors[ROLE_Q] = "self_attn.q_proj",
    .tensors[ROLE_K] = "self_attn.k_proj",
    .tensors[ROLE_V] = "self_attn.v_proj",
    .tensors[ROLE_Q_NORM] = "self_attn.q_norm",
    .tensors[ROLE_K_NORM] = "self_attn.k_norm",
    .tensors[ROLE_ATTENTION_OUT] = "self_attn.o_proj",
    .tensors[ROLE_FFN_NORM] = "post_attention_layernorm",
    .tensors[ROLE_GATE] = "mlp.gate_proj",
    .tensors[ROLE_UP] = "mlp.up_proj",
    .tensors[ROLE_DOWN] = "mlp.down_proj",
    .tensors[ROLE_ATTENTION_OUT_NORM] = "post_attention_layernorm",
    .tensors[ROLE_DOWN_NORM] = "post_feedforward_layernorm",
    .tensors[ROLE_ROUTER] = "mlp.gate",
    .tensors[ROLE_EXPERT_GATE] = "mlp.experts.gate_proj",
    .tensors[ROLE_EXPERT_UP] = "mlp.experts.up_proj",
    .tensors[ROLE_EXPERT_DOWN] = "mlp.experts.down_proj",
    .tensors[ROLE_EXPERT_GATE_AND_UP] = "mlp.experts.gate_up_proj",
    .tensors[ROLE_SHARED_ROUTER] = "mlp.shared_expert_gate",
    .tensors[ROLE_DELTA_QKV] = "linear_attn.in_proj_qkv",
    .tensors[ROLE_DELTA_GATE] = "linear_attn.in_proj_z",
    .tensors[ROLE_DELTA_STEP] = "linear_attn.in_proj_a",
    .tensors[ROLE_DELTA_STEP_BIAS] = "linear_attn.dt_bias",
    .tensors[ROLE_DELTA_STRENGTH] = "linear_attn.in_proj_b",
    .tensors[ROLE_DELTA_TAPS] = "linear_attn.conv1d",
    .tensors[ROLE_DELTA_RATE] = "linear_attn.A_log",
    .tensors[ROLE_DELTA_NORM] = "linear_attn.norm",
    .tensors[ROLE_DELTA_OUT] = "linear_attn.out_proj",
    .derived = {".rotary_emb.inv_freq"},
    .foreign = {"mtp.", "model.visual.", "visual.", "vision_tower.", "model.vision_tower.", "multi_modal_projector.",
                "model.multi_modal_projector."},
    .keys = {"num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "max_position_embeddings",
             "rms_norm_eps", "hidden_act"},
};

static const folder_names gpt2_names = {
    .bodies = {"transformer.", ""},
    .layer_prefix = "h.",
    .tensors[ROLE_TOKEN_EMBEDDING] = "wte",
    .tensors[ROLE_POSITION_EMBEDDING] = "wpe",
    .tensors[ROLE_OUTPUT_NORM] = "ln_f",
    .tensors[ROLE_OUTPUT] = "lm_head",
    .tensors[ROLE_ATTENTION_NORM] = "ln_1",
    .tensors[ROLE_Q] = "attn.c_attn",
    .tensors[ROLE_K] = "attn.c_attn",
    .tensors[ROLE_V] = "attn.c_attn",
    .tensors[ROLE_ATTENTION_OUT] = "attn.c_proj",
    .tensors[ROLE_FFN_NORM] = "ln_2",
    .tensors[ROLE_UP] = "mlp.c_fc",
    .tensors[ROLE_DOWN] = "mlp.c_proj",
    .derived = {".attn.bias", ".attn.masked_bias"},
    .transposed = true,
    .keys = {"n_layer", "n_embd", "n_inner", "n_head", "n_positions", "layer_norm_epsilon", "activation_function"},
};

#define ROLES_NORMS (ROLE(OUTPUT_NORM) | ROLE(ATTENTION_NORM) | ROLE(FFN_NORM))
#define ROLES_COMMON (ROLE(TOKEN_EMBEDDING) | ROLE(OUTPUT) | ROLES_NORMS | ROLES_ATTENTION | ROLE(UP) | ROLE(DOWN))
#define LLAMA_FAMILY .folder = &llama_names, .norm = NORM_RMS, .ffn = FFN_SILU_GATED, .defaults.norm_epsilon = 1e-6f
#define ROLES_QWEN3 (ROLES_COMMON | ROLE(GATE) | ROLES_HEAD_NORMS)
#define QWEN35_FAMILY                                                                                                  \
    LLAMA_FAMILY, .norms_omit_one = true, .gates_attention = true, .defaults.context = 32768,                          \
                  .defaults.head_dim = 256, .defaults.period = 4, .defaults.rotated_share = 0.25f

static const architecture architectures[] = {
    {
        .model_type = "llama",
        .name = "llama",
        LLAMA_FAMILY,
        .roles = ROLES_COMMON | ROLE(GATE),
        .optional_biases = ROLES_ATTENTION | ROLES_FFN,
        .gguf_interleaves = true,
        .gguf_has_divisors = true,
        .defaults.context = 2048,
    },
    {
        .model_type = "mistral",
        .name = "llama",
        LLAMA_FAMILY,
        .window = WINDOW_EVERY_LAYER,
        .roles = ROLES_COMMON | ROLE(GATE),
        .gguf_interleaves = true,
        .gguf_has_divisors = true,
        .defaults.context = 131072,
        .defaults.kv_heads = 8,
        .defaults.window = 4096,
    },
    {
        .model_type = "qwen2",
        .name = "qwen2",
        LLAMA_FAMILY,
        .window = WINDOW_BY_LAYER,
        .roles = ROLES_COMMON | ROLE(GATE),
        .biases = ROLES_QKV,
        .defaults.context = 32768,
        .defaults.window = 4096,
    },
    {
        .model_type = "qwen3",
        .name = "qwen3",
        LLAMA_FAMILY,
        .window = WINDOW_BY_LAYER,
        .roles = ROLES_QWEN3,
        .optional_biases = ROLES_ATTENTION,
        .defaults.context = 32768,
        .defaults.head_dim = 128,
        .defaults.window = 4096,
    },
    {
        .model_type = "qwen3_moe",
        .name = "qwen3moe",
        LLAMA_FAMILY,
        .window = WINDOW_SWITCHED,
        .roles = (ROLES_QWEN3 & ~ROLES_FFN) | ROLE(ROUTER) | ROLES_EXPERTS,
        .optional_biases = ROLES_ATTENTION,
        .defaults.context = 32768,
        .defaults.kv_heads = 4,
        .defaults.window = 4096,
    },
    {
        .model_type = "qwen3_5_text",
        .multimodal_type = "qwen3_5",
        .name = "qwen35",
        QWEN35_FAMILY,
        .own_names = {{ROLE_FFN_NORM, .in_gguf = "post_attention_norm"}},
        .roles = ROLES_QWEN3 | ROLES_DELTA,
        .defaults.kv_heads = 4,
    },
    {
        .model_type = "qwen3_5_moe_text",
        .multimodal_type = "qwen3_5_moe",
        .name = "qwen35moe",
        QWEN35_FAMILY,
        .own_names = {{ROLE_FFN_NORM, .in_gguf = "post_attention_norm"},
                      {ROLE_GATE, "ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
                      {ROLE_UP, "ffn_up_shexp", "mlp.shared_expert.up_proj"},
                      {ROLE_DOWN, "ffn_down_shexp", "mlp.shared_expert.down_proj"}},
        .roles = ROLES_QWEN3 | ROLES_DELTA | ROLE(ROUTER) | ROLES_EXPERTS | ROLE(SHARED_ROUTER),
        .defaults.kv_heads = 2,
        .defaults.normalises_experts = true,
    },
    {
        .model_type = "gemma3_text",
        .multimodal_type = "gemma3",
        .name = "gemma3",
        .folder = &llama_names,
        .own_names = {{ROLE_FFN_NORM, .in_folder = "pre_feedforward_layernorm"}},
        .norm = NORM_RMS,
        .ffn = FFN_GELU_GATED,
        .window = WINDOW_PERIODIC,
        .roles = ROLES_QWEN3 | ROLES_BRANCH_NORMS,
        .optional_biases = ROLES_ATTENTION,
        .norms_omit_one = true,
        .scales_embedding = true,
        .scales_queries = true,
        /* The published multimodal configs rely on these. */
        .defaults = {.context = 131072,
                     .vocab_size = 262208,
                     .heads = 8,
                     .kv_heads = 4,
                     .head_dim = 256,
                     .window = 4096,
                     .period = 6,
                     .norm_epsilon = 1e-6f,
                     .rope_base = 1e6f,
                     .tied = true},
    },
    {
        .model_type = "gpt2",
        .name = "gpt2",
        .folder = &gpt2_names,
        .norm = NORM_LAYER,
        .ffn = FFN_GELU,
        .roles = ROLES_COMMON | ROLE(POSITION_EMBEDDING),
        .biases = ROLES_NORMS | ROLES_ATTENTION | ROLE(UP) | ROLE(DOWN),
        .fused_qkv = true,
        .head_has_outliers = true,
        .defaults = {.context = 1024, .norm_epsilon = 1e-5f, .tied = true},
    },
};

static pl_status find(pl_string wanted, bool by_model_type, const architecture **out, pl_error *error) {
    char known[256] = "";
    for (size_t i = 0, used = 0; i < COUNT_OF(architectures) && used < sizeof known; i++) {
        *out = &architectures[i];
        const char *name = by_model_type ? (*out)->model_type : (*out)->name;
        const char *outer = by_model_type ? (*out)->multimodal_type : NULL;
        if (text_is(wanted, name) || (outer && text_is(wanted, outer))) return PL_OK;
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "",
                                 outer ? outer : (*out)->model_type);
    }
    return error_set(error, PL_ERR_UNSUPPORTED, "the architecture %.*s is not supported; these are: %s",
                     (int)MIN(wanted.length, 64), wanted.data, known);
}

pl_status architecture_by_model_type(pl_string model_type, const architecture **out, pl_error *error) {
    return find(model_type, true, out, error);
}

pl_status architecture_by_gguf_name(pl_string name, const architecture **out, pl_error *error) {
    return find(name, false, out, error);
}

role_set roles_of_layer(const architecture *arch, const model_config *config, uint32_t layer) {
    role_set absent = config->recurrent[layer] ? ROLES_ATTENTION | ROLES_HEAD_NORMS : ROLES_DELTA;
    return arch->roles & ~absent & ~(role_set)0 << ROLE_FIRST_IN_LAYER;
}

static void write_name(const char *body, const char *layer_prefix, const char *stem, tensor_id id, role_set whole,
                       char out[TENSOR_NAME_SIZE]) {
    const char *kind = role_in(whole, id.role) ? "" : id.is_bias ? ".bias" : ".weight";
    if (id.role < ROLE_FIRST_IN_LAYER)
        snprintf(out, TENSOR_NAME_SIZE, "%s%s%s", body, stem, kind);
    else
        snprintf(out, TENSOR_NAME_SIZE, "%s%s%" PRIu32 ".%s%s", body, layer_prefix, id.layer, stem, kind);
}

static role_name names_of(const architecture *arch, tensor_role role) {
    role_name names = {role, gguf_names[role], arch->folder->tensors[role]};
    if (arch->fused_qkv && role_in(ROLES_QKV, role)) names.in_gguf = "attn_qkv";
    for (const role_name *own = arch->own_names; own < arch->own_names + COUNT_OF(arch->own_names); own++) {
        if (own->role == role && own->in_gguf) names.in_gguf = own->in_gguf;
        if (own->role == role && own->in_folder) names.in_folder = own->in_folder;
    }
    return names;
}

void tensor_name_in_gguf(const architecture *arch, tensor_id id, char out[TENSOR_NAME_SIZE]) {
    write_name("", "blk.", names_of(arch, id.role).in_gguf, id, WHOLE_IN_GGUF, out);
}

void tensor_name_in_folder(const architecture *arch, tensor_id id, const char *body, char out[TENSOR_NAME_SIZE]) {
    write_name(body, arch->folder->layer_prefix, names_of(arch, id.role).in_folder, id, WHOLE_IN_FOLDER, out);
}

void tensor_name_of_expert(const architecture *arch, tensor_id id, uint32_t expert, const char *body,
                           char out[TENSOR_NAME_SIZE]) {
    const char *stacked = names_of(arch, id.role).in_folder, *last = strrchr(stacked, '.');
    char stem[TENSOR_NAME_SIZE / 2];
    snprintf(stem, sizeof stem, "%.*s.%" PRIu32 "%s", (int)(last - stacked), stacked, expert, last);
    write_name(body, arch->folder->layer_prefix, stem, id, 0, out);
}

tensor_shape tensor_shape_of(const model_config *config, tensor_id id) {
    uint32_t width = config->width, q_width = config->heads * config->head_dim;
    uint32_t kv_width = config->kv_heads * config->head_dim;
    uint32_t experts = config->experts.count, expert_width = config->experts.width;
    const delta_config *delta = &config->delta;
    const tensor_shape shapes[ROLE_COUNT] = {
        [ROLE_TOKEN_EMBEDDING] = {config->vocab_size, width},
        [ROLE_POSITION_EMBEDDING] = {config->trained_context, width},
        [ROLE_OUTPUT_NORM] = {width, 0},
        [ROLE_OUTPUT] = {config->vocab_size, width},
        [ROLE_ATTENTION_NORM] = {width, 0},
        [ROLE_Q] = {config->gates_attention ? 2 * q_width : q_width, width},
        [ROLE_K] = {kv_width, width},
        [ROLE_V] = {kv_width, width},
        [ROLE_Q_NORM] = {config->head_dim, 0},
        [ROLE_K_NORM] = {config->head_dim, 0},
        [ROLE_ATTENTION_OUT] = {width, q_width},
        [ROLE_FFN_NORM] = {width, 0},
        [ROLE_GATE] = {config->ffn_width, width},
        [ROLE_UP] = {config->ffn_width, width},
        [ROLE_DOWN] = {width, config->ffn_width},
        [ROLE_ATTENTION_OUT_NORM] = {width, 0},
        [ROLE_DOWN_NORM] = {width, 0},
        [ROLE_ROUTER] = {experts, width},
        [ROLE_EXPERT_GATE] = {experts * expert_width, width},
        [ROLE_EXPERT_UP] = {experts * expert_width, width},
        [ROLE_EXPERT_DOWN] = {experts * width, expert_width},
        [ROLE_SHARED_ROUTER] = {width, 0},
        [ROLE_DELTA_QKV] = {delta_channels(delta), width},
        [ROLE_DELTA_GATE] = {delta->value_heads * delta->head_dim, width},
        [ROLE_DELTA_STEP] = {delta->value_heads, width},
        [ROLE_DELTA_STEP_BIAS] = {delta->value_heads, 0},
        [ROLE_DELTA_STRENGTH] = {delta->value_heads, width},
        [ROLE_DELTA_TAPS] = {delta_channels(delta), delta->taps},
        [ROLE_DELTA_RATE] = {delta->value_heads, 0},
        [ROLE_DELTA_NORM] = {delta->head_dim, 0},
        [ROLE_DELTA_OUT] = {width, delta->value_heads * delta->head_dim},
    };
    return (tensor_shape){shapes[id.role].outputs, id.is_bias ? 0 : shapes[id.role].inputs};
}

uint32_t fused_qkv_outputs(const model_config *config) {
    return (config->heads + 2 * config->kv_heads) * config->head_dim;
}
