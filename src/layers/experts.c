#include "layers/experts.h"

#include <inttypes.h>

#include "base/mem.h"
#include "layers/branch.h"

enum {
    ROUTER = BRANCH_TENSORS,
    GATES,
    UPS,
    DOWNS,
    SHARED_ROUTER,
    SHARED_GATE,
    SHARED_UP,
    SHARED_DOWN,
    ROUTER_NORM,
    SELECTION_BIAS,
    EXPERT_SCALES,
    TO_LATENT,
    FROM_LATENT,
    ROUTED_NORM,
    ROUTED_OUTPUT_NORM,
    SHARED_OUTPUT_NORM,
    TENSORS
};

_Static_assert((int)TENSORS <= (int)LAYER_MAX_TENSORS, "the specs fit");

typedef struct {
    branch_weights branch;
    backend_norm router_norm, routed_norm, routed_output_norm, shared_output_norm;
    backend_linear router, to_latent, from_latent;
    backend_experts experts;
    backend_ffn shared_apart;
    backend_buffer *logits; /* [rows, experts] */
    backend_buffer *latent; /* [rows, latent_width] */
    backend_buffer *hidden; /* [rows, shared_width], for a shared expert that runs apart */
    backend_buffer *part;   /* [rows, width]: a part's output, before its norm */
} experts_weights;

/* The shared expert runs with the others, in one operation, unless its input or its output differs from theirs. */
static bool runs_shared_apart(const experts_layer *e) {
    return e->shared_width && (e->latent_width || e->norms_each_part);
}

static pl_status check_routing(const expert_config *routed, pl_error *error) {
    uint32_t reachable = routed->count;
    if (routed->groups > 1) {
        uint32_t size = routed->count / routed->groups;
        if (routed->count % routed->groups || size < 2 || routed->groups_used > routed->groups)
            return error_set(error, PL_ERR_FORMAT,
                             "a token cannot use %" PRIu32 " of %" PRIu32 " equal groups of %" PRIu32 " experts",
                             routed->groups_used, routed->groups, routed->count);
        reachable = routed->groups_used * size;
    }
    if (routed->used <= reachable) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "a token cannot use %" PRIu32 " of %" PRIu32 " experts", routed->used,
                     reachable);
}

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    const experts_layer *e = (const experts_layer *)self;
    TRY(check_routing(&e->routed, error));
    if ((model->width | e->routed.width | e->shared_width | e->latent_width) % OP_WIDTH_UNIT)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a mixture of experts whose widths are not multiples of %d is not supported", OP_WIDTH_UNIT);
    if (e->routed.scoring == SCORING_SOFTMAX &&
        (e->has_selection_bias || e->routed.groups_used < e->routed.groups || e->routed.logit_cap != 0))
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "softmax routing with a selection bias, groups of experts or capped logits is not supported");
    if ((e->latent_width && e->norms_each_part) || (e->gates_shared && runs_shared_apart(e)))
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "only one of latent experts, a norm of each part and a gated shared expert is supported");
    return PL_OK;
}

/* ---- Tensors ---- */

static void list_router(const experts_layer *e, uint32_t width, tensor_spec *specs) {
    uint32_t count = e->routed.count;
    specs[ROUTER] = matrix_spec("ffn_gate_inp.weight", "mlp.gate.weight", count, width, e->router_bias);
    specs[ROUTER].use = TENSOR_ROUTER;
    if (e->router_has_norm) specs[ROUTER_NORM] = norm_spec(&e->base, "ffn_gate_inp.scale", "router.scale", width);
    if (e->has_expert_scales)
        specs[EXPERT_SCALES] = vector_spec("ffn_down_exps.scale", "router.per_expert_scale", count);
    if (!e->has_selection_bias) return;
    specs[SELECTION_BIAS] = vector_spec("exp_probs_b.bias", "mlp.gate.e_score_correction_bias", count);
    specs[SELECTION_BIAS].other_folder_name = "mlp.experts.e_score_correction_bias";
}

static tensor_spec stack_spec(const experts_layer *e, const char *role, const char *in_folder, uint32_t outputs,
                              uint32_t inputs) {
    tensor_spec spec = matrix_spec(role, in_folder, e->routed.count * outputs, inputs, e->expert_bias);
    spec.experts = e->routed.count;
    spec.folder_transposes = e->folder_transposes;
    spec.pair_interleaves = e->pair_interleaves;
    return spec;
}

