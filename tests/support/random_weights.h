/* Seeded weights of any type, and small models made of them. Only integer arithmetic is used, so they are the same
 * everywhere. */
#pragma once

#include "loader/head.h"

/* One row, as a file would hold it, whose weights have a spread of about 1 / sqrt(cols). */
void random_weights_row(quant_type type, uint32_t cols, uint64_t seed, void *out);

/* Sets the half that scales a whole block. */
void random_weights_set_d(quant_type type, float d, uint8_t *block);

enum { RANDOM_MAX_BLOCKS = 8, RANDOM_MAX_LAYERS = 2 * RANDOM_MAX_BLOCKS + 4 };

/* Rotary models get norms on their queries and keys and a tied head; the others get learned positions and biases. A
 * gated GELU brings Gemma's further norms. */
typedef struct {
    uint32_t blocks, width, vocab_size, trained_context;
    uint32_t ffn_width; /* beside experts, that of the shared one, or 0 */
    uint32_t heads, kv_heads, head_dim;
    uint32_t rope_dim; /* 0 for learned positions */
    norm_kind norm;
    float norm_epsilon, embedding_gain;
    ffn_kind ffn;
    bool windows_rotate_apart, gates_attention;
    bool has_rare_options;        /* sinks, soft caps, gains, a gate for each head, and the like */
    uint32_t shared_cache_blocks; /* each of the last so many attends to the cache of the block that many before it */
    uint32_t latent_dim; /* if not 0, attention is latent, and head_dim is the part of a head that does not rotate */
    expert_config experts;
    delta_config delta; /* the recurrent blocks have the one of these three that has taps */
    conv_config short_conv;
    mamba_config mamba;
    uint32_t conv_taps, conv_group;
    bool reads_pair, reads_targets_cache; /* as the attention of EAGLE-3 and of an assistant does */

    /* By block. A size of 0 is the one above. */
    uint32_t window[RANDOM_MAX_BLOCKS], head_dims[RANDOM_MAX_BLOCKS], ffn_widths[RANDOM_MAX_BLOCKS];
    bool recurrent[RANDOM_MAX_BLOCKS], sees_ahead[RANDOM_MAX_BLOCKS];
    bool lacks_mixer[RANDOM_MAX_BLOCKS], lacks_ffn[RANDOM_MAX_BLOCKS];
} random_shape;

typedef struct {
    model_config config;
    layer_tensors tensors[RANDOM_MAX_LAYERS];
    weight_tensor storage[RANDOM_MAX_LAYERS * LAYER_MAX_TENSORS];
    uint64_t seeds[RANDOM_MAX_LAYERS * LAYER_MAX_TENSORS];
    size_t used, matrices;
} random_model;

/* Replaces the model, which starts zeroed, with one of this shape. Matrices take the given types in turn. */
void random_model_fill(random_model *model, const random_shape *shape, const quant_type *types, size_t type_count);

/* The same for a draft head, whose blocks have this shape. It also sets the head's width and vocabulary. */
head_tensors random_head_fill(random_model *model, const random_shape *shape, head_config *head, quant_type type);
