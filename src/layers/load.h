/* What a layer uses to give its tensors to a backend and to get working buffers. After a failure each function does
 * nothing and returns an empty handle, so loading reads as a list. A tensor that is NULL gives an empty handle too. */
#pragma once

#include "backend/backend.h"
#include "layers/model_config.h"

/* What the per-layer embeddings of all blocks share. */
typedef struct {
    const backend_matrix *table;
    const weight_tensor *projection; /* valid only while the model loads */
    backend_norm norm;
} per_layer_tables;

/* The weights that one layer loads and a later one uses. A draft head starts with its target's. */
typedef struct {
    const weight_tensor *embedding_tensor; /* only compared, to recognise an output head that is tied to it */
    const backend_matrix *embedding, *output;
    backend_norm output_norm;
    per_layer_tables per_layer;
} shared_weights;

/* A rope table on the backend. Layers that rotate alike share one, whose angles a pass computes once. */
typedef struct {
    const backend_vector *frequencies;
    float gain;
    backend_buffer *angles;
    uint32_t index; /* below MAX_ROPES */
    uint32_t lead;
} loaded_rope;

enum { MAX_SHARED_BUFFERS = 64 };

struct layer_loader {
    backend *device; /* NULL to load nothing, and only fill in the scalars */
    const model_config *model;
    uint32_t max_rows, max_logit_rows; /* in one pass */
    bool uses_short_rope;
    bool defers; /* matrices go to the backend's defer_matrix where they can */
    shared_weights shared;
    pl_status status;
    pl_error *error;

    struct {
        const char *name;
        uint32_t cols;
        backend_buffer *buffer;
    } buffers[MAX_SHARED_BUFFERS];
    uint32_t buffer_count;
    struct {
        const rope_table *table;
        loaded_rope loaded;
    } ropes[MAX_ROPES];
    uint32_t rope_count;
    expert_budget expert_budget;
    double expert_credit;                               /* the bytes of it that earlier layers have left unused */
    const weight_adapter *unapplied[LAYER_MAX_TENSORS]; /* those of the layer that is loading */
};

/* Calls the layer's `load`. Fails if that passes over a LoRA adapter of one of its tensors. */
pl_status load_layer(layer_loader *loader, const layer *description, const layer_tensors *tensors, void *weights);

/* Refuses a backend that cannot apply LoRA adapters. */
pl_status load_check_adapters(const backend *device, pl_error *error);

/* The matrix with a LoRA adapter's change, or as it is for NULL. The functions that take a weight_pair do this. */
const backend_matrix *load_adapter(layer_loader *loader, const backend_matrix *matrix, const weight_adapter *adapter);

const backend_vector *load_vector(layer_loader *loader, const weight_tensor *tensor);
const backend_matrix *load_matrix(layer_loader *loader, const weight_tensor *tensor);
backend_linear load_linear(layer_loader *loader, weight_pair tensors);
backend_norm load_norm(layer_loader *loader, const layer *owner, weight_pair tensors);
loaded_rope load_rope(layer_loader *loader, const rope_table *table);

/* Sets the routed matrices of `experts`, without their biases. Under an expert_budget they stay in their file. */
void load_experts(layer_loader *loader, const expert_stacks *stacks, backend_experts *experts);

/* The value of a vector that has only one. */
float load_scalar(layer_loader *loader, const weight_tensor *tensor);

/* A matrix of `count` of the tensor's rows. */
const backend_matrix *load_row_range(layer_loader *loader, const weight_tensor *tensor, uint32_t first, uint32_t count);

/* A norm of `size` values that has no weights. */
backend_norm load_unweighted_norm(layer_loader *loader, const layer *owner, uint32_t size);

/* One of two matrices, 0 or 1, out of a tensor that holds `run` rows of each in turn. */
const backend_matrix *load_alternate_rows(layer_loader *loader, weight_pair tensors, uint32_t run, uint32_t which);

/* A convolution's filters, [channels, taps] in the file, as one vector of [taps, channels]. */
const backend_vector *load_filters(layer_loader *loader, const weight_tensor *tensor);
backend_conv load_conv(layer_loader *loader, conv_config shape, weight_pair tensors);

/* A working buffer with a row for each token of a pass. Layers that ask for the same name and width share one, so its
 * contents last only until the next of them runs. With 0 columns there is none. */
backend_buffer *load_buffer(layer_loader *loader, const char *name, uint32_t cols);

/* The same, with a row only for each token whose logits are wanted. */
backend_buffer *load_logit_buffer(layer_loader *loader, const char *name, uint32_t cols);
