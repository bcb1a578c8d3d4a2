/* A model's shape, the same whatever file it came from. Every field has been validated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CONFIG_MAX_LAYERS = 512, CONFIG_MAX_HEAD_DIM = 512, CONFIG_MAX_TAPS = 8 };

typedef enum { NORM_RMS, NORM_LAYER } norm_kind;
typedef enum { FFN_SILU_GATED, FFN_GELU, FFN_GELU_GATED } ffn_kind; /* GELU in its tanh form */

/* The width of an expert, of a model that has them, and of a delta net's head are multiples of this. */
enum { CONFIG_WIDTH_UNIT = 32 };

/* Each row goes through the `used` experts that the router scores highest, weighted by the softmax of the scores. */
typedef struct {
    uint32_t count, used, width; /* count is 0 in a dense model */
    bool normalises;             /* the softmax is over the chosen experts alone */
} expert_config;

/* A gated delta net. Value head h reads the query and key of head h % key_heads. */
typedef struct {
    uint32_t key_heads, value_heads, head_dim; /* all 0 without recurrent layers */
    uint32_t taps;                             /* of the causal convolution over queries, keys and values */
} delta_config;

static inline uint32_t delta_channels(const delta_config *delta) {
    return (2 * delta->key_heads + delta->value_heads) * delta->head_dim;
}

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
