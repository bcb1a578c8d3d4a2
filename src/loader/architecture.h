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
    ROLE_COUNT,
    ROLE_FIRST_IN_LAYER = ROLE_ATTENTION_NORM,
} tensor_role;

typedef uint32_t role_set;

#define ROLE(name) ((role_set)1 << ROLE_##name)
#define ROLES_QKV (ROLE(Q) | ROLE(K) | ROLE(V))
#define ROLES_ATTENTION (ROLES_QKV | ROLE(ATTENTION_OUT))
#define ROLES_FFN (ROLE(GATE) | ROLE(UP) | ROLE(DOWN))

static inline bool role_in(role_set set, tensor_role role) {
    return set >> role & 1;
}

/* How a Hugging Face folder spells things. */
typedef struct {
    const char *body;         /* starts every tensor's name but the head's; some files leave it out */
    const char *layer_prefix; /* followed by the layer's number */
    const char *tensors[ROLE_COUNT];
    const char *derived[3]; /* endings of tensors that hold nothing learned */
    bool transposed;        /* a layer's matrices are stored inputs by outputs */
    struct {
        const char *layers, *width, *ffn_width, *heads, *context, *norm_epsilon, *activation;
    } keys;
} folder_names;

typedef enum { WINDOW_NEVER, WINDOW_EVERY_LAYER, WINDOW_BY_LAYER } window_rule;

typedef struct {
    const char *model_type; /* in config.json */
    const char *name;       /* in GGUF */
    const folder_names *folder;
    norm_kind norm;
    ffn_kind ffn;
    window_rule window;
    role_set roles;
    role_set biases, optional_biases;
    bool fused_qkv;         /* one stored tensor holds the rows of Q, K and V */
    bool head_has_outliers; /* a few of its inputs dwarf the rest, which 8-bit blocks would round away */
    bool gguf_interleaves;  /* GGUF puts each row of Q and K beside the one that it rotates with */
    bool gguf_has_divisors; /* llama.cpp reads rope_freqs.weight */
    /* For members that config.json leaves out. Zero means that the value follows from others. */
    struct {
        uint32_t context, kv_heads, head_dim, window;
        float norm_epsilon;
        bool tied;
    } defaults;
} architecture;

/* An error lists what is supported. */
pl_status architecture_by_model_type(pl_string model_type, const architecture **out, pl_error *error);
pl_status architecture_by_gguf_name(pl_string name, const architecture **out, pl_error *error);

static inline bool architecture_rotates(const architecture *arch) {
    return !role_in(arch->roles, ROLE_POSITION_EMBEDDING);
}

enum { TENSOR_NAME_SIZE = 96 };

typedef struct {
    tensor_role role;
    uint32_t layer;
    bool is_bias;
} tensor_id;

void tensor_name_in_gguf(const architecture *arch, tensor_id id, char out[TENSOR_NAME_SIZE]);
void tensor_name_in_folder(const architecture *arch, tensor_id id, bool with_body, char out[TENSOR_NAME_SIZE]);

/* Outputs and inputs. A vector has no inputs. */
typedef struct {
    uint32_t outputs, inputs;
} tensor_shape;

tensor_shape tensor_shape_of(const model_config *config, tensor_id id);

/* The outputs of Q, K and V together. */
uint32_t fused_qkv_outputs(const model_config *config);
