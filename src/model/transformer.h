/* A model as its backend holds it. Private to src/model. */
#pragma once

#include "model/model.h"

typedef struct {
    backend_norm attention_norm, q_norm, k_norm, attention_out_norm, ffn_norm, down_norm;
    backend_linear q, k, v, attention_gate, attention_out, up, gate, down;

    backend_linear delta_gate, delta_qkv, delta_step, delta_strength, delta_out;
    backend_delta delta;

    backend_linear router;
    backend_experts experts;

    backend_state_pool *pool; /* that holds the layer's state */
    uint32_t index_in_pool;
} transformer_layer;

typedef struct {
    runner base;
    backend *device;
    model_config config;

    backend_linear token_embedding, position_embedding, output; /* without the first, the caller fills x */
    backend_norm output_norm;
    const backend_vector *rope_frequencies, *window_rope_frequencies;
    transformer_layer *layers;
    backend_state_pool *kv, *groups[GROUP_COUNT];

    backend_buffer *x, *kept_x; /* [rows, width]: the residual stream, and its rows that need logits */
    backend_buffer *rotary_table, *window_rotary_table; /* [rows, rope_dim] */
    backend_buffer *q, *mixed, *kept_mixed;             /* [rows, heads * head_dim] */
    backend_buffer *k, *v;                              /* [rows, kv_heads * head_dim] */
    backend_buffer *hidden;                             /* [rows, ffn_width] */
    backend_buffer *logits;                             /* [logit rows, vocab_size] */
    backend_buffer *context;                            /* [rows, max_taps * width] */

    /* NULL in a model that has no use for them. */
    backend_buffer *branch;                        /* [rows, width]: what is normalised before it joins x */
    backend_buffer *attention_gates;               /* as q */
    backend_buffer *scores;                        /* [rows, experts] */
    backend_buffer *delta_gates;                   /* [rows, value_heads * head_dim] */
    backend_buffer *delta_qkv;                     /* [rows, channels] */
    backend_buffer *delta_steps, *delta_strengths; /* [rows, value_heads] */
} transformer;

/* ---- pools.c ---- */

/* Gives each layer its pool, and the runner its sizes of state and its functions for pages and blocks. */
pl_status transformer_create_pools(transformer *m, const model_options *options, pl_error *error);

/* ---- bind.c ---- */

/* Steps do nothing once one has failed, so that binding reads as a list. */
typedef struct {
    transformer *model;
    pl_status status;
    pl_error *error;
} binder;

/* Each gives nothing for a tensor that is NULL, or no columns. */
const backend_vector *bind_vector(binder *b, const weight_tensor *tensor);
backend_linear bind_linear(binder *b, weight_pair tensors);
backend_norm bind_norm(binder *b, weight_pair tensors);
backend_buffer *bind_buffer(binder *b, uint32_t rows, uint32_t cols);

/* Loads every weight and makes the working buffers. */
void bind_model(binder *b, const model_tensors *tensors, const model_options *options);

/* ---- forward.c: functions of the runner ---- */

pl_status transformer_forward(runner *self, const batch *rows, batch_result *result, pl_error *error);
void transformer_keep_rows(runner *self, const batch *rows, const uint32_t *kept);
void transformer_start(runner *self, const batch *rows);
pl_status transformer_wait(runner *self, pl_error *error);
pl_status transformer_read_logits(runner *self, uint32_t row, float **logits, pl_error *error);
