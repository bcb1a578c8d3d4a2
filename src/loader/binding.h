/* Finds each tensor that a spec calls for, checks it, and decides how it is held. Private to src/loader. */
#pragma once

#include "loader/spec.h"
#include "loader/view.h"

typedef struct {
    model_tensors tensors;
    layer_tensors *layers;
    tensor_view *views; /* each tensor once; the parts of a fused one follow each other */
    size_t view_count;
} model_binding;

/* A tensor that has no role. One dimension is a norm's weight, two are a matrix, and three become one vector. */
typedef struct {
    char name[TENSOR_NAME_SIZE];
    uint64_t shape[3];
    const weight_tensor **slot;
} named_tensor;

typedef struct {
    const char *path; /* for messages */
    const tensor_table *table;
    bool is_gguf;
    const quant_traits *quant; /* NULL holds matrices as they are stored */
    const notice_sink *notices;

    /* For a draft head, which is only layers and named tensors. */
    const char *head_prefix; /* starts every tensor of the table that is the head's */
    uint32_t first_layer;    /* as the table numbers it */
    const named_tensor *named;
    size_t named_count;
} binding_input;

/* The binding points into the table. Free it after a failure too. */
pl_status binding_make(const model_spec *spec, const binding_input *input, model_binding *out, pl_error *error);
void binding_free(model_binding *binding);
