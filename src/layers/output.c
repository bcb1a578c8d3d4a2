#include "layers/output.h"

#include "layers/pass.h"

typedef struct {
    backend_norm norm;
    backend_linear head;
    backend_buffer *fewer_logits; /* [logit rows, tokens] */
} output_weights;

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    if (!self->branch.reads_streams)
        specs[OUTPUT_NORM] = norm_spec(self, "output_norm.weight", "norm.weight", model->width);
    const output_layer *o = (const output_layer *)self;
    if (o->borrowed) return;
    uint32_t tokens = o->tokens ? o->tokens : model->vocab_size;
    specs[OUTPUT_HEAD] = matrix_spec("output.weight", "lm_head.weight", tokens, model->width, BIAS_NONE);
    specs[OUTPUT_HEAD].use = TENSOR_OUTPUT;
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    shared_weights *shared = &loader->shared;
    const weight_tensor *head = tensors->at[OUTPUT_HEAD].weight;
    shared->output_norm = load_norm(loader, self, tensors->at[OUTPUT_NORM]);
    if (!((const output_layer *)self)->borrowed)
        shared->output = head == shared->embedding_tensor ? shared->embedding : load_matrix(loader, head);
    *(output_weights *)weights =
        (output_weights){shared->output_norm,
                         {.matrix = load_adapter(loader, shared->output, tensors->at[OUTPUT_HEAD].adapter)},
                         load_logit_buffer(loader, "fewer logits", ((const output_layer *)self)->tokens)};
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const output_layer *o = (const output_layer *)self->description;
    const output_weights *w = self->weights;
    const backend_buffer *in = o->base.branch.reads_streams ? pass->streams.mix : pass->x;
    if (o->tokens) pass->logits = w->fewer_logits;
    PASS_SUBMIT(pass, STAGE_OUTPUT_HEAD, OP_PROJECT,
                .project = {in, w->norm, 1, {w->head}, {pass->logits}, .shortlist = pass->batch->shortlist});
    if (o->gain != 0 || o->cap != 0)
        PASS_SUBMIT(pass, STAGE_OUTPUT_HEAD, OP_SCALE, .scale = {pass->logits, o->gain != 0 ? o->gain : 1, o->cap});
}

const layer_kind output_kind = {
    .description_size = sizeof(output_layer),
    .weights_size = sizeof(output_weights),
    .list_tensors = list_tensors,
    .load = load,
    .run = run,
};
