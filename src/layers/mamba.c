#include "layers/mamba.h"

#include <inttypes.h>

#include "base/mem.h"
#include "layers/branch.h"

/* A file holds the first three as one tensor, in this order. */
enum { GATE = BRANCH_TENSORS, INPUT, STEP, FILTERS, STEP_BIAS, RATE, SKIP, NORM, OUT };

typedef struct {
    branch_weights branch;
    backend_linear gate, input, step, out;
    backend_mamba recurrence;
    backend_buffer *gates;  /* [rows, heads * head_dim]; the recurrence leaves its output here */
    backend_buffer *inputs; /* [rows, channels]: x, B and C */
    backend_buffer *steps;  /* [rows, heads] */
} mamba_weights;

static const mamba_config *sizes_of(const layer *self) {
    return &((const mamba_layer *)self)->sizes;
}

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    (void)model;
    const mamba_config *sizes = sizes_of(self);
    if (sizes->heads % sizes->groups)
        return error_set(error, PL_ERR_FORMAT, "%" PRIu32 " Mamba heads cannot form %" PRIu32 " equal groups",
                         sizes->heads, sizes->groups);
    if (sizes->head_dim % OP_NARROW_UNIT || sizes->state_size % OP_NARROW_UNIT)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a Mamba head of %" PRIu32 " with a state of %" PRIu32
                         " is not supported; both must be multiples of %d",
                         sizes->head_dim, sizes->state_size, OP_NARROW_UNIT);
    return PL_OK;
}

/* GGUF holds these vectors as matrices. */
static tensor_spec with_rows(tensor_spec vector, uint32_t rows) {
    vector.other_shape = (tensor_shape){{rows, vector.outputs / rows}};
    vector.gguf_has_other_shape = true;
    return vector;
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const mamba_layer *m = (const mamba_layer *)self;
    uint32_t heads = m->sizes.heads, inner = mamba_width(&m->sizes), channels = mamba_conv(&m->sizes).channels;
    branch_list_tensors(self, model, BRANCH_MIXER, specs);
    specs[GATE] = specs[INPUT] = specs[STEP] =
        matrix_spec("ssm_in.weight", "mixer.in_proj.weight", inner, model->width, m->projection_bias);
    specs[INPUT].outputs = channels;
    specs[STEP].outputs = heads;
    specs[FILTERS] = filters_spec("ssm_conv1d.weight", "mixer.conv1d.weight", channels, m->sizes.taps, m->conv_bias);
    specs[STEP_BIAS] = vector_spec("ssm_dt.bias", "mixer.dt_bias", heads);
    specs[RATE] = with_rows(vector_spec("ssm_a", "mixer.A_log", heads), heads);
    specs[RATE].folder_values = VALUES_MINUS_EXP;
    specs[SKIP] = with_rows(vector_spec("ssm_d", "mixer.D", heads), heads);
    specs[NORM] = with_rows(vector_spec("ssm_norm.weight", "mixer.norm.weight", inner), m->sizes.groups);
    specs[NORM].use = TENSOR_NORM;
    specs[OUT] = matrix_spec("ssm_out.weight", "mixer.out_proj.weight", model->width, inner, m->projection_bias);
}

static layer_state state(const layer *self, kv_type kv) {
    (void)kv;
    return (layer_state){KEEPS_RECURRENT, .shape = {STATE_MAMBA, .mamba = *sizes_of(self)}};
}

static void summarize(const layer *self, model_summary *summary) {
    summary->recurrent_layers++;
    summary->recurrent_heads = MAX(summary->recurrent_heads, sizes_of(self)->heads);
    summary->recurrent_head_dim = MAX(summary->recurrent_head_dim, sizes_of(self)->head_dim);
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const mamba_config *sizes = sizes_of(self);
    const weight_pair *at = tensors->at;
    mamba_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    w->gate = load_linear(loader, at[GATE]);
    w->input = load_linear(loader, at[INPUT]);
    w->step = load_linear(loader, at[STEP]);
    w->recurrence = (backend_mamba){*sizes, .epsilon = self->norm.epsilon};
    w->recurrence.conv = load_conv(loader, mamba_conv(sizes), at[FILTERS]);
    w->recurrence.step_biases = load_vector(loader, at[STEP_BIAS].weight);
    w->recurrence.rates = load_vector(loader, at[RATE].weight);
    w->recurrence.skips = load_vector(loader, at[SKIP].weight);
    w->recurrence.norm = load_vector(loader, at[NORM].weight);
    w->out = load_linear(loader, at[OUT]);

    w->gates = load_buffer(loader, "Mamba's gates", mamba_width(sizes));
    w->inputs = load_buffer(loader, "Mamba's inputs", mamba_conv(sizes).channels);
    w->steps = load_buffer(loader, "Mamba's steps", sizes->heads);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const mamba_weights *w = self->weights;
    branch_input in = branch_enter(self->description, &w->branch, pass, STAGE_QKV);
    PASS_SUBMIT(
        pass, STAGE_QKV, OP_PROJECT,
        .project = {in.rows, in.norm, 3, {w->gate, w->input, w->step}, .outs = {w->gates, w->inputs, w->steps}});
    PASS_SUBMIT(pass, STAGE_RECURRENCE, OP_MAMBA,
                .mamba = {w->recurrence, self->pool, self->index_in_pool, NULL, w->inputs, w->steps, w->gates});
    branch_leave(self->description, &w->branch, pass, STAGE_ATTENTION_OUT, w->gates, w->out);
}

static void keep_rows(const loaded_layer *self, layer_pass *pass, const uint32_t *kept) {
    const mamba_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_RECURRENCE, OP_MAMBA,
                .mamba = {w->recurrence, self->pool, self->index_in_pool, .kept = kept});
}

const layer_kind mamba_kind = {
    .description_size = sizeof(mamba_layer),
    .weights_size = sizeof(mamba_weights),
    .check = check,
    .list_tensors = list_tensors,
    .state = state,
    .summarize = summarize,
    .load = load,
    .run = run,
    .keep_rows = keep_rows,
};
