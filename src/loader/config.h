/* A model's shape, the same whatever file it came from. Every field has been validated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CONFIG_MAX_LAYERS = 512, CONFIG_MAX_HEAD_DIM = 512 };

typedef enum { NORM_RMS, NORM_LAYER } norm_kind;
typedef enum { FFN_SILU_GATED, FFN_GELU } ffn_kind; /* GELU in its tanh form */

typedef struct {
    const char *architecture; /* as GGUF names it: llama, qwen2, qwen3, gpt2 */
    uint32_t layers, width, ffn_width, vocab_size, trained_context;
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
} model_config;
