#include "layers/attention.h"

#include <inttypes.h>

#include "base/mem.h"
#include "layers/key_balance.h"

typedef struct {
    branch_weights branch;
    backend_linear q, k, v, gate, out;
    backend_norm q_norm, k_norm, v_norm;
    const backend_vector *sinks;
    loaded_rope rope;
    backend_buffer *queries, *mixed, *kept_mixed; /* [rows, heads * head_dim] */
    backend_buffer *gates;                        /* [rows, gate_count] */
    backend_buffer *keys, *values;                /* [rows, kv_heads * head_dim] */
} attention_weights;

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    (void)model;
    const attention_layer *a = (const attention_layer *)self;
    if (a->heads % a->kv_heads)
        return error_set(error, PL_ERR_FORMAT, "%" PRIu32 " heads cannot share %" PRIu32 " key-value heads evenly",
                         a->heads, a->kv_heads);
    if (!a->head_dim || a->head_dim % 2 || a->head_dim > OP_MAX_HEAD_DIM)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "a head size of %" PRIu32 " is not supported; it must be even and at most %d", a->head_dim,
                         OP_MAX_HEAD_DIM);
    if (a->gates == GATES_AMONG_QUERIES && a->qkv_bias != BIAS_NONE)
        return error_set(error, PL_ERR_UNSUPPORTED, "gated attention with biases is not supported");
    if (a->temperature.strength != 0 && !a->temperature.period)
        return error_set(error, PL_ERR_FORMAT, "queries are scaled by their position, but over no stated length");
    return PL_OK;
}

static uint32_t gate_count(const attention_layer *a) {
    return a->gates == GATES_NONE ? 0 : a->gates == GATES_PER_HEAD ? a->heads : a->heads * a->head_dim;
}

/* llama.cpp's converter can store the three projections as one, and their biases likewise. */
static void allow_fused_qkv(tensor_spec *specs) {
    tensor_spec *const parts[] = {&specs[ATTENTION_Q], &specs[ATTENTION_K], &specs[ATTENTION_V]};
    tensor_host host = {{.in_gguf = "attn_qkv.weight"}, .outputs = parts[0]->outputs + 2 * parts[1]->outputs};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i]->host = host;
        host.first += parts[i]->outputs;
    }
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const attention_layer *a = (const attention_layer *)self;
    uint32_t width = model->width, q_width = a->heads * a->head_dim, kv_width = a->kv_heads * a->head_dim;
    uint32_t q_outputs = a->gates == GATES_AMONG_QUERIES ? 2 * q_width : q_width;
    uint32_t inputs = self->branch.reads_pair ? 2 * width : width;
    branch_list_tensors(self, model, BRANCH_MIXER, specs);
    specs[ATTENTION_Q] = matrix_spec("attn_q.weight", "self_attn.q_proj.weight", q_outputs, inputs, a->qkv_bias);
    specs[ATTENTION_K] = matrix_spec("attn_k.weight", "self_attn.k_proj.weight", kv_width, inputs, a->qkv_bias);
    if (a->source != STORES_K_AS_V)
        specs[ATTENTION_V] = matrix_spec("attn_v.weight", "self_attn.v_proj.weight", kv_width, inputs, a->qkv_bias);
    if (a->source != STORES_K_AS_V) allow_fused_qkv(specs);
    specs[ATTENTION_OUT] = matrix_spec("attn_output.weight", "self_attn.o_proj.weight", width, q_width, a->output_bias);
    specs[ATTENTION_Q].rotary_head_dim = specs[ATTENTION_K].rotary_head_dim = a->head_dim;
    if (a->gates == GATES_PER_VALUE || a->gates == GATES_PER_HEAD)
        specs[ATTENTION_GATE] =
            matrix_spec("attn_gate.weight", "self_attn.gate_proj.weight", gate_count(a), inputs, BIAS_NONE);
    specs[ATTENTION_GATE].other_gguf_name = "attn_g.weight"; /* Ollama's */
    if (a->has_sinks) specs[ATTENTION_SINKS] = vector_spec("attn_sinks.weight", "self_attn.sinks", a->heads);
    if (a->norms_heads) {
        specs[ATTENTION_Q_NORM] = norm_spec(self, "attn_q_norm.weight", "self_attn.q_norm.weight", a->head_dim);
        specs[ATTENTION_K_NORM] = norm_spec(self, "attn_k_norm.weight", "self_attn.k_norm.weight", a->head_dim);
        specs[ATTENTION_Q_NORM].rotary_head_dim = specs[ATTENTION_K_NORM].rotary_head_dim = a->head_dim;
        specs[ATTENTION_Q_NORM].folder_constant = a->fixed_head_norms.q;
        specs[ATTENTION_K_NORM].folder_constant = a->fixed_head_norms.k;
    }
    if (a->source == STORES_NOTHING)
        specs[ATTENTION_K].is_leftover = specs[ATTENTION_V].is_leftover = specs[ATTENTION_K_NORM].is_leftover = true;
}

