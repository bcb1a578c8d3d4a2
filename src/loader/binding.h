/* Finds each tensor that a model's layers ask for, checks it, and decides how it is held. Private to src/loader. */
#pragma once

#include "loader/view.h"

typedef struct {
    layer_tensors *layers; /* an entry for each layer of the config */
    tensor_view *views;    /* each tensor once; the parts of a fused one follow each other */
    size_t view_count;
} model_binding;

typedef struct {
    const char *path; /* for messages */
    const tensor_table *table;
    bool is_gguf;
    const quant_traits *quant; /* NULL holds matrices as they are stored */
    const notice_sink *notices;

    /* For a draft head; otherwise NULL. Only the tensors that start with `own_prefix` are the head's, and of those the
     * ones that end with an entry of `passed_over` are not needed. That list ends with NULL. */
    const char *own_prefix;
    const char *const *passed_over;

    /* For a head that is named as a part of its target; otherwise NULL and 0. In a folder its tensors start with
     * `own_prefix` outside its blocks and with `block_start` inside them. In GGUF all of them are in one block. */
    const char *block_start;
    uint32_t first_block; /* the number that the files give to its block 0 */

    /* The table has a LoRA adapter's changes, so it need hold only some weights. It has no biases or stacks. */
    bool is_partial;

    bool keeps_narrow_types; /* `quant` does not apply to tensors that are stored in under 8 bits */
} binding_input;

/* The binding points into the table. Free it after a failure too. */
pl_status binding_make(const model_description *model, const binding_input *input, model_binding *out, pl_error *error);
void binding_free(model_binding *binding);