static void list_routed(const experts_layer *e, uint32_t width, tensor_spec *specs) {
    uint32_t hidden = e->routed.width;
    specs[UPS] = stack_spec(e, "ffn_up_exps.weight", "mlp.experts.up_proj", hidden, width);
    specs[DOWNS] = stack_spec(e, "ffn_down_exps.weight", "mlp.experts.down_proj", width, hidden);
    if (!ffn_is_gated(e->routed.activation)) return;
    specs[GATES] = stack_spec(e, "ffn_gate_exps.weight", "mlp.experts.gate_proj", hidden, width);
    specs[GATES].paired_names = specs[UPS].paired_names =
        (tensor_names){"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"};
    specs[UPS].paired_half = 1;
}

static void list_shared(const experts_layer *e, uint32_t width, tensor_spec *specs) {
#define SHARED_SPEC(index, name, outputs, inputs)                                                                      \
    (specs[index] = matrix_spec("ffn_" name "_shexp.weight", "mlp.shared_expert." name "_proj.weight", outputs,        \
                                inputs, e->dense_bias),                                                                \
     specs[index].other_folder_name = "mlp.shared_experts." name "_proj.weight")
    if (ffn_is_gated(e->routed.activation)) SHARED_SPEC(SHARED_GATE, "gate", e->shared_width, width);
    SHARED_SPEC(SHARED_UP, "up", e->shared_width, width);
    SHARED_SPEC(SHARED_DOWN, "down", width, e->shared_width);
#undef SHARED_SPEC
    specs[SHARED_GATE].merges_lora = specs[SHARED_UP].merges_lora = specs[SHARED_DOWN].merges_lora =
        !runs_shared_apart(e);
    if (!e->gates_shared) return;
    specs[SHARED_ROUTER] = vector_spec("ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight", width);
    specs[SHARED_ROUTER].other_shape = (tensor_shape){{1, width}};
    specs[SHARED_ROUTER].merges_lora = true;
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const experts_layer *e = (const experts_layer *)self;
    uint32_t width = model->width, latent = e->latent_width;
    branch_list_tensors(self, model, BRANCH_FEED_FORWARD, specs);
    list_router(e, width, specs);
    list_routed(e, latent ? latent : width, specs);
    if (e->shared_width) list_shared(e, width, specs);
    if (latent) {
        specs[TO_LATENT] =
            matrix_spec("ffn_latent_down.weight", "mlp.fc1_latent_proj.weight", latent, width, e->dense_bias);
        specs[FROM_LATENT] =
            matrix_spec("ffn_latent_up.weight", "mlp.fc2_latent_proj.weight", width, latent, e->dense_bias);
    }
    if (!e->norms_each_part) return;
    specs[ROUTED_NORM] = norm_spec(self, "pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight", width);
    specs[ROUTED_OUTPUT_NORM] = norm_spec(self, "post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight", width);
    if (e->shared_width)
        specs[SHARED_OUTPUT_NORM] =
            norm_spec(self, "post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight", width);
}

static void summarize(const layer *self, model_summary *summary) {
    const experts_layer *e = (const experts_layer *)self;
    summary->experts = MAX(summary->experts, e->routed.count);
    summary->experts_used = MAX(summary->experts_used, e->routed.used);
    summary->expert_width = MAX(summary->expert_width, e->routed.width);
    summary->shared_width = MAX(summary->shared_width, e->shared_width);
}

expert_stacks experts_routed_stacks(const layer *l, const layer_tensors *tensors) {
    if (l->kind != &experts_kind) return (expert_stacks){0};
    const weight_pair *at = tensors->at;
    return (expert_stacks){
        {[STACK_UP] = at[UPS].weight, [STACK_GATE] = at[GATES].weight, [STACK_DOWN] = at[DOWNS].weight},
        ((const experts_layer *)l)->routed.count};
}