static layer_state state(const layer *self, kv_type kv) {
    const attention_layer *a = (const attention_layer *)self;
    bool borrows = a->source == STORES_NOTHING;
    return (layer_state){borrows     ? KEEPS_NOTHING
                         : a->window ? KEEPS_WINDOW
                                     : KEEPS_PAGES,
                         a->window,
                         {STATE_KV, .kv = {kv, a->heads, a->kv_heads, .head_dim = a->head_dim}},
                         borrows && !a->lender_is_target,
                         a->lender_block};
}

static void summarize(const layer *self, model_summary *summary) {
    const attention_layer *a = (const attention_layer *)self;
    summary->heads = MAX(summary->heads, a->heads);
    summary->kv_heads = MAX(summary->kv_heads, a->kv_heads);
    summary->head_dim = MAX(summary->head_dim, a->head_dim);
    summary->window = MAX(summary->window, a->window);
}

/* ---- Loading ---- */

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const attention_layer *a = (const attention_layer *)self;
    const weight_pair *at = tensors->at;
    attention_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    if (a->gates == GATES_AMONG_QUERIES) {
        w->q.matrix = load_alternate_rows(loader, at[ATTENTION_Q], a->head_dim, 0);
        w->gate.matrix = load_alternate_rows(loader, at[ATTENTION_Q], a->head_dim, 1);
    } else {
        w->q = load_linear(loader, at[ATTENTION_Q]);
        w->gate = load_linear(loader, at[ATTENTION_GATE]);
    }
    w->k = load_linear(loader, at[ATTENTION_K]);
    w->v = load_linear(loader, at[ATTENTION_V]);
    w->out = load_linear(loader, at[ATTENTION_OUT]);
    if (a->norms_heads) w->q_norm = load_norm(loader, self, at[ATTENTION_Q_NORM]);
    if (a->norms_heads) w->k_norm = load_norm(loader, self, at[ATTENTION_K_NORM]);
    if (a->norms_values) w->v_norm = load_unweighted_norm(loader, self, a->head_dim);
    w->sinks = load_vector(loader, at[ATTENTION_SINKS].weight);
    if (a->rope) w->rope = load_rope(loader, a->rope);

    uint32_t q_width = a->heads * a->head_dim, kv_width = a->kv_heads * a->head_dim;
    w->queries = load_buffer(loader, "queries", q_width);
    w->gates = load_buffer(loader, "attention's gates", gate_count(a));
    w->keys = load_buffer(loader, "keys", kv_width);
    w->values = load_buffer(loader, "values", kv_width);
    w->mixed = load_buffer(loader, "attention's output", q_width);
    w->kept_mixed = load_logit_buffer(loader, "attention's kept output", q_width);
}

