#include "layers/head_input.h"

#include "layers/pass.h"

typedef struct {
    backend_linear fc;
    backend_norm hidden_norm, embedding_norm;
    backend_buffer *normalised; /* MTP: [rows, width] */
    backend_buffer *paired;     /* MTP: [rows, 2 * width] */
    uint32_t width;
} input_weights;

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    input_weights *w = weights;
    w->fc = load_linear(loader, tensors->at[HEAD_INPUT_FC]);
    w->hidden_norm = load_norm(loader, self, tensors->at[HEAD_INPUT_HIDDEN_NORM]);
    if (self->kind != &mtp_input_kind) return;
    w->width = loader->model->width;
    w->embedding_norm = load_norm(loader, self, tensors->at[HEAD_INPUT_EMBEDDING_NORM]);
    w->normalised = load_buffer(loader, "branch", w->width);
    w->paired = load_buffer(loader, "embedding and context", 2 * w->width);
}

/* ---- MTP ---- */

static void list_mtp_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t width = model->width;
    specs[HEAD_INPUT_FC] = matrix_spec("eh_proj.weight", "fc.weight", width, 2 * width, BIAS_NONE);
    specs[HEAD_INPUT_HIDDEN_NORM] = norm_spec(self, "hnorm.weight", "pre_fc_norm_hidden.weight", width);
    specs[HEAD_INPUT_EMBEDDING_NORM] = norm_spec(self, "enorm.weight", "pre_fc_norm_embedding.weight", width);
}

static void put_half(const input_weights *w, layer_pass *pass, backend_norm norm, uint32_t half) {
    PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {pass->x, norm, .out = w->normalised});
    PASS_SUBMIT(pass, STAGE_EMBED, OP_COPY_COLUMNS, .copy_columns = {w->normalised, w->paired, half * w->width});
}

static void run_mtp(const loaded_layer *self, layer_pass *pass) {
    const input_weights *w = self->weights;
    put_half(w, pass, w->embedding_norm, 0);
    PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {pass->context, pass->context_norm, .out = pass->x});
    put_half(w, pass, w->hidden_norm, 1);
    pass_project(pass, STAGE_EMBED, w->paired, (backend_norm){0}, w->fc, pass->x);
}

const layer_kind mtp_input_kind = {
    .description_size = sizeof(layer),
    .weights_size = sizeof(input_weights),
    .list_tensors = list_mtp_tensors,
    .load = load,
    .run = run_mtp,
};

/* ---- DFlash ---- */

static void list_dflash_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t width = model->width, taps = ((const dflash_input_layer *)self)->taps;
    specs[HEAD_INPUT_FC] = matrix_spec("fc.weight", "fc.weight", width, taps * width, BIAS_NONE);
    specs[HEAD_INPUT_HIDDEN_NORM] = norm_spec(self, "enc.output_norm.weight", "hidden_norm.weight", width);
}

static void take_dflash_context(const loaded_layer *self, layer_pass *pass) {
    const input_weights *w = self->weights;
    pass_project(pass, STAGE_EMBED, pass->context, (backend_norm){0}, w->fc, pass->x);
    pass->context_norm = w->hidden_norm;
}

const layer_kind dflash_input_kind = {
    .description_size = sizeof(dflash_input_layer),
    .weights_size = sizeof(input_weights),
    .list_tensors = list_dflash_tensors,
    .load = load,
    .take_context = take_dflash_context,
};
