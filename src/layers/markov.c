#include "layers/markov.h"

#include "layers/pass.h"

enum { TABLE, PROJECTION };

typedef struct {
    const backend_matrix *table;
    backend_linear projection;
    backend_buffer *looked_up; /* [logit rows, rank] */
    backend_buffer *biases;    /* [logit rows, tokens] */
} markov_weights;

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const markov_layer *m = (const markov_layer *)self;
    specs[TABLE] =
        matrix_spec("markov_w1.weight", "markov_head.markov_w1.weight", model->vocab_size, m->rank, BIAS_NONE);
    specs[TABLE].use = TENSOR_EMBEDDING;
    specs[PROJECTION] = matrix_spec("markov_w2.weight", "markov_head.markov_w2.weight", m->tokens, m->rank, BIAS_NONE);
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const markov_layer *m = (const markov_layer *)self;
    markov_weights *w = weights;
    w->table = load_matrix(loader, tensors->at[TABLE].weight);
    w->projection = load_linear(loader, tensors->at[PROJECTION]);
    w->looked_up = load_logit_buffer(loader, "Markov embedding", m->rank);
    w->biases = load_logit_buffer(loader, "Markov biases", m->tokens);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const markov_weights *w = self->weights;
    if (!pass->is_chained) return;
    PASS_SUBMIT(pass, STAGE_EMBED, OP_EMBED, .embed = {w->table, .out = w->looked_up});
    pass_project(pass, STAGE_OUTPUT_HEAD, w->looked_up, (backend_norm){0}, w->projection, w->biases);
    pass->logits = w->biases;
}

const layer_kind markov_kind = {
    .description_size = sizeof(markov_layer),
    .weights_size = sizeof(markov_weights),
    .list_tensors = list_tensors,
    .load = load,
    .run = run,
};
