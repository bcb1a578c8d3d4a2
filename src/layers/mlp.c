#include "layers/mlp.h"

#include "base/mem.h"
#include "layers/branch.h"

enum { GATE = BRANCH_TENSORS, UP, DOWN };

typedef struct {
    branch_weights branch;
    backend_linear gate, up, down;
    backend_buffer *hidden; /* [rows, the layer's width] */
} mlp_weights;

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const mlp_layer *m = (const mlp_layer *)self;
    branch_list_tensors(self, model, BRANCH_FEED_FORWARD, specs);
    if (ffn_is_gated(m->activation))
        specs[GATE] = matrix_spec("ffn_gate.weight", "mlp.gate_proj.weight", m->width, model->width, m->bias);
    specs[UP] = matrix_spec("ffn_up.weight", "mlp.up_proj.weight", m->width, model->width, m->bias);
    specs[DOWN] = matrix_spec("ffn_down.weight", "mlp.down_proj.weight", model->width, m->width, m->bias);
}

static void summarize(const layer *self, model_summary *summary) {
    summary->ffn_width = MAX(summary->ffn_width, ((const mlp_layer *)self)->width);
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    mlp_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    w->up = load_linear(loader, tensors->at[UP]);
    w->gate = load_linear(loader, tensors->at[GATE]);
    w->down = load_linear(loader, tensors->at[DOWN]);
    w->hidden = load_buffer(loader, "hidden", ((const mlp_layer *)self)->width);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const mlp_layer *m = (const mlp_layer *)self->description;
    const mlp_weights *w = self->weights;
    branch_input in = branch_enter(&m->base, &w->branch, pass, STAGE_FFN_UP);
    PASS_SUBMIT(pass, STAGE_FFN_UP, OP_FFN_UP,
                .ffn_up = {in.rows, in.norm, m->activation, w->up, w->gate, w->hidden, m->clamp});
    branch_leave(&m->base, &w->branch, pass, STAGE_FFN_DOWN, w->hidden, w->down);
}

const layer_kind mlp_kind = {
    .description_size = sizeof(mlp_layer),
    .weights_size = sizeof(mlp_weights),
    .list_tensors = list_tensors,
    .summarize = summarize,
    .load = load,
    .run = run,
};
