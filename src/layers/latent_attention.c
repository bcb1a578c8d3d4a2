#include "layers/latent_attention.h"

#include <inttypes.h>

#include "base/mem.h"

enum { MAX_DIM = 2048 }; /* times the most heads, it fits 32 bits with room to spare */

enum { Q_DOWN = BRANCH_TENSORS, Q_NORM, Q, KV_DOWN, LATENT_NORM, K_UP, V_UP, OUT };

typedef struct {
    branch_weights branch;
    backend_linear q_down, q, kv_down, out;
    backend_norm q_norm, latent_norm;
    const backend_matrix *k_up, *v_up;
    loaded_rope rope;
    backend_buffer *low_queries; /* [rows, query_rank] */
    backend_buffer *queries;     /* [rows, heads * (plain_dim + rope's dim)] */
    backend_buffer *keys;        /* [rows, latent_dim + rope's dim] */
    backend_buffer *absorbed;    /* [rows, heads * latent_dim] */
    backend_buffer *mixed;       /* [rows, heads * value_dim] */
} latent_weights;

static uint32_t query_dim(const latent_attention_layer *a) {
    return a->plain_dim + a->rope->dim;
}

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    (void)model;
    const latent_attention_layer *a = (const latent_attention_layer *)self;
    const struct {
        const char *name;
        uint32_t size;
    } sizes[] = {{"kv_lora_rank", a->latent_dim}, {"qk_nope_head_dim", a->plain_dim}, {"v_head_dim", a->value_dim}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i].size % OP_WIDTH_UNIT || sizes[i].size > MAX_DIM)
            return error_set(error, PL_ERR_UNSUPPORTED,
                             "a %s of %" PRIu32 " is not supported; it must be a multiple of %d and at most %d",
                             sizes[i].name, sizes[i].size, OP_WIDTH_UNIT, MAX_DIM);
    return PL_OK;
}

/* A folder, and an older GGUF file, holds each head's key matrix and then its value matrix in one tensor. */
static void list_head_matrices(const latent_attention_layer *a, tensor_spec *specs) {
    const tensor_names whole = {"attn_kv_b.weight", "self_attn.kv_b_proj.weight"};
    uint32_t outputs = a->heads * (a->plain_dim + a->value_dim);
    specs[K_UP] =
        matrix_spec("attn_k_b.weight", "self_attn.k_b_proj.weight", a->heads * a->latent_dim, a->plain_dim, BIAS_NONE);
    specs[V_UP] =
        matrix_spec("attn_v_b.weight", "self_attn.v_b_proj.weight", a->heads * a->value_dim, a->latent_dim, BIAS_NONE);
    specs[K_UP].experts = specs[V_UP].experts = a->heads;
    specs[K_UP].other_shape = (tensor_shape){{specs[K_UP].outputs, a->plain_dim}}; /* in ik_llama.cpp's files */
    specs[V_UP].other_shape = (tensor_shape){{specs[V_UP].outputs, a->latent_dim}};
    specs[K_UP].host = (tensor_host){whole, outputs, 0, a->heads, {a->plain_dim}, .transposed = true};
    specs[V_UP].host = (tensor_host){whole, outputs, a->plain_dim, a->heads, .shares = {a->value_dim}};
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const latent_attention_layer *a = (const latent_attention_layer *)self;
    uint32_t width = model->width, q_width = a->heads * query_dim(a), rank = a->query_rank;
    branch_list_tensors(self, model, BRANCH_MIXER, specs);
    if (rank) {
        specs[Q_DOWN] = matrix_spec("attn_q_a.weight", "self_attn.q_a_proj.weight", rank, width, a->bias);
        specs[Q_NORM] = norm_spec(self, "attn_q_a_norm.weight", "self_attn.q_a_layernorm.weight", rank);
        specs[Q] = matrix_spec("attn_q_b.weight", "self_attn.q_b_proj.weight", q_width, rank, BIAS_NONE);
    } else {
        specs[Q] = matrix_spec("attn_q.weight", "self_attn.q_proj.weight", q_width, width, BIAS_NONE);
    }
    specs[KV_DOWN] = matrix_spec("attn_kv_a_mqa.weight", "self_attn.kv_a_proj_with_mqa.weight",
                                 a->latent_dim + a->rope->dim, width, a->bias);
    specs[LATENT_NORM] = norm_spec(self, "attn_kv_a_norm.weight", "self_attn.kv_a_layernorm.weight", a->latent_dim);
    list_head_matrices(a, specs);
    specs[OUT] = matrix_spec("attn_output.weight", "self_attn.o_proj.weight", width, a->heads * a->value_dim, a->bias);
}

