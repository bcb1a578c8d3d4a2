/* What binding (model.c) hands to the forward pass (forward.c). */
#pragma once

#include "model/model.h"

typedef struct {
    backend_norm attention_norm, q_norm, k_norm, ffn_norm;
    backend_linear q, k, v, attention_out, up, gate, down;
} transformer_layer;

typedef struct {
    runner base;
    backend *device;
    model_config config;

    backend_linear token_embedding, position_embedding, output;
    backend_norm output_norm;
    const backend_vector *rope_frequencies;
    transformer_layer *layers;
    backend_kv *kv;

    backend_buffer *x, *kept_x;             /* [rows, width]: the residual stream, and its rows that need logits */
    backend_buffer *turns;                  /* [rows, rope_dim] */
    backend_buffer *q, *mixed, *kept_mixed; /* [rows, heads * head_dim] */
    backend_buffer *k, *v;                  /* [rows, kv_heads * head_dim] */
    backend_buffer *hidden;                 /* [rows, ffn_width] */
    backend_buffer *logits;                 /* [logit rows, vocab_size] */
    backend_buffer *context;                /* [rows, max_taps * width] */
} transformer;

pl_status transformer_forward(runner *self, const batch *rows, batch_result *result, pl_error *error);
void transformer_start(runner *self, const batch *rows);
pl_status transformer_wait(runner *self, pl_error *error);
pl_status transformer_read_logits(runner *self, uint32_t row, float **logits, pl_error *error);
