/* The two ends of a branch off the residual stream, which attention, the delta net and the MLP have in common:
 *
 *     x += gain * output_norm(the layer(norm(x)))
 *
 * Most families have no gain and no output norm. DFlash2 convolves both the layer's input and its output along the
 * rows. */
#pragma once

#include "layers/pass.h"

/* A kind that is a branch numbers its own tensors from BRANCH_TENSORS on. */
enum { BRANCH_NORM, BRANCH_OUTPUT_NORM, BRANCH_CONV_BASE, BRANCH_CONV_PROJECTION, BRANCH_TENSORS };

/* Which half of a block the layer is, which decides the names of these tensors. */
typedef enum { BRANCH_MIXER, BRANCH_FEED_FORWARD } branch_place;

typedef struct {
    backend_norm norm, output_norm;
    const backend_vector *conv_base;
    backend_linear conv_projection;
    backend_buffer *scratch, *normalised, *convolved, *conv_weights;
} branch_weights;

void branch_list_tensors(const layer *owner, const model_config *model, branch_place place, tensor_spec *specs);
branch_weights branch_load(const layer *owner, const layer_tensors *tensors, layer_loader *loader);

/* The layer's first operation must read `rows` through `norm`. Leaving the norm to it saves a trip through memory. */
typedef struct {
    const backend_buffer *rows;
    backend_norm norm;
} branch_input;

branch_input branch_enter(const layer *owner, const branch_weights *weights, layer_pass *pass, pass_stage stage);

/* Ends the layer with its last projection, of `in`, and adds the result to the residual stream. */
void branch_leave(const layer *owner, const branch_weights *weights, layer_pass *pass, pass_stage stage,
                  const backend_buffer *in, backend_linear projection);

/* For a layer whose result does not come from one projection. If the branch is plain, the layer adds its result to the
 * residual stream itself. Otherwise it writes the result to weights->scratch, and branch_add_scratch does the rest. */
static inline bool branch_is_plain(const layer *owner) {
    const branch_settings *branch = &owner->branch;
    return !branch->conv_taps && !branch->norms_output && branch->output_gain == 0 && !branch->reads_streams;
}

void branch_add_scratch(const layer *owner, const branch_weights *weights, layer_pass *pass, pass_stage stage);
