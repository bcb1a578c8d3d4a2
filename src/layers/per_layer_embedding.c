#include "layers/per_layer_embedding.h"

#include <inttypes.h>

#include "layers/pass.h"

/* ---- The tensors that all blocks share ---- */

enum { TABLE, PROJECTION, PROJECTION_NORM };
enum { MAX_TABLE_WIDTH = 1 << 20 };

static pl_status check_tables(const layer *self, const model_config *model, pl_error *error) {
    uint32_t size = ((const per_layer_embedding_layer *)self)->size;
    if (size <= MAX_TABLE_WIDTH / model->blocks) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "per-layer embeddings of %" PRIu32 " values are too large", size);
}

static void list_tables(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t size = ((const per_layer_embedding_layer *)self)->size, all = size * model->blocks;
    specs[TABLE] =
        matrix_spec("per_layer_token_embd.weight", "embed_tokens_per_layer.weight", model->vocab_size, all, BIAS_NONE);
    specs[TABLE].is_looked_up = true;
    specs[PROJECTION] =
        matrix_spec("per_layer_model_proj.weight", "per_layer_model_projection.weight", all, model->width, BIAS_NONE);
    specs[PROJECTION].merges_lora = true;
    specs[PROJECTION_NORM] = norm_spec(self, "per_layer_proj_norm.weight", "per_layer_projection_norm.weight", size);
}

static void load_tables(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    (void)weights;
    per_layer_tables *tables = &loader->shared.per_layer;
    tables->table = load_matrix(loader, tensors->at[TABLE].weight);
    tables->projection = tensors->at[PROJECTION].weight;
    tables->norm = load_norm(loader, self, tensors->at[PROJECTION_NORM]);

    /* Dividing a norm's input by sqrt(width) is the same as multiplying its epsilon by the width. */
    tables->norm.epsilon *= (float)loader->model->width;
}

const layer_kind per_layer_tables_kind = {
    .description_size = sizeof(per_layer_embedding_layer),
    .check = check_tables,
    .list_tensors = list_tables,
    .load = load_tables,
};

/* ---- One block's layer ---- */

enum { GATE, UP, OUTPUT_NORM };

typedef struct {
    const backend_matrix *tokens, *table;
    backend_linear projection, gate, up;
    backend_norm projection_norm, output_norm;
    backend_buffer *embedded, *looked_up; /* [rows, width] and [rows, blocks * size], which last for the pass */
    backend_buffer *projected, *input;    /* [rows, size] */
    backend_buffer *output;               /* [rows, width] */
} block_weights;

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t size = ((const per_layer_embedding_layer *)self)->size;
    specs[GATE] = matrix_spec("inp_gate.weight", "per_layer_input_gate.weight", size, model->width, BIAS_NONE);
    specs[UP] = matrix_spec("proj.weight", "per_layer_projection.weight", model->width, size, BIAS_NONE);
    specs[OUTPUT_NORM] = norm_spec(self, "post_norm.weight", "post_per_layer_input_norm.weight", model->width);
}

/* Each block takes its own rows of the projection, so a block that runs for few tokens projects only those. */
static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const per_layer_tables *tables = &loader->shared.per_layer;
    uint32_t size = ((const per_layer_embedding_layer *)self)->size, width = loader->model->width;
    block_weights *w = weights;
    w->tokens = loader->shared.embedding;
    w->table = tables->table;
    w->projection.matrix = load_row_range(loader, tables->projection, self->block * size, size);
    w->projection_norm = tables->norm;
    w->gate = load_linear(loader, tensors->at[GATE]);
    w->up = load_linear(loader, tensors->at[UP]);
    w->output_norm = load_norm(loader, self, tensors->at[OUTPUT_NORM]);

    w->embedded = load_buffer(loader, "token embeddings", width);
    w->looked_up = load_buffer(loader, "per-layer embeddings", size * loader->model->blocks);
    w->projected = load_buffer(loader, "per-layer projection", size);
    w->input = load_buffer(loader, "per-layer input", size);
    w->output = load_buffer(loader, "branch", width);
}

static void make_input(const per_layer_embedding_layer *e, const block_weights *w, layer_pass *pass) {
    if (!pass->has_per_layer_lookups) {
        PASS_SUBMIT(pass, STAGE_EMBED, OP_EMBED, .embed = {w->tokens, NULL, e->embedding_gain, w->embedded});
        PASS_SUBMIT(pass, STAGE_EMBED, OP_EMBED, .embed = {w->table, .out = w->looked_up});
        pass->has_per_layer_lookups = true;
    }
    pass_project(pass, STAGE_EMBED, w->embedded, (backend_norm){0}, w->projection, w->projected);
    PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {w->projected, w->projection_norm, .out = w->input});
    PASS_SUBMIT(pass, STAGE_EMBED, OP_BLEND,
                .blend = {w->looked_up, w->input, sqrtf(0.5f), sqrtf(0.5f * (float)e->size), e->base.block * e->size});
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const block_weights *w = self->weights;
    make_input((const per_layer_embedding_layer *)self->description, w, pass);
    pass_project(pass, STAGE_EMBED, pass->x, (backend_norm){0}, w->gate, w->projected);
    PASS_SUBMIT(pass, STAGE_EMBED, OP_GATE, .gate = {w->projected, w->input, GATING_GELU});
    pass_project(pass, STAGE_EMBED, w->input, (backend_norm){0}, w->up, w->output);
    PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {w->output, w->output_norm, pass->x, .adds = true});
}

const layer_kind per_layer_embedding_kind = {
    .description_size = sizeof(per_layer_embedding_layer),
    .weights_size = sizeof(block_weights),
    .list_tensors = list_tensors,
    .load = load,
    .run = run,
};
