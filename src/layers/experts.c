#include "layers/experts.h"

#include <inttypes.h>

#include "base/mem.h"
#include "layers/branch.h"

enum { ROUTER = BRANCH_TENSORS, GATES, UPS, DOWNS, SHARED_ROUTER, SHARED_GATE, SHARED_UP, SHARED_DOWN };

typedef struct {
    backend_norm norm;
    backend_linear router;
    backend_experts experts;
    backend_buffer *scores; /* [rows, experts] */
} experts_weights;

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    const experts_layer *e = (const experts_layer *)self;
    if (e->routed.used > e->routed.count)
        return error_set(error, PL_ERR_FORMAT, "a token cannot use %" PRIu32 " of %" PRIu32 " experts", e->routed.used,
                         e->routed.count);
    if (model->width % OP_WIDTH_UNIT || e->routed.width % OP_WIDTH_UNIT || e->shared_width % OP_WIDTH_UNIT)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a mixture of experts whose widths are not multiples of %d is not supported", OP_WIDTH_UNIT);
    if (!branch_is_plain(self))
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a norm, a gain or a convolution of the experts' output is not supported");
    return PL_OK;
}

static tensor_spec stack_spec(const char *role, const char *in_folder, uint32_t count, uint32_t outputs,
                              uint32_t inputs) {
    tensor_spec spec = matrix_spec(role, in_folder, count * outputs, inputs, BIAS_NONE);
    spec.experts = count;
    return spec;
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const experts_layer *e = (const experts_layer *)self;
    uint32_t width = model->width, count = e->routed.count, hidden = e->routed.width, shared = e->shared_width;
    branch_list_tensors(self, model, BRANCH_FEED_FORWARD, specs);
    specs[ROUTER] = matrix_spec("ffn_gate_inp.weight", "mlp.gate.weight", count, width, BIAS_NONE);
    specs[ROUTER].use = TENSOR_ROUTER;
    specs[GATES] = stack_spec("ffn_gate_exps.weight", "mlp.experts.gate_proj", count, hidden, width);
    specs[UPS] = stack_spec("ffn_up_exps.weight", "mlp.experts.up_proj", count, hidden, width);
    specs[DOWNS] = stack_spec("ffn_down_exps.weight", "mlp.experts.down_proj", count, width, hidden);
    specs[GATES].paired_names = specs[UPS].paired_names =
        (tensor_names){"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"};
    specs[UPS].paired_half = 1;
    if (!shared) return;

    specs[SHARED_ROUTER] = vector_spec("ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight", width);
    specs[SHARED_ROUTER].other_shape = (tensor_shape){{1, width}};
    specs[SHARED_GATE] =
        matrix_spec("ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight", shared, width, BIAS_NONE);
    specs[SHARED_UP] = matrix_spec("ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight", shared, width, BIAS_NONE);
    specs[SHARED_DOWN] =
        matrix_spec("ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight", width, shared, BIAS_NONE);
}

static void summarize(const layer *self, model_summary *summary) {
    const experts_layer *e = (const experts_layer *)self;
    summary->experts = MAX(summary->experts, e->routed.count);
    summary->experts_used = MAX(summary->experts_used, e->routed.used);
    summary->expert_width = MAX(summary->expert_width, e->routed.width);
    summary->ffn_width = MAX(summary->ffn_width, e->shared_width);
}

static backend_ffn load_ffn(layer_loader *loader, weight_pair up, weight_pair gate, weight_pair down) {
    backend_ffn ffn = {.up = load_matrix(loader, up.weight)};
    ffn.gate = load_matrix(loader, gate.weight);
    ffn.down = load_matrix(loader, down.weight);
    return ffn;
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const weight_pair *at = tensors->at;
    experts_weights *w = weights;
    w->norm = load_norm(loader, self, at[BRANCH_NORM]);
    w->router = load_linear(loader, at[ROUTER]);
    w->experts.shape = ((const experts_layer *)self)->routed;
    w->experts.routed = load_ffn(loader, at[UPS], at[GATES], at[DOWNS]);
    w->experts.shared = load_ffn(loader, at[SHARED_UP], at[SHARED_GATE], at[SHARED_DOWN]);
    w->experts.shared_router = load_vector(loader, at[SHARED_ROUTER].weight);
    w->scores = load_buffer(loader, "experts' scores", w->experts.shape.count);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const experts_weights *w = self->weights;
    pass_project(pass, STAGE_EXPERTS, pass->x, w->norm, w->router, w->scores);
    PASS_SUBMIT(pass, STAGE_EXPERTS, OP_EXPERTS, .experts = {pass->x, w->scores, w->norm, w->experts});
}

const layer_kind experts_kind = {
    .description_size = sizeof(experts_layer),
    .weights_size = sizeof(experts_weights),
    .check = check,
    .list_tensors = list_tensors,
    .summarize = summarize,
    .load = load,
    .run = run,
};
