#include "layers/branch.h"

/* One projection of the input gives each row the weights of both convolutions. */
enum { CONV_OF_INPUT, CONV_OF_OUTPUT, CONVOLUTIONS };

static uint32_t conv_weight_count(const layer *owner, const model_config *model) {
    const branch_settings *branch = &owner->branch;
    return branch->conv_taps ? CONVOLUTIONS * branch->conv_taps * model->width / branch->conv_group : 0;
}

void branch_list_tensors(const layer *owner, const model_config *model, branch_place place, tensor_spec *specs) {
    static const tensor_names names[][BRANCH_TENSORS] = {
        [BRANCH_MIXER] = {{"attn_norm.weight", "input_layernorm.weight"},
                          {"post_attention_norm.weight", "post_attention_layernorm.weight"},
                          {"attn_conv_base", "attention_conv.base_kernel"},
                          {"attn_conv_proj.weight", "attention_conv.kernel_projection.weight"}},
        [BRANCH_FEED_FORWARD] = {{"ffn_norm.weight", "post_attention_layernorm.weight"},
                                 {"post_ffw_norm.weight", "post_feedforward_layernorm.weight"},
                                 {"ffn_conv_base", "mlp_conv.base_kernel"},
                                 {"ffn_conv_proj.weight", "mlp_conv.kernel_projection.weight"}},
    };
#define NAMES(tensor) names[place][tensor].in_gguf, names[place][tensor].in_folder
    uint32_t width = model->width, taps = owner->branch.conv_taps;
    if (!owner->branch.reads_streams && !owner->branch.reads_pair)
        specs[BRANCH_NORM] = norm_spec(owner, NAMES(BRANCH_NORM), width);
    if (owner->branch.norms_output) specs[BRANCH_OUTPUT_NORM] = norm_spec(owner, NAMES(BRANCH_OUTPUT_NORM), width);
    if (!taps) return;
    specs[BRANCH_CONV_BASE] = vector_spec(NAMES(BRANCH_CONV_BASE), CONVOLUTIONS * taps * width);
    specs[BRANCH_CONV_BASE].other_shape = (tensor_shape){{CONVOLUTIONS, taps, width}};
    specs[BRANCH_CONV_PROJECTION] =
        matrix_spec(NAMES(BRANCH_CONV_PROJECTION), conv_weight_count(owner, model), width, BIAS_NONE);
#undef NAMES
}

branch_weights branch_load(const layer *owner, const layer_tensors *tensors, layer_loader *loader) {
    const branch_settings *branch = &owner->branch;
    uint32_t width = loader->model->width;
    branch_weights w = {.norm = load_norm(loader, owner, tensors->at[BRANCH_NORM])};
    if (branch->norms_output) w.output_norm = load_norm(loader, owner, tensors->at[BRANCH_OUTPUT_NORM]);
    if (branch->output_epsilon != 0) w.output_norm.epsilon = branch->output_epsilon;
    if (!branch_is_plain(owner)) w.scratch = load_buffer(loader, "branch", width);
    if (branch->norms_output && branch->output_gain != 0) w.normalised = load_buffer(loader, "branch's norm", width);
    if (!branch->conv_taps) return w;
    w.conv_base = load_vector(loader, tensors->at[BRANCH_CONV_BASE].weight);
    w.conv_projection = load_linear(loader, tensors->at[BRANCH_CONV_PROJECTION]);
    w.convolved = load_buffer(loader, "convolved", width);
    w.conv_weights = load_buffer(loader, "convolution's weights", conv_weight_count(owner, loader->model));
    return w;
}

static void convolve(const layer *owner, const branch_weights *w, layer_pass *pass, pass_stage stage, uint32_t which,
                     backend_buffer *out) {
    PASS_SUBMIT(pass, stage, OP_CONVOLVE,
                .convolve = {w->scratch, w->conv_base, w->conv_weights, owner->branch.conv_taps,
                             owner->branch.conv_group, which, out, .adds = which == CONV_OF_OUTPUT});
}

branch_input branch_enter(const layer *owner, const branch_weights *w, layer_pass *pass, pass_stage stage) {
    if (owner->branch.reads_streams) return (branch_input){.rows = pass->streams.mix};
    if (owner->branch.reads_pair) return (branch_input){.rows = pass->pair};
    if (!owner->branch.conv_taps) return (branch_input){pass->x, w->norm};
    PASS_SUBMIT(pass, stage, OP_NORM, .norm = {pass->x, w->norm, .out = w->scratch});
    pass_project(pass, stage, w->scratch, (backend_norm){0}, w->conv_projection, w->conv_weights);
    convolve(owner, w, pass, stage, CONV_OF_INPUT, w->convolved);
    return (branch_input){.rows = w->convolved};
}

void branch_add_scratch(const layer *owner, const branch_weights *w, layer_pass *pass, pass_stage stage) {
    const branch_settings *branch = &owner->branch;
    if (branch->reads_streams) {
        PASS_SUBMIT(pass, STAGE_STREAMS, OP_ADD_TO_STREAMS,
                    .add_to_streams = {w->scratch, pass->streams.shares, pass->streams.values, pass->x});
        return;
    }
    if (branch->conv_taps) {
        convolve(owner, w, pass, stage, CONV_OF_OUTPUT, pass->x);
        return;
    }
    bool has_gain = branch->output_gain != 0;
    if (branch->norms_output)
        PASS_SUBMIT(pass, stage, OP_NORM,
                    .norm = {w->scratch, w->output_norm, has_gain ? w->normalised : pass->x, .adds = !has_gain});
    if (has_gain)
        PASS_SUBMIT(
            pass, stage, OP_BLEND,
            .blend = {branch->norms_output ? w->normalised : w->scratch, pass->x, 1, .take = branch->output_gain});
}

void branch_leave(const layer *owner, const branch_weights *w, layer_pass *pass, pass_stage stage,
                  const backend_buffer *in, backend_linear projection) {
    bool is_plain = branch_is_plain(owner);
    PASS_SUBMIT(pass, stage, OP_PROJECT,
                .project = {in, .count = 1, .linears = {projection}, .outs = {is_plain ? pass->x : w->scratch},
                            .adds = is_plain});
    if (!is_plain) branch_add_scratch(owner, w, pass, stage);
}
