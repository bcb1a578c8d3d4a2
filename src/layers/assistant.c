#include "layers/assistant.h"

#include "layers/pair.h"

static uint32_t target_width(const layer *self) {
    return ((const assistant_layer *)self)->target_width;
}

/* ---- The input ---- */

typedef struct {
    const backend_matrix *embedding;
    backend_linear projection;
    pair_buffers pair;
} input_weights;

static void list_input_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    specs[0] = matrix_spec("nextn.pre_projection.weight", "pre_projection.weight", model->width, 2 * target_width(self),
                           BIAS_NONE);
}

static void load_input(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    input_weights *w = weights;
    w->embedding = loader->shared.embedding;
    w->projection = load_linear(loader, tensors->at[0]);
    w->pair = load_pair(loader, target_width(self));
}

static void run_input(const loaded_layer *self, layer_pass *pass) {
    const input_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_EMBED, OP_EMBED,
                .embed = {w->embedding, .gain = sqrtf((float)w->pair.width), .out = w->pair.normalised});
    pair_put(&w->pair, pass, PAIR_EMBEDDING, w->pair.normalised);
    if (pass->is_chained)
        pair_put(&w->pair, pass, PAIR_STATE, pass->context);
    else
        pair_put_norm(&w->pair, pass, PAIR_STATE, pass->context, pass->context_norm);
    pass_project(pass, STAGE_EMBED, w->pair.both, (backend_norm){0}, w->projection, pass->x);
}

const layer_kind assistant_input_kind = {
    .description_size = sizeof(assistant_layer),
    .weights_size = sizeof(input_weights),
    .list_tensors = list_input_tensors,
    .load = load_input,
    .run = run_input,
};

/* ---- The feedback ---- */

typedef struct {
    backend_norm norm;
    backend_linear projection;
    backend_buffer *out; /* [logit rows, target_width] */
} feedback_weights;

static void list_feedback_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    specs[0] = matrix_spec("nextn.post_projection.weight", "post_projection.weight", target_width(self), model->width,
                           BIAS_NONE);
}

static void load_feedback(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    feedback_weights *w = weights;
    w->norm = loader->shared.output_norm;
    w->projection = load_linear(loader, tensors->at[0]);
    w->out = load_logit_buffer(loader, "feedback", target_width(self));
}

static void run_feedback(const loaded_layer *self, layer_pass *pass) {
    const feedback_weights *w = self->weights;
    pass_project(pass, STAGE_OUTPUT_HEAD, pass->x, w->norm, w->projection, w->out);
    pass->extra = w->out;
}

const layer_kind assistant_feedback_kind = {
    .description_size = sizeof(assistant_layer),
    .weights_size = sizeof(feedback_weights),
    .list_tensors = list_feedback_tensors,
    .load = load_feedback,
    .run = run_feedback,
};
