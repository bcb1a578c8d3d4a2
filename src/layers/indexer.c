#include "layers/indexer.h"

#include <inttypes.h>

#include "layers/pass.h"

enum { Q, K, Q_NORM, K_NORM };

typedef struct {
    backend_linear q, k;
    backend_norm q_norm, k_norm;
    loaded_rope rope;
    backend_buffer *queries; /* [rows, heads * head_dim] */
    backend_buffer *keys;    /* [rows, head_dim] */
    backend_buffer *groups;  /* [rows, chosen] */
} indexer_weights;

static const indexer_config *sizes_of(const layer *self) {
    return &((const indexer_layer *)self)->sizes;
}

static pl_status check(const layer *self, const model_config *model, pl_error *error) {
    (void)model;
    const indexer_config *sizes = sizes_of(self);
    const rope_table *rope = ((const indexer_layer *)self)->rope;
    if (sizes->group_size < 2 || PAGE_TOKENS % sizes->group_size)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "an indexer's groups of %" PRIu32 " positions are not supported; use 2, 4, 8, 16 or 32",
                         sizes->group_size);
    if (rope->dim > sizes->head_dim)
        return error_set(error, PL_ERR_FORMAT, "an indexer's head of %" PRIu32 " cannot rotate %" PRIu32 " values",
                         sizes->head_dim, rope->dim);
    return PL_OK;
}

static void list_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const char *const fused = "self_attn.indexer.index_qk_proj.weight";
    uint32_t dim = sizes_of(self)->head_dim;
    specs[Q] = matrix_spec("indexer.q_proj.weight", fused, sizes_of(self)->heads * dim, model->width, BIAS_NONE);
    specs[K] = matrix_spec("indexer.k_proj.weight", fused, dim, model->width, BIAS_NONE);
    specs[Q_NORM] = norm_spec(self, "indexer.q_norm.weight", "self_attn.indexer.q_layernorm.weight", dim);
    specs[K_NORM] = norm_spec(self, "indexer.k_norm.weight", "self_attn.indexer.k_layernorm.weight", dim);
}

static layer_state state(const layer *self, kv_type kv) {
    (void)kv;
    return (layer_state){KEEPS_PAGES, .shape = {STATE_INDEX, .index = *sizes_of(self)}};
}

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const indexer_config *sizes = sizes_of(self);
    indexer_weights *w = weights;
    w->q = load_linear(loader, tensors->at[Q]);
    w->k = load_linear(loader, tensors->at[K]);
    w->q_norm = load_norm(loader, self, tensors->at[Q_NORM]);
    w->k_norm = load_norm(loader, self, tensors->at[K_NORM]);
    w->rope = load_rope(loader, ((const indexer_layer *)self)->rope);
    w->queries = load_buffer(loader, "indexer's queries", sizes->heads * sizes->head_dim);
    w->keys = load_buffer(loader, "indexer's keys", sizes->head_dim);
    w->groups = load_buffer(loader, "indexer's choice", sizes->chosen);
}

static void run(const loaded_layer *self, layer_pass *pass) {
    const indexer_weights *w = self->weights;
    const rotary_table_op rotation = {w->rope.frequencies, .gain = w->rope.gain};
    PASS_SUBMIT(pass, STAGE_QKV, OP_PROJECT,
                .project = {pass->streams.mix, .count = 2, .linears = {w->q, w->k}, .outs = {w->queries, w->keys}});
    PASS_SUBMIT(pass, STAGE_ATTENTION, OP_CHOOSE_GROUPS,
                .choose_groups = {w->queries, w->keys, w->q_norm, w->k_norm, rotation, self->pool, self->index_in_pool,
                                  w->groups});
    pass->chosen_groups = (chosen_groups){w->groups, sizes_of(self->description)->group_size};
}

const layer_kind indexer_kind = {
    .description_size = sizeof(indexer_layer),
    .weights_size = sizeof(indexer_weights),
    .rope_offset = offsetof(indexer_layer, rope),
    .check = check,
    .list_tensors = list_tensors,
    .state = state,
    .load = load,
    .run = run,
};
