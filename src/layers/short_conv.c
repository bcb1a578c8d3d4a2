#include "layers/short_conv.h"

#include <inttypes.h>

#include "layers/branch.h"

/* A file holds the first three as one tensor, in this order. */
enum { INPUT_GATE = BRANCH_TENSORS, OUTPUT_GATE, INPUT, FILTERS, OUT };

typedef struct {
    branch_weights branch;
    backend_linear input_gate, output_gate, input, out;
    backend_conv conv;
    backend_buffer *input_gates, *output_gates, *inputs; /* [rows, width] */
} short_conv_weights;

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    (void)model;
    const conv_config *sizes = &((const short_conv_layer *)self)->sizes;
    if (sizes->taps < 2) return error_set(error, PL_ERR_UNSUPPORTED, "a convolution of one position is not supported");
    if (sizes->channels % OP_NARROW_UNIT)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a convolution of %" PRIu32 " channels is not supported; they must be a multiple of %d",
                         sizes->channels, OP_NARROW_UNIT);
    return PL_OK;
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const short_conv_layer *c = (const short_conv_layer *)self;
    uint32_t width = model->width, channels = c->sizes.channels;
    branch_list_tensors(self, model, BRANCH_MIXER, specs);
    specs[INPUT_GATE] = specs[OUTPUT_GATE] = specs[INPUT] =
        matrix_spec("shortconv.in_proj.weight", "conv.in_proj.weight", channels, width, c->bias);
    specs[FILTERS] = filters_spec("shortconv.conv.weight", "conv.conv.weight", channels, c->sizes.taps, c->bias);
    specs[OUT] = matrix_spec("shortconv.out_proj.weight", "conv.out_proj.weight", width, channels, c->bias);
}

static layer_state state(const layer *self, kv_type kv) {
    (void)kv;
    return (layer_state){KEEPS_RECURRENT, .shape = {STATE_SHORT_CONV, .conv = ((const short_conv_layer *)self)->sizes}};
}

static void summarize(const layer *self, model_summary *summary) {
    (void)self;
    summary->recurrent_layers++;
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const conv_config sizes = ((const short_conv_layer *)self)->sizes;
    const weight_pair *at = tensors->at;
    short_conv_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    w->input_gate = load_linear(loader, at[INPUT_GATE]);
    w->output_gate = load_linear(loader, at[OUTPUT_GATE]);
    w->input = load_linear(loader, at[INPUT]);
    w->conv = load_conv(loader, sizes, at[FILTERS]);
    w->out = load_linear(loader, at[OUT]);

    w->input_gates = load_buffer(loader, "convolution's input gates", sizes.channels);
    w->output_gates = load_buffer(loader, "convolution's output gates", sizes.channels);
    w->inputs = load_buffer(loader, "convolution's inputs", sizes.channels);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const short_conv_weights *w = self->weights;
    branch_input in = branch_enter(self->description, &w->branch, pass, STAGE_QKV);
    PASS_SUBMIT(pass, STAGE_QKV, OP_PROJECT,
                .project = {in.rows,
                            in.norm,
                            3,
                            {w->input_gate, w->output_gate, w->input},
                            .outs = {w->input_gates, w->output_gates, w->inputs}});
    PASS_SUBMIT(pass, STAGE_RECURRENCE, OP_SHORT_CONV,
                .short_conv = {w->conv, self->pool, self->index_in_pool, NULL, w->inputs, w->input_gates,
                               .output_gates = w->output_gates});
    branch_leave(self->description, &w->branch, pass, STAGE_ATTENTION_OUT, w->output_gates, w->out);
}

static void keep_rows(const loaded_layer *self, layer_pass *pass, const uint32_t *kept) {
    const short_conv_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_RECURRENCE, OP_SHORT_CONV,
                .short_conv = {w->conv, self->pool, self->index_in_pool, .kept = kept});
}

const layer_kind short_conv_kind = {
    .description_size = sizeof(short_conv_layer),
    .weights_size = sizeof(short_conv_weights),
    .check = check,
    .list_tensors = list_tensors,
    .state = state,
    .summarize = summarize,
    .load = load,
    .run = run,
    .keep_rows = keep_rows,
};