static backend_ffn load_ffn(layer_loader *loader, weight_pair up, weight_pair gate, weight_pair down) {
    backend_ffn ffn = {.up = load_linear(loader, up)};
    ffn.gate = load_linear(loader, gate);
    ffn.down = load_linear(loader, down);
    return ffn;
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const experts_layer *e = (const experts_layer *)self;
    const weight_pair *at = tensors->at;
    experts_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    w->router_norm = load_norm(loader, self, at[ROUTER_NORM]);
    w->router = load_linear(loader, at[ROUTER]);
    w->logits = load_buffer(loader, "router's logits", e->routed.count);

    w->experts.shape = e->routed;
    w->experts.routed.up.bias = load_vector(loader, at[UPS].bias);
    w->experts.routed.gate.bias = load_vector(loader, at[GATES].bias);
    w->experts.routed.down.bias = load_vector(loader, at[DOWNS].bias);
    const expert_stacks stacks = experts_routed_stacks(self, tensors);
    load_experts(loader, &stacks, &w->experts);
    w->experts.selection_bias = load_vector(loader, at[SELECTION_BIAS].weight);
    w->experts.scales = load_vector(loader, at[EXPERT_SCALES].weight);

    *(runs_shared_apart(e) ? &w->shared_apart : &w->experts.shared) =
        load_ffn(loader, at[SHARED_UP], at[SHARED_GATE], at[SHARED_DOWN]);
    w->experts.shared_router = load_vector(loader, at[SHARED_ROUTER].weight);
    if (runs_shared_apart(e)) w->hidden = load_buffer(loader, "hidden", e->shared_width);

    w->to_latent = load_linear(loader, at[TO_LATENT]);
    w->from_latent = load_linear(loader, at[FROM_LATENT]);
    w->latent = load_buffer(loader, "experts' latent", e->latent_width);

    w->routed_norm = load_norm(loader, self, at[ROUTED_NORM]);
    w->routed_output_norm = load_norm(loader, self, at[ROUTED_OUTPUT_NORM]);
    w->shared_output_norm = load_norm(loader, self, at[SHARED_OUTPUT_NORM]);
    if (e->norms_each_part) w->part = load_buffer(loader, "experts' part", loader->model->width);
}

/* ---- Running ---- */

typedef struct {
    backend_buffer *rows;
    bool adds;
} destination;

static void project_to(layer_pass *pass, const backend_buffer *in, backend_linear linear, destination out) {
    PASS_SUBMIT(pass, STAGE_EXPERTS, OP_PROJECT,
                .project = {in, .count = 1, .linears = {linear}, .outs = {out.rows}, .adds = out.adds});
}

static void mix(const experts_weights *w, layer_pass *pass, branch_input in, destination out) {
    PASS_SUBMIT(pass, STAGE_EXPERTS, OP_EXPERTS,
                .experts = {in.rows, w->logits, in.norm, w->experts, out.rows, out.adds});
}

static void run_routed(const experts_layer *e, const experts_weights *w, layer_pass *pass, branch_input in,
                       destination out) {
    if (e->latent_width) {
        pass_project(pass, STAGE_EXPERTS, in.rows, in.norm, w->to_latent, w->latent);
        mix(w, pass, (branch_input){.rows = w->latent}, (destination){.rows = w->latent});
        project_to(pass, w->latent, w->from_latent, out);
    } else if (e->norms_each_part) {
        mix(w, pass, (branch_input){in.rows, w->routed_norm}, (destination){.rows = w->part});
        PASS_SUBMIT(pass, STAGE_EXPERTS, OP_NORM, .norm = {w->part, w->routed_output_norm, out.rows, .adds = out.adds});
    } else {
        mix(w, pass, in, out);
    }
}

static void add_shared(const experts_layer *e, const experts_weights *w, layer_pass *pass, backend_buffer *sum) {
    project_to(pass, w->hidden, w->shared_apart.down,
               e->norms_each_part ? (destination){.rows = w->part} : (destination){sum, .adds = true});
    if (e->norms_each_part)
        PASS_SUBMIT(pass, STAGE_EXPERTS, OP_NORM, .norm = {w->part, w->shared_output_norm, sum, .adds = true});
}

/* The output may be the input, so everything that reads the input comes before the routed experts. */
static void run(const loaded_layer *self, layer_pass *pass) {
    const experts_layer *e = (const experts_layer *)self->description;
    const experts_weights *w = self->weights;
    branch_input in = branch_enter(&e->base, &w->branch, pass, STAGE_EXPERTS);
    bool is_plain = branch_is_plain(&e->base);
    destination out = {is_plain ? pass->x : w->branch.scratch, .adds = is_plain};
    pass_project(pass, STAGE_EXPERTS, in.rows, e->router_has_norm ? w->router_norm : in.norm, w->router, w->logits);
    if (runs_shared_apart(e))
        PASS_SUBMIT(pass, STAGE_EXPERTS, OP_FFN_UP,
                    .ffn_up = {in.rows, in.norm, e->routed.activation, w->shared_apart.up, w->shared_apart.gate,
                               w->hidden, e->routed.clamp});
    run_routed(e, w, pass, in, out);
    if (runs_shared_apart(e)) add_shared(e, w, pass, out.rows);
    if (!is_plain) branch_add_scratch(&e->base, &w->branch, pass, STAGE_EXPERTS);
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
