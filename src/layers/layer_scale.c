#include "layers/layer_scale.h"

#include "layers/pass.h"

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    (void)self, (void)model;
    specs[0] = vector_spec("layer_output_scale.weight", "layer_scalar", 1);
    specs[0].other_gguf_name = "layer_scalar";
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    (void)self;
    *(float *)weights = load_scalar(loader, tensors->at[0].weight);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    PASS_SUBMIT(pass, pass->last_stage, OP_SCALE, .scale = {pass->x, .gain = *(const float *)self->weights});
}

const layer_kind layer_scale_kind = {
    .description_size = sizeof(layer),
    .weights_size = sizeof(float),
    .list_tensors = list_tensors,
    .load = load,
    .run = run,
};
