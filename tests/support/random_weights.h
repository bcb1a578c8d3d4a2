/* Seeded weights of any type, and small models made of them. Only integer arithmetic is used, so they are the same
 * everywhere. */
#pragma once

#include "loader/head.h"

/* One row, as a file would hold it, whose weights have a spread of about 1 / sqrt(cols). */
void random_weights_row(quant_type type, uint32_t cols, uint64_t seed, void *out);

enum { RANDOM_MAX_LAYERS = 40, RANDOM_MAX_TENSORS = 20 * RANDOM_MAX_LAYERS };

typedef struct {
    model_config config;
    model_tensors tensors;
    layer_tensors layers[RANDOM_MAX_LAYERS];
    weight_tensor storage[RANDOM_MAX_TENSORS];
    uint64_t seeds[RANDOM_MAX_TENSORS];
    size_t used, matrices;
} random_model;

/* Fills in the tensors for model->config. Matrices take the given types in turn. Rotary models get norms on their
 * queries and keys and a tied head; the others get learned positions and biases. A gated GELU brings Gemma's further
 * norms. */
void random_model_fill(random_model *model, const quant_type *types, size_t type_count);

/* The same for a draft head, whose layers are those of model->config. */
void random_head_fill(random_model *model, head_config *head, quant_type type, head_tensors *out);
