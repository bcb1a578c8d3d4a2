/* A model's shape, the same whatever file it came from: the few sizes that all of its layers share, and the layers. */
#pragma once

#include "layers/layer.h"
#include "layers/rope_table.h"

enum { MAX_BLOCKS = 512, MAX_ROPES = 4 };

struct model_config {
    const char *architecture; /* as GGUF names it */
    uint32_t blocks;          /* what config.json calls layers */
    uint32_t width;           /* of the residual stream */
    uint32_t vocab_size, trained_context;

    layer **layers; /* in the order in which they run; owned */
    uint32_t layer_count;
    size_t layer_capacity;

    rope_table ropes[MAX_ROPES]; /* attention layers point to these */
    uint32_t rope_count;
};

/* Appends a copy of the layer and returns that, or NULL when out of memory. */
layer *model_config_add(model_config *config, const layer *description);
void model_config_free(model_config *config);

/* Whether the model rotates by its short frequencies when sequences may be `context` tokens long. A context of 0 is the
 * trained one. The choice cannot follow each sequence's length, since a cached key would then depend on later tokens.
 */
bool model_config_uses_short_rope(const model_config *config, uint32_t context);

/* The sizes that people ask about. Where layers differ, each is the largest. */
struct model_summary {
    uint32_t heads, kv_heads, head_dim, window;
    uint32_t latent_dim; /* 0 without latent attention */
    uint32_t ffn_width;  /* of an MLP, or 0 if every block has experts instead */
    uint32_t experts, experts_used, expert_width, shared_width;
    uint32_t recurrent_layers, recurrent_heads, recurrent_head_dim;
    uint32_t streams; /* 0 with one residual stream */
};

model_summary model_config_summary(const model_config *config);

/* Whether the model has a table of learned positions, so that no context can be longer than the trained one. */
bool model_config_learns_positions(const model_config *config);
