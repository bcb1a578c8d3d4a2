#include "layers/selector.h"

#include "layers/pass.h"

typedef struct {
    backend_norm norm;
    backend_linear projection;
    backend_buffer *out; /* [logit rows, rank] */
} selector_weights;

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t rank = ((const selector_layer *)self)->rank, tokens = model->vocab_size;
    specs[SELECTOR_PROJECTION] = matrix_spec("selector_hidden.weight", "candidate_selector.hidden_projection.weight",
                                             rank, model->width, BIAS_NONE);
    specs[SELECTOR_PREDECESSORS] =
        matrix_spec("selector_predecessor.weight", "candidate_selector.predecessor_codebook", tokens, rank, BIAS_NONE);
    specs[SELECTOR_SUCCESSORS] =
        matrix_spec("selector_successor.weight", "candidate_selector.successor_codebook", tokens, rank, BIAS_NONE);
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    selector_weights *w = weights;
    w->norm = loader->shared.output_norm;
    w->projection = load_linear(loader, tensors->at[SELECTOR_PROJECTION]);
    w->out = load_logit_buffer(loader, "selector's weights", ((const selector_layer *)self)->rank);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const selector_weights *w = self->weights;
    pass_project(pass, STAGE_OUTPUT_HEAD, pass->x, w->norm, w->projection, w->out);
    pass->extra = w->out;
}

const layer_kind selector_kind = {
    .description_size = sizeof(selector_layer),
    .weights_size = sizeof(selector_weights),
    .list_tensors = list_tensors,
    .load = load,
    .run = run,
};