static layer_state state(const layer *self, kv_type kv) {
    const latent_attention_layer *a = (const latent_attention_layer *)self;
    return (layer_state){KEEPS_PAGES, .shape = {STATE_LATENT, .latent = {kv, a->latent_dim, a->rope->dim}}};
}

static void summarize(const layer *self, model_summary *summary) {
    const latent_attention_layer *a = (const latent_attention_layer *)self;
    summary->heads = MAX(summary->heads, a->heads);
    summary->kv_heads = MAX(summary->kv_heads, 1);
    summary->head_dim = MAX(summary->head_dim, query_dim(a));
    summary->latent_dim = MAX(summary->latent_dim, a->latent_dim);
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const latent_attention_layer *a = (const latent_attention_layer *)self;
    const weight_pair *at = tensors->at;
    latent_weights *w = weights;
    w->branch = branch_load(self, tensors, loader);
    w->q_down = load_linear(loader, at[Q_DOWN]);
    w->q_norm = load_norm(loader, self, at[Q_NORM]);
    w->q = load_linear(loader, at[Q]);
    w->kv_down = load_linear(loader, at[KV_DOWN]);
    w->latent_norm = load_norm(loader, self, at[LATENT_NORM]);
    w->q_norm.epsilon = w->latent_norm.epsilon = a->inner_epsilon;
    w->k_up = load_matrix(loader, at[K_UP].weight);
    w->v_up = load_matrix(loader, at[V_UP].weight);
    w->out = load_linear(loader, at[OUT]);
    w->rope = load_rope(loader, a->rope);

    w->low_queries = load_buffer(loader, "low-rank queries", a->query_rank);
    w->queries = load_buffer(loader, "queries", a->heads * query_dim(a));
    w->keys = load_buffer(loader, "keys", a->latent_dim + a->rope->dim);
    w->absorbed = load_buffer(loader, "absorbed queries", a->heads * a->latent_dim);
    w->mixed = load_buffer(loader, "attention's output", a->heads * a->value_dim);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const latent_attention_layer *a = (const latent_attention_layer *)self->description;
    const latent_weights *w = self->weights;
    const backend_linear first_q = a->query_rank ? w->q_down : w->q;
    backend_buffer *first_queries = a->query_rank ? w->low_queries : w->queries;
    latent_cache cache = {self->pool, self->index_in_pool, pass_rope_angles(pass, &w->rope), a->interleaved};

    /* In the last block, only the rows whose logits are wanted need queries. */
    bool drops_rows = pass->may_drop_rows && pass->batch->logit_row_count < pass->rows;
    branch_input in = branch_enter(&a->base, &w->branch, pass, STAGE_QKV);
    PASS_SUBMIT(
        pass, STAGE_QKV, OP_PROJECT,
        .project = {in.rows, in.norm, drops_rows ? 1 : 2, {w->kv_down, first_q}, .outs = {w->keys, first_queries}});
    PASS_SUBMIT(pass, STAGE_ROPE_STORE, OP_STORE_LATENT, .store_latent = {w->keys, w->latent_norm, cache});
    if (drops_rows) {
        pass_keep_logit_rows(pass);
        cache.rotary_table = pass_rope_angles(pass, &w->rope);
        in = branch_enter(&a->base, &w->branch, pass, STAGE_QKV);
        pass_project(pass, STAGE_QKV, in.rows, in.norm, first_q, first_queries);
    }

    if (a->query_rank) pass_project(pass, STAGE_QKV, w->low_queries, w->q_norm, w->q, w->queries);
    PASS_SUBMIT(pass, STAGE_QKV, OP_PROJECT_HEADS, .project_heads = {w->queries, w->k_up, a->heads, w->absorbed});
    PASS_SUBMIT(pass, STAGE_ATTENTION, OP_ATTEND_LATENT,
                .attend_latent = {w->queries, w->absorbed, a->heads, a->scale, cache});
    PASS_SUBMIT(pass, STAGE_ATTENTION_OUT, OP_PROJECT_HEADS,
                .project_heads = {w->absorbed, w->v_up, a->heads, w->mixed});
    branch_leave(&a->base, &w->branch, pass, STAGE_ATTENTION_OUT, w->mixed, w->out);
}

const layer_kind latent_attention_kind = {
    .description_size = sizeof(latent_attention_layer),
    .weights_size = sizeof(latent_weights),
    .rope_offset = offsetof(latent_attention_layer, rope),
    .check = check,
    .list_tensors = list_tensors,
    .state = state,
    .summarize = summarize,
    .load = load,
    .run = run,
};