static pl_status balance_keys(const layer *self, const layer_tensors *tensors, float *gains, pl_error *error) {
    const attention_layer *a = (const attention_layer *)self;
    const weight_pair *at = tensors->at;
    const key_weights weights = {a->heads,
                                 a->kv_heads,
                                 a->head_dim,
                                 a->rope ? a->rope->dim / 2 : 0,
                                 at[ATTENTION_Q],
                                 at[ATTENTION_K],
                                 at[ATTENTION_Q_NORM].weight,
                                 at[ATTENTION_K_NORM].weight};
    return key_balance_choose(&weights, gains, error);
}

/* ---- Running ---- */

static void add_product(project_op *projection, backend_linear linear, backend_buffer *out) {
    projection->linears[projection->count] = linear;
    projection->outs[projection->count++] = out;
}

/* Projects the input to keys and values, and to queries and gates if those are wanted, and fills the cache. */
static void project_and_store(const loaded_layer *self, layer_pass *pass, branch_input in, bool wants_queries) {
    const attention_layer *a = (const attention_layer *)self->description;
    const attention_weights *w = self->weights;
    project_op projection = {in.rows, .norm = in.norm};
    if (wants_queries) add_product(&projection, w->q, w->queries);
    if (a->source != STORES_NOTHING) add_product(&projection, w->k, w->keys);
    if (a->source == STORES_K_AND_V) add_product(&projection, w->v, w->values);
    if (wants_queries && a->gates) add_product(&projection, w->gate, w->gates);

    const backend_buffer *angles = a->rope ? pass_rope_angles(pass, &w->rope) : NULL;
    PASS_SUBMIT(pass, STAGE_QKV, OP_PROJECT, .project = projection);
    PASS_SUBMIT(pass, STAGE_ROPE_STORE, OP_STORE_KV,
                .store_kv = {w->queries, w->keys, w->values, w->q_norm, w->k_norm, angles, self->pool,
                             self->index_in_pool, w->v_norm, a->temperature, a->source});
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const attention_layer *a = (const attention_layer *)self->description;
    const attention_weights *w = self->weights;
    project_and_store(self, pass, branch_enter(&a->base, &w->branch, pass, STAGE_QKV), true);

    /* In the last block, a chunk of a prompt that wants no logits is done once its keys and values are stored. */
    if (pass->may_drop_rows && !pass->batch->logit_row_count) return;
    const attend_op attend = {w->queries, self->pool, self->index_in_pool, a->scale, a->window, a->sees_ahead,
                              w->mixed,   a->cap,     a->has_sinks,        w->sinks};
    if (a->is_sparse)
        PASS_SUBMIT(pass, STAGE_ATTENTION, OP_SPARSE_ATTEND, .sparse_attend = {attend, pass->chosen_groups});
    else
        PASS_SUBMIT(pass, STAGE_ATTENTION, OP_ATTEND, .attend = attend);
    if (a->gates) PASS_SUBMIT(pass, STAGE_ATTENTION, OP_GATE, .gate = {w->gates, w->mixed, a->gating});

    const backend_buffer *mixed = w->mixed;
    if (pass->may_drop_rows) {
        pass_keep_logit_rows(pass);
        PASS_SUBMIT(pass, STAGE_ATTENTION_OUT, OP_GATHER, .gather = {w->mixed, w->kept_mixed});
        mixed = w->kept_mixed;
    }
    branch_leave(&a->base, &w->branch, pass, STAGE_ATTENTION_OUT, mixed, w->out);
}

/* The context has no queries. Storing rotates whatever their buffer last held, which nothing then reads. */
static void take_context(const loaded_layer *self, layer_pass *pass) {
    project_and_store(self, pass, (branch_input){pass->x, pass->context_norm}, false);
}

const layer_kind attention_kind = {
    .description_size = sizeof(attention_layer),
    .weights_size = sizeof(attention_weights),
    .rope_offset = offsetof(attention_layer, rope),
    .check = check,
    .list_tensors = list_tensors,
    .state = state,
    .summarize = summarize,
    .load = load,
    .balance_keys = balance_keys,
    .run = run,
    .take_context = take_context,
};
