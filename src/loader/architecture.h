/* What sets one family of models apart from another: its tensors, their names, and its config's keys. */
#pragma once

#include "base/error.h"
#include "loader/config.h"

typedef enum {
    ROLE_TOKEN_EMBEDDING,
    ROLE_POSITION_EMBEDDING,
    ROLE_OUTPUT_NORM,
    ROLE_OUTPUT,
    /* In each layer. */
    ROLE_ATTENTION_NORM,
    ROLE_Q,
    ROLE_K,
    ROLE_V,
    ROLE_Q_NORM,
    ROLE_K_NORM,
    ROLE_ATTENTION_OUT,
    ROLE_FFN_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_ATTENTION_OUT_NORM,
    ROLE_DOWN_NORM,
    ROLE_ROUTER,
    ROLE_EXPERT_GATE,
    ROLE_EXPERT_UP,
    ROLE_EXPERT_DOWN,
    ROLE_SHARED_ROUTER,
    ROLE_DELTA_QKV,
    ROLE_DELTA_GATE,
    ROLE_DELTA_STEP,
    ROLE_DELTA_STEP_BIAS,
    ROLE_DELTA_STRENGTH,
    ROLE_DELTA_TAPS,
    ROLE_DELTA_RATE,
    ROLE_DELTA_NORM,
    ROLE_DELTA_OUT,
    ROLE_EXPERT_GATE_AND_UP, /* only a name, under which a file may hold the two together */
    ROLE_COUNT,
    ROLE_FIRST_IN_LAYER = ROLE_ATTENTION_NORM,
} tensor_role;

typedef uint64_t role_set;

#define ROLE(name) ((role_set)1 << ROLE_##name)
#define ROLES_QKV (ROLE(Q) | ROLE(K) | ROLE(V))
#define ROLES_ATTENTION (ROLES_QKV | ROLE(ATTENTION_OUT))
#define ROLES_FFN (ROLE(GATE) | ROLE(UP) | ROLE(DOWN))
#define ROLES_HEAD_NORMS (ROLE(Q_NORM) | ROLE(K_NORM))
#define ROLES_BRANCH_NORMS (ROLE(ATTENTION_OUT_NORM) | ROLE(DOWN_NORM))
#define ROLES_EXPERTS (ROLE(EXPERT_GATE) | ROLE(EXPERT_UP) | ROLE(EXPERT_DOWN))
#define ROLES_DELTA (2 * ROLE(DELTA_OUT) - ROLE(DELTA_QKV))

static inline bool role_in(role_set set, tensor_role role) {
    return set >> role & 1;
}

/* How a Hugging Face folder spells things. */
typedef struct {
    const char *bodies[6];    /* what may start a tensor's name, the usual one first */
    const char *layer_prefix; /* followed by the layer's number */
    const char *tensors[ROLE_COUNT];
    const char *derived[3]; /* endings of tensors that hold nothing learned */
    const char *foreign[8]; /* starts of tensors that are no part of the text model */
    bool transposed;        /* a layer's matrices are stored inputs by outputs */
    struct {
        const char *layers, *width, *ffn_width, *heads, *context, *norm_epsilon, *activation;
    } keys;
} folder_names;

typedef enum {
    WINDOW_NEVER,
    WINDOW_EVERY_LAYER,
    WINDOW_SWITCHED, /* every layer, with use_sliding_window */
    WINDOW_BY_LAYER, /* with use_sliding_window, as layer_types or max_window_layers says */
    WINDOW_PERIODIC, /* all but the last layer of each period, and with a rope base of their own */
} window_rule;

/* A role that one architecture spells in its own way. */
typedef struct {
    tensor_role role;
    const char *in_gguf, *in_folder;
} role_name;

typedef struct {
    const char *model_type;      /* in config.json */
    const char *name;            /* in GGUF */
    const char *multimodal_type; /* or NULL: that of a config.json which has this one as its text_config */
    const folder_names *folder;
    role_name own_names[4];
    norm_kind norm;
    ffn_kind ffn;
    window_rule window;
    role_set roles;
    role_set biases, optional_biases;
    bool fused_qkv;         /* one stored tensor holds the rows of Q, K and V */
    bool head_has_outliers; /* a few of its inputs dwarf the rest, which 8-bit blocks would round away */
    bool gguf_interleaves;  /* GGUF puts each row of Q and K beside the one that it rotates with */
    bool gguf_has_divisors; /* llama.cpp reads rope_freqs.weight */
    bool norms_omit_one;    /* a folder holds each norm's weight less 1 */
    bool scales_embedding;  /* by the root of the width */
    bool scales_queries;    /* by query_pre_attn_scalar, where others use the head's size */
    bool gates_attention;
    /* For members that config.json leaves out. Zero means that the value follows from others. */
    struct {
        uint32_t context, vocab_size, heads, kv_heads, head_dim, window;
        uint32_t period; /* of the layers with full attention, among windowed or recurrent ones */
        float norm_epsilon, rope_base;
        float rotated_share; /* of a head; 0 where only all of it can turn */
        bool tied, normalises_experts;
    } defaults;
} architecture;

/* An error lists what is supported. */
pl_status architecture_by_model_type(pl_string model_type, const architecture **out, pl_error *error);
pl_status architecture_by_gguf_name(pl_string name, const architecture **out, pl_error *error);

static inline bool architecture_rotates(const architecture *arch) {
    return !role_in(arch->roles, ROLE_POSITION_EMBEDDING);
}

role_set roles_of_layer(const architecture *arch, const model_config *config, uint32_t layer);

enum { TENSOR_NAME_SIZE = 128 };

typedef struct {
    tensor_role role;
    uint32_t layer;
    bool is_bias;
} tensor_id;

void tensor_name_in_gguf(const architecture *arch, tensor_id id, char out[TENSOR_NAME_SIZE]);
void tensor_name_in_folder(const architecture *arch, tensor_id id, const char *body, char out[TENSOR_NAME_SIZE]);

/* For a folder that holds each expert's matrix apart. */
void tensor_name_of_expert(const architecture *arch, tensor_id id, uint32_t expert, const char *body,
                           char out[TENSOR_NAME_SIZE]);

/* Outputs, of all experts together, and inputs. A vector has no inputs. */
typedef struct {
    uint32_t outputs, inputs;
} tensor_shape;

tensor_shape tensor_shape_of(const model_config *config, tensor_id id);

/* The outputs of Q, K and V together. */
uint32_t fused_qkv_outputs(const model_config *config);
