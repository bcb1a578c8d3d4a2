#include "layers/eagle_input.h"

#include "layers/pair.h"

/* ---- Fusing the target's hidden states ---- */

enum { FC, FC_NORM };

typedef struct {
    backend_linear fc;
    backend_norm norm;
    backend_buffer *fused; /* [rows, width] */
} fusion_weights;

static void list_fusion_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const eagle_fusion_layer *f = (const eagle_fusion_layer *)self;
    specs[FC] = matrix_spec("fc.weight", "fc.weight", model->width, f->context_width, BIAS_NONE);
    if (f->norms_first)
        specs[FC_NORM] = norm_spec(self, "enc.output_norm.weight", "input_norm.weight", f->context_width);
}

static void load_fusion(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    fusion_weights *w = weights;
    w->fc = load_linear(loader, tensors->at[FC]);
    if (((const eagle_fusion_layer *)self)->norms_first) w->norm = load_norm(loader, self, tensors->at[FC_NORM]);
    w->fused = load_buffer(loader, "fused context", loader->model->width);
}

static void run_fusion(const loaded_layer *self, layer_pass *pass) {
    const fusion_weights *w = self->weights;
    if (pass->is_chained) return;
    pass_project(pass, STAGE_EMBED, pass->context, w->norm, w->fc, w->fused);
    pass->context = w->fused;
}

const layer_kind eagle_fusion_kind = {
    .description_size = sizeof(eagle_fusion_layer),
    .weights_size = sizeof(fusion_weights),
    .list_tensors = list_fusion_tensors,
    .load = load_fusion,
    .run = run_fusion,
};

/* ---- Pairing them with the embedding ---- */

enum { EMBEDDING_NORM, STATE_NORM };

typedef struct {
    backend_norm embedding_norm, state_norm;
    pair_buffers pair;
} pairing_weights;

static void list_pairing_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    specs[EMBEDDING_NORM] = norm_spec(self, "attn_norm.weight", "input_layernorm.weight", model->width);
    specs[STATE_NORM] = norm_spec(self, "attn_norm_2.weight", "hidden_norm.weight", model->width);
}

static void load_pairing(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    pairing_weights *w = weights;
    w->embedding_norm = load_norm(loader, self, tensors->at[EMBEDDING_NORM]);
    w->state_norm = load_norm(loader, self, tensors->at[STATE_NORM]);
    w->pair = load_pair(loader, loader->model->width);
}

static void run_pairing(const loaded_layer *self, layer_pass *pass) {
    const pairing_weights *w = self->weights;
    pair_put_norm(&w->pair, pass, PAIR_EMBEDDING, pass->x, w->embedding_norm);
    pair_put_norm(&w->pair, pass, PAIR_STATE, pass->context, w->state_norm);
    pass->pair = w->pair.both;
    bool norms_residual = ((const eagle_pairing_layer *)self->description)->norms_residual;
    PASS_SUBMIT(pass, STAGE_EMBED, OP_COPY_COLUMNS,
                .copy_columns = {norms_residual ? w->pair.normalised : pass->context, .out = pass->x});
}

const layer_kind eagle_pairing_kind = {
    .description_size = sizeof(eagle_pairing_layer),
    .weights_size = sizeof(pairing_weights),
    .list_tensors = list_pairing_tensors,
    .load = load_pairing,
    .run = run_pairing,
};
