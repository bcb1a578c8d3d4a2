/* The parts that families are built from: readers for the settings that most of them spell alike, and the functions
 * that add layers to the model. A family's file includes this header and needs no other. */
#pragma once

#include "config/experts.h"
#include "config/reader.h"
#include "config/rope.h"
#include "layers/attention.h"
#include "layers/embedding.h"
#include "layers/mlp.h"
#include "layers/output.h"

/* ---- The whole model ---- */

/* The numbers are what transformers assumes when config.json leaves a setting out; 0 if it assumes nothing. */
typedef struct {
    uint32_t blocks, context, vocab_size;
    norm_settings norm;
    bool tied;
    bool gguf_may_omit_epsilon;
    bool borrows_vocabulary; /* a draft head, whose file need have no token embedding */
    struct {
        const char *blocks, *width, *context, *epsilon;
    } names; /* in config.json, for a family that does not use Llama's */
} model_defaults;

/* Reads the depth, the width, the vocabulary, the context and the norms. A family calls it first. */
void read_model(config_reader *r, model_defaults defaults);

/* Copies a layer to the end of the model. `block` is NO_BLOCK for one that lies outside the numbered blocks. */
void add_layer(config_reader *r, uint32_t block, const layer *description);

/* Reads a switch such as attention_bias. A GGUF file has none: it holds the biases or does not. */
bias_rule read_bias(config_reader *r, const char *json_name);

/* ---- Attention ---- */

typedef struct {
    uint32_t heads, kv_heads, head_dim; /* as in model_defaults */
    const char *heads_name;             /* in config.json, if not Llama's */
    bool skips_blocks;                  /* some blocks have no attention */
    bool heads_are_read; /* the family has read the heads, which differ by block, and `heads` is one such count */
} attention_defaults;

/* Reads the sizes. The layer has the usual scale, and as yet no rotation, window, bias or further norm. */
attention_layer read_attention(config_reader *r, attention_defaults defaults);

/* Which blocks attend to a sliding window only. */
typedef struct {
    uint32_t size;   /* as in model_defaults */
    bool switched;   /* config.json must also say use_sliding_window */
    uint32_t period; /* if not 0, the last block of each period has full attention */
    const block_set
        *blocks; /* those that slide when config.json has no layer_types; NULL for all, or as `period` says */
    bool gguf_may_omit_size; /* and then `size` applies there too */
    bool gguf_lists_blocks;  /* llama.cpp applies the family's windows, to the blocks that GGUF lists */
} window_rule;

typedef struct {
    uint32_t of[MAX_BLOCKS]; /* 0 for full attention */
} block_windows;

block_windows read_windows(config_reader *r, window_rule rule);

/* Qwen's rule: with use_sliding_window, the blocks from max_window_layers on. */
block_windows read_qwen_windows(config_reader *r);

/* Adds every block of a model whose blocks differ only in their windows: attention, then the feed-forward layer. */
void add_attention_blocks(config_reader *r, attention_layer attention, const block_windows *windows,
                          const layer *feed_forward);

/* ---- Feed-forward networks ---- */

typedef struct {
    ffn_kind activation;
    uint32_t width;                           /* as in model_defaults */
    const char *width_name, *activation_name; /* in config.json, if not Llama's */
} mlp_defaults;

mlp_layer read_mlp(config_reader *r, mlp_defaults defaults);
