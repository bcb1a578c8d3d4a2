#include "layers/embedding.h"

#include "layers/pass.h"

typedef struct {
    const backend_matrix *tokens, *positions;
    backend_norm norm;
    backend_buffer *unnormalised; /* [rows, width] */
} embedding_weights;

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const embedding_layer *e = (const embedding_layer *)self;
    if (e->borrowed) return;
    specs[EMBEDDING_TOKENS] =
        matrix_spec("token_embd.weight", "embed_tokens.weight", model->vocab_size, model->width, BIAS_NONE);
    specs[EMBEDDING_TOKENS].use = TENSOR_EMBEDDING;
    if (!e->learns_positions) return;
    specs[EMBEDDING_POSITIONS] =
        matrix_spec("position_embd.weight", "wpe.weight", model->trained_context, model->width, BIAS_NONE);
    specs[EMBEDDING_POSITIONS].use = TENSOR_POSITIONS;
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    embedding_weights *w = weights;
    if (!((const embedding_layer *)self)->borrowed) {
        loader->shared.embedding_tensor = tensors->at[EMBEDDING_TOKENS].weight;
        loader->shared.embedding = load_matrix(loader, tensors->at[EMBEDDING_TOKENS].weight);
    }
    w->tokens = load_adapter(loader, loader->shared.embedding, tensors->at[EMBEDDING_TOKENS].adapter);
    w->positions = load_matrix(loader, tensors->at[EMBEDDING_POSITIONS].weight);
    if (!((const embedding_layer *)self)->normalises) return;
    w->norm = load_unweighted_norm(loader, self, loader->model->width);
    w->unnormalised = load_buffer(loader, "branch", loader->model->width);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const embedding_layer *e = (const embedding_layer *)self->description;
    const embedding_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_EMBED, OP_EMBED,
                .embed = {w->tokens, w->positions, e->gain, e->normalises ? w->unnormalised : pass->x});
    if (e->normalises) PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {w->unnormalised, w->norm, .out = pass->x});
}

const layer_kind embedding_kind = {
    .description_size = sizeof(embedding_layer),
    .weights_size = sizeof(embedding_weights),
    .list_tensors = list_tensors,
    .load = load,
    .run = run,
};
