#include "layers/delta_net.h"

#include <inttypes.h>

#include "base/mem.h"
#include "layers/branch.h"

enum { QKV = BRANCH_TENSORS, GATE, STEP, STEP_BIAS, STRENGTH, STRENGTH_AND_STEP, FILTERS, RATE, NORM, OUT };

typedef struct {
    branch_weights branch;
    backend_linear gate, qkv, step, strength, out;
    backend_delta recurrence;
    backend_buffer *gates;             /* [rows, value_heads * head_dim]; the recurrence leaves its output here */
    backend_buffer *inputs;            /* [rows, channels]: the queries, keys and values */
    backend_buffer *steps, *strengths; /* [rows, value_heads] */
} delta_net_weights;

static const delta_config *sizes_of(const layer *self) {
    return &((const delta_net_layer *)self)->sizes;
}

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    (void)model;
    const delta_config *sizes = sizes_of(self);
    if (sizes->value_heads % sizes->key_heads)
        return error_set(error, PL_ERR_FORMAT, "%" PRIu32 " value heads cannot share %" PRIu32 " key heads evenly",
                         sizes->value_heads, sizes->key_heads);
    if (sizes->head_dim % OP_WIDTH_UNIT)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a linear attention head of %" PRIu32 " is not supported; it must be a multiple of %d",
                         sizes->head_dim, OP_WIDTH_UNIT);
    return PL_OK;
}

/* A folder keeps together the value heads that share a key head. They are the last `size` * value_heads of `total`. */
static head_grouping value_heads_in_folder(const delta_config *sizes, uint32_t total, uint32_t size) {
    return (head_grouping){total - sizes->value_heads * size, size, sizes->key_heads,
                           sizes->value_heads / sizes->key_heads};
}

/* The layer takes a value head for each key head in turn, as GGUF does. Newer GGUF files join the projections. */
static void lay_out_in_turn(const delta_config *sizes, tensor_spec *specs) {
    uint32_t heads = sizes->value_heads, values = heads * sizes->head_dim, channels = delta_channels(sizes);
    specs[QKV].folder_outputs = specs[FILTERS].folder_outputs = value_heads_in_folder(sizes, channels, sizes->head_dim);
    specs[GATE].folder_outputs = specs[OUT].folder_inputs = value_heads_in_folder(sizes, values, sizes->head_dim);
    specs[STEP].folder_outputs = specs[STEP_BIAS].folder_outputs = value_heads_in_folder(sizes, heads, 1);
    specs[STRENGTH].folder_outputs = specs[RATE].folder_outputs = value_heads_in_folder(sizes, heads, 1);

    specs[QKV].host = specs[GATE].host =
        (tensor_host){{.in_gguf = "attn_qkv_gate.weight"}, .outputs = channels + values};
    specs[GATE].host.first = channels;
    specs[STRENGTH].host = specs[STEP].host = (tensor_host){{.in_gguf = "ssm_beta_alpha.weight"}, .outputs = 2 * heads};
    specs[STEP].host.first = heads;
}

/* For each key head, a folder and older GGUF files hold its query, its key, its values and their gates together. Every
 * file holds its strengths and then its steps together. */
static void lay_out_in_groups(const delta_config *sizes, tensor_spec *specs) {
    uint32_t dim = sizes->head_dim, values = sizes->value_heads / sizes->key_heads * dim;
    const tensor_names names = {"ssm_in.weight", "linear_attn.in_proj_qkvz.weight"};
    uint32_t outputs = specs[QKV].outputs + specs[GATE].outputs;
    specs[QKV].host = (tensor_host){names, outputs, 0, sizes->key_heads, .shares = {dim, dim, values}};
    specs[GATE].host = (tensor_host){names, outputs, 2 * dim + values, sizes->key_heads, .shares = {values}};
    specs[STRENGTH_AND_STEP] = matrix_spec("ssm_ba.weight", "linear_attn.in_proj_ba.weight", 2 * sizes->value_heads,
                                           specs[STEP].inputs, BIAS_NONE);
    specs[STRENGTH] = specs[STEP] = (tensor_spec){0};
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const delta_config *sizes = sizes_of(self);
    uint32_t width = model->width, heads = sizes->value_heads, values = heads * sizes->head_dim;
    uint32_t channels = delta_channels(sizes);
    branch_list_tensors(self, model, BRANCH_MIXER, specs);
    specs[QKV] = matrix_spec("attn_qkv.weight", "linear_attn.in_proj_qkv.weight", channels, width, BIAS_NONE);
    specs[GATE] = matrix_spec("attn_gate.weight", "linear_attn.in_proj_z.weight", values, width, BIAS_NONE);
    specs[STEP] = matrix_spec("ssm_alpha.weight", "linear_attn.in_proj_a.weight", heads, width, BIAS_NONE);
    specs[STEP_BIAS] = vector_spec("ssm_dt.bias", "linear_attn.dt_bias", heads);
    specs[STEP_BIAS].other_gguf_name = "ssm_dt"; /* Ollama's */
    specs[STRENGTH] = matrix_spec("ssm_beta.weight", "linear_attn.in_proj_b.weight", heads, width, BIAS_NONE);
    specs[FILTERS] = filters_spec("ssm_conv1d.weight", "linear_attn.conv1d.weight", channels, sizes->taps, BIAS_NONE);
    specs[RATE] = vector_spec("ssm_a", "linear_attn.A_log", heads);
    specs[RATE].folder_values = VALUES_MINUS_EXP;
    specs[NORM] = norm_spec(self, "ssm_norm.weight", "linear_attn.norm.weight", sizes->head_dim);
    specs[NORM].folder_values = VALUES_AS_STORED; /* unlike the family's other norms */
    specs[OUT] = matrix_spec("ssm_out.weight", "linear_attn.out_proj.weight", width, values, BIAS_NONE);
    if (((const delta_net_layer *)self)->groups_heads)
        lay_out_in_groups(sizes, specs);
    else
        lay_out_in_turn(sizes, specs);
}

