/* A model's shape, the same whatever file it came from. Every field has been validated. */
#pragma once

#include "backend/op.h"

enum {
    CONFIG_MAX_LAYERS = 512,
    CONFIG_MAX_HEAD_DIM = OP_MAX_HEAD_DIM,
    CONFIG_MAX_TAPS = OP_MAX_TAPS,
    CONFIG_WIDTH_UNIT = OP_WIDTH_UNIT,
};

typedef struct {
    const char *architecture; /* as GGUF names it */
    uint32_t layers, width, vocab_size, trained_context;
    uint32_t ffn_width;                 /* beside experts, that of the shared one, or 0 */
    uint32_t heads, kv_heads, head_dim; /* kv_heads divides heads; head_dim is even */
    norm_kind norm;
    float norm_epsilon;
    ffn_kind ffn;
    uint32_t window[CONFIG_MAX_LAYERS]; /* a row sees this many positions, its own included; 0 is all */

    /* Element i < rope_dim / 2 of a head turns with element i + rope_dim / 2, by position * rope_frequency[i], and both
     * are multiplied by rope_gain. Scaling is already applied. rope_dim is 0 where positions are learned. */
    uint32_t rope_dim;
    float rope_frequency[CONFIG_MAX_HEAD_DIM / 2];
    float rope_gain;
    bool windows_rotate_apart; /* layers with a window use these two instead */
    float window_rope_frequency[CONFIG_MAX_HEAD_DIM / 2];
    float window_rope_gain;

    float embedding_gain; /* multiplies a token's embedding, unless it is 0 */
    bool gates_attention; /* in Q's tensor each head is followed by as many rows, whose sigmoid scales its output */
    expert_config experts;
    delta_config delta;
    bool recurrent[CONFIG_MAX_LAYERS]; /* the layer has the delta net in place of attention */
} model_config;
