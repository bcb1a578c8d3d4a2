#include "loader/architecture.h"

#include <inttypes.h>
#include <stdio.h>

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
};

static const folder_names llama_names = {
    .body = "model.",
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
    .derived = {".rotary_emb.inv_freq"},
    .keys = {"num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "max_position_embeddings",
             "rms_norm_eps", "hidden_act"},
};

static const folder_names gpt2_names = {
    .body = "transformer.",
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
        .roles = ROLES_COMMON | ROLE(GATE) | ROLE(Q_NORM) | ROLE(K_NORM),
        .optional_biases = ROLES_ATTENTION,
        .defaults.context = 32768,
        .defaults.head_dim = 128,
        .defaults.window = 4096,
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
        if (text_is(wanted, name)) return PL_OK;
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", (*out)->model_type);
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

static void write_name(const char *body, const char *layer_prefix, const char *stem, tensor_id id,
                       char out[TENSOR_NAME_SIZE]) {
    const char *kind = id.is_bias ? "bias" : "weight";
    if (id.role < ROLE_FIRST_IN_LAYER)
        snprintf(out, TENSOR_NAME_SIZE, "%s%s.%s", body, stem, kind);
    else
        snprintf(out, TENSOR_NAME_SIZE, "%s%s%" PRIu32 ".%s.%s", body, layer_prefix, id.layer, stem, kind);
}

void tensor_name_in_gguf(const architecture *arch, tensor_id id, char out[TENSOR_NAME_SIZE]) {
    write_name("", "blk.", arch->fused_qkv && role_in(ROLES_QKV, id.role) ? "attn_qkv" : gguf_names[id.role], id, out);
}

void tensor_name_in_folder(const architecture *arch, tensor_id id, bool with_body, char out[TENSOR_NAME_SIZE]) {
    const folder_names *names = arch->folder;
    write_name(with_body && id.role != ROLE_OUTPUT ? names->body : "", names->layer_prefix, names->tensors[id.role], id,
               out);
}

tensor_shape tensor_shape_of(const model_config *config, tensor_id id) {
    uint32_t width = config->width, q_width = config->heads * config->head_dim;
    uint32_t kv_width = config->kv_heads * config->head_dim;
    const tensor_shape shapes[ROLE_COUNT] = {
        [ROLE_TOKEN_EMBEDDING] = {config->vocab_size, width},
        [ROLE_POSITION_EMBEDDING] = {config->trained_context, width},
        [ROLE_OUTPUT_NORM] = {width, 0},
        [ROLE_OUTPUT] = {config->vocab_size, width},
        [ROLE_ATTENTION_NORM] = {width, 0},
        [ROLE_Q] = {q_width, width},
        [ROLE_K] = {kv_width, width},
        [ROLE_V] = {kv_width, width},
        [ROLE_Q_NORM] = {config->head_dim, 0},
        [ROLE_K_NORM] = {config->head_dim, 0},
        [ROLE_ATTENTION_OUT] = {width, q_width},
        [ROLE_FFN_NORM] = {width, 0},
        [ROLE_GATE] = {config->ffn_width, width},
        [ROLE_UP] = {config->ffn_width, width},
        [ROLE_DOWN] = {width, config->ffn_width},
    };
    return (tensor_shape){shapes[id.role].outputs, id.is_bias ? 0 : shapes[id.role].inputs};
}

uint32_t fused_qkv_outputs(const model_config *config) {
    return (config->heads + 2 * config->kv_heads) * config->head_dim;
}