static layer_state state(const layer *self, kv_type kv) {
    (void)kv;
    return (layer_state){KEEPS_RECURRENT, .shape = {STATE_DELTA_NET, .delta = *sizes_of(self)}};
}

static void summarize(const layer *self, model_summary *summary) {
    summary->recurrent_layers++;
    summary->recurrent_heads = MAX(summary->recurrent_heads, sizes_of(self)->value_heads);
    summary->recurrent_head_dim = MAX(summary->recurrent_head_dim, sizes_of(self)->head_dim);
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const delta_net_layer *net = (const delta_net_layer *)self;
    const delta_config *sizes = &net->sizes;
    const weight_pair *at = tensors->at;
    delta_net_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    w->gate = load_linear(loader, at[GATE]);
    w->qkv = load_linear(loader, at[QKV]);
    w->step = load_linear(loader, (weight_pair){at[STEP].weight, at[STEP_BIAS].weight, at[STEP].adapter});
    w->strength = load_linear(loader, at[STRENGTH]);
    if (net->groups_heads) {
        uint32_t sharing = sizes->value_heads / sizes->key_heads;
        w->strength.matrix = load_alternate_rows(loader, at[STRENGTH_AND_STEP], sharing, 0);
        w->step.matrix = load_alternate_rows(loader, at[STRENGTH_AND_STEP], sharing, 1);
    }
    w->recurrence.shape = *sizes;
    w->recurrence.groups_heads = net->groups_heads;
    w->recurrence.gates_by_sigmoid = net->gates_by_sigmoid;
    w->recurrence.taps = load_filters(loader, at[FILTERS].weight);
    w->recurrence.rates = load_vector(loader, at[RATE].weight);
    w->recurrence.norm = load_norm(loader, self, at[NORM]);
    w->out = load_linear(loader, at[OUT]);

    w->gates = load_buffer(loader, "delta net's gates", sizes->value_heads * sizes->head_dim);
    w->inputs = load_buffer(loader, "delta net's inputs", delta_channels(sizes));
    w->steps = load_buffer(loader, "delta net's steps", sizes->value_heads);
    w->strengths = load_buffer(loader, "delta net's strengths", sizes->value_heads);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const delta_net_weights *w = self->weights;
    branch_input in = branch_enter(self->description, &w->branch, pass, STAGE_QKV);
    PASS_SUBMIT(pass, STAGE_QKV, OP_PROJECT,
                .project = {in.rows,
                            in.norm,
                            4,
                            {w->gate, w->qkv, w->step, w->strength},
                            .outs = {w->gates, w->inputs, w->steps, w->strengths}});
    PASS_SUBMIT(
        pass, STAGE_RECURRENCE, OP_DELTA_NET,
        .delta_net = {w->inputs, w->steps, w->strengths, w->gates, w->recurrence, self->pool, self->index_in_pool});
    branch_leave(self->description, &w->branch, pass, STAGE_ATTENTION_OUT, w->gates, w->out);
}

static void keep_rows(const loaded_layer *self, layer_pass *pass, const uint32_t *kept) {
    const delta_net_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_RECURRENCE, OP_DELTA_REPLAY,
                .delta_replay = {kept, w->recurrence, self->pool, self->index_in_pool});
}

const layer_kind delta_net_kind = {
    .description_size = sizeof(delta_net_layer),
    .weights_size = sizeof(delta_net_weights),
    .check = check,
    .list_tensors = list_tensors,
    .state = state,
    .summarize = summarize,
    .load = load,
    .run = run,
    .keep_rows = keep_rows,
};
