/* What the generations of Gemma have in common. */
#pragma once

#include "config/parts.h"

/* The chat template of Gemma 2 and 3, for Ollama's files, which have none. */
extern const char gemma_template[];

/* 1 / sqrt(query_scalar) */
float gemma_scale_for(double query_scalar);

/* Attention's scale, from query_pre_attn_scalar. GGUF does not usually state it: llama.cpp knows the one model whose
 * scale is not the usual one by its depth, `blocks_of_27b`. */
float read_gemma_scale(config_reader *r, const attention_layer *attention, uint32_t blocks_of_27b);

/* A soft cap, whose name is the same in both formats, or 0 for none. `usual` applies if the file leaves it out. */
float read_gemma_cap(config_reader *r, const char *name, float usual);

mlp_layer read_gemma_mlp(config_reader *r);

/* Adds the token embedding, and returns its gain. */
float add_gemma_embedding(config_reader *r);

#define GEMMA_FFN_NORM_RENAME                                                                                          \
    { "ffn_norm.weight", .in_folder = "pre_feedforward_layernorm.weight" }
