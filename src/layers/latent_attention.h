/* Multi-head latent attention (MLA), which DeepSeek-V2 introduced. Every head's key and value is a linear function of
 * one short vector for the position, the *latent*. Each key ends with a rotary part, which all heads share. Only the
 * latent and that part are cached.
 *
 * Keys and values are never formed. A head's key matrix is applied to its query instead (it is *absorbed*), and its
 * value matrix to the weighted sum of the latents. Prompts are computed in this way too, so that they give the same
 * bits as decoding. */
#pragma once

#include "layers/branch.h"

typedef struct {
    layer base;
    uint32_t heads;
    uint32_t query_rank; /* queries pass through a normalised vector of this size; 0 if they are projected directly */
    uint32_t latent_dim; /* kv_lora_rank */
    uint32_t plain_dim;  /* the part of a head's query and key that does not rotate. The rope's `dim` follows it */
    uint32_t value_dim;  /* of a head */
    const rope_table *rope; /* never NULL */
    bool interleaved;       /* neighbours rotate together, instead of the two halves */
    float scale;            /* multiplies each product of a query and a key */
    float inner_epsilon;    /* of the norms of the latent and of the queries' vector */
    bias_rule bias;         /* of the projections into those two, and of the output */
} latent_attention_layer;

extern const layer_kind latent_attention_kind;
