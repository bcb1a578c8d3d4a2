#include "loader/binding.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

typedef struct {
    const model_spec *spec;
    const binding_input *in;
    model_binding *out;
    bool *used; /* for each tensor of the table */
    bool tied, fell_back, converted[QUANT_TYPE_END];
    pl_error *error;
} binder;

enum { ALL_EXPERTS = -1 };

/* If there is none, `name` is the usual one. */
static const stored_tensor *find_expert(const binder *b, tensor_id id, int32_t expert, char name[TENSOR_NAME_SIZE]) {
    const architecture *arch = b->spec->arch;
    id.layer += b->in->first_layer;
    if (b->in->is_gguf) {
        tensor_name_in_gguf(arch, id, name);
        const stored_tensor *stored = tensor_table_find(b->in->table, name);
        if (stored || id.role != ROLE_DELTA_STEP_BIAS) return stored;
        char bare[TENSOR_NAME_SIZE]; /* Ollama leaves out the .bias */
        snprintf(bare, sizeof bare, "%.*s", (int)(strrchr(name, '.') - name), name);
        return tensor_table_find(b->in->table, bare);
    }
    for (const char *const *body = arch->folder->bodies;; body++) {
        const char *start = *body ? *body : id.role == ROLE_OUTPUT ? "" : arch->folder->bodies[0];
        if (expert == ALL_EXPERTS)
            tensor_name_in_folder(arch, id, start, name);
        else
            tensor_name_of_expert(arch, id, (uint32_t)expert, start, name);
        const stored_tensor *stored = tensor_table_find(b->in->table, name);
        if (stored || !*body) return stored;
    }
}

static const stored_tensor *find(const binder *b, tensor_id id, char name[TENSOR_NAME_SIZE]) {
    return find_expert(b, id, ALL_EXPERTS, name);
}

static void mark_used(binder *b, const stored_tensor *stored) {
    b->used[stored - b->in->table->tensors] = true;
}

static void write_shape(const uint64_t *shape, uint32_t dims, buf *out) {
    for (uint32_t i = 0; i < dims; i++) buf_printf(out, "%s%" PRIu64, i ? ", " : "", shape[i]);
}

static pl_status check_shape(const binder *b, const stored_tensor *stored, const uint64_t *wanted, uint32_t dims) {
    if (stored->dims == dims && memcmp(stored->shape, wanted, dims * sizeof *wanted) == 0) return PL_OK;
    buf shapes = {0};
    write_shape(stored->shape, stored->dims, &shapes);
    buf_puts(&shapes, "], but the config calls for [");
    write_shape(wanted, dims, &shapes);
    error_write(b->error, PL_ERR_FORMAT, "%s: tensor %s has the shape [%s]", stored->file->path, stored->name,
                buf_text(&shapes));
    buf_free(&shapes);
    return PL_ERR_FORMAT;
}

static pl_status check_view_shape(const binder *b, const tensor_view *view, uint64_t outputs) {
    const stored_tensor *stored = view->stored;
    uint64_t inputs = view->shape.inputs;
    if (view->experts) return check_shape(b, stored, (uint64_t[]){view->expert_lines, inputs}, 2);
    if (view->expert_lines)
        return check_shape(b, stored, (uint64_t[]){outputs / view->expert_lines, view->expert_stride, inputs}, 3);
    if (view->id.role == ROLE_DELTA_TAPS && stored->dims == 3)
        return check_shape(b, stored, (uint64_t[]){outputs, 1, inputs}, 3);
    if (view->id.role == ROLE_SHARED_ROUTER && stored->dims == 2)
        return check_shape(b, stored, (uint64_t[]){1, outputs}, 2);
    if (view->transposed) return check_shape(b, stored, (uint64_t[]){inputs, outputs}, 2);
    return check_shape(b, stored, (uint64_t[]){outputs, inputs}, inputs ? 2 : 1);
}

static pl_status check_type(const binder *b, const tensor_view *view) {
    const stored_tensor *stored = view->stored;
    if (stored->traits && (view->shape.inputs || stored->traits->block_values == 1)) return PL_OK;
    return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s has the type %s, which is not supported; %s",
                     stored->file->path, stored->name, stored->type_name,
                     b->in->is_gguf ? "use a file such as Q4_K_M, Q5_K_M, Q6_K or Q8_0"
                                    : "use the model's F32, F16 or BF16 weights, or a GGUF file");
}

static const quant_traits *runnable_type(binder *b, const stored_tensor *stored) {
    if (!stored->traits->lacks_kernels) return stored->traits;
    if (!b->converted[stored->traits->type])
        notice_send(b->in->notices, "%s has no kernels, so %s and its like are converted to q8_0, which is larger",
                    stored->traits->name, stored->name);
    b->converted[stored->traits->type] = true;
    return quant_traits_of(QUANT_Q8_0);
}

static const quant_traits *held_type(binder *b, const tensor_view *view) {
    const quant_traits *quant = b->in->quant;
    tensor_role role = view->id.role;
    if (!view->shape.inputs || role == ROLE_DELTA_TAPS) return quant_traits_of(QUANT_F32);
    if (!quant) return runnable_type(b, view->stored);
    if (role == ROLE_POSITION_EMBEDDING || role == ROLE_ROUTER) return quant_traits_of(QUANT_F32);
    if (view->shape.inputs % quant->block_values) {
        if (!b->fell_back)
            notice_send(b->in->notices, "%s needs rows in multiples of %" PRIu32 ", so %s and its like are held as f16",
                        quant->name, quant->block_values, view->stored->name);
        b->fell_back = true;
        return quant_traits_of(QUANT_F16);
    }
    bool is_head = role == ROLE_OUTPUT || (role == ROLE_TOKEN_EMBEDDING && b->tied);
    if (is_head && b->spec->arch->head_has_outliers && quant->block_values > 1) return quant_traits_of(QUANT_F16);
    return is_head && quant->type == QUANT_Q4_0 ? quant_traits_of(QUANT_Q8_0) : quant;
}

static weight_pair *layer_pair(layer_tensors *layer, tensor_role role) {
    weight_pair *const pairs[ROLE_COUNT] = {
        [ROLE_ATTENTION_NORM] = &layer->attention_norm,
        [ROLE_Q] = &layer->q,
        [ROLE_K] = &layer->k,
        [ROLE_V] = &layer->v,
        [ROLE_Q_NORM] = &layer->q_norm,
        [ROLE_K_NORM] = &layer->k_norm,
        [ROLE_ATTENTION_OUT] = &layer->attention_out,
        [ROLE_FFN_NORM] = &layer->ffn_norm,
        [ROLE_GATE] = &layer->gate,
        [ROLE_UP] = &layer->up,
        [ROLE_DOWN] = &layer->down,
        [ROLE_ATTENTION_OUT_NORM] = &layer->attention_out_norm,
        [ROLE_DOWN_NORM] = &layer->down_norm,
        [ROLE_ROUTER] = &layer->router,
        [ROLE_EXPERT_GATE] = &layer->expert_gate,
        [ROLE_EXPERT_UP] = &layer->expert_up,
        [ROLE_EXPERT_DOWN] = &layer->expert_down,
        [ROLE_SHARED_ROUTER] = &layer->shared_router,
        [ROLE_DELTA_QKV] = &layer->delta_qkv,
        [ROLE_DELTA_GATE] = &layer->delta_gate,
        [ROLE_DELTA_STEP] = &layer->delta_step,
        [ROLE_DELTA_STRENGTH] = &layer->delta_strength,
        [ROLE_DELTA_TAPS] = &layer->delta_taps,
        [ROLE_DELTA_RATE] = &layer->delta_rate,
        [ROLE_DELTA_NORM] = &layer->delta_norm,
        [ROLE_DELTA_OUT] = &layer->delta_out,
    };
    return pairs[role];
}

static const weight_tensor **slot_of(model_binding *binding, tensor_id id) {
    model_tensors *tensors = &binding->tensors;
    if (id.role == ROLE_TOKEN_EMBEDDING) return &tensors->token_embedding;
    if (id.role == ROLE_POSITION_EMBEDDING) return &tensors->position_embedding;
    if (id.role == ROLE_OUTPUT) return &tensors->output;
    if (id.role == ROLE_DELTA_STEP_BIAS) return &binding->layers[id.layer].delta_step.bias;
    weight_pair *pair =
        id.role == ROLE_OUTPUT_NORM ? &tensors->output_norm : layer_pair(&binding->layers[id.layer], id.role);
    return id.is_bias ? &pair->bias : &pair->weight;
}

/* How a folder's tensor differs from what the model takes, which is what GGUF holds. */
static void note_folder_layout(const model_spec *spec, tensor_view *view) {
    const role_set norms =
        ROLE(OUTPUT_NORM) | ROLE(ATTENTION_NORM) | ROLE(FFN_NORM) | ROLES_HEAD_NORMS | ROLES_BRANCH_NORMS;
    const delta_config *delta = &spec->config.delta;
    tensor_role role = view->id.role;
    view->transposed = spec->arch->folder->transposed && role >= ROLE_FIRST_IN_LAYER && view->shape.inputs;
    if (spec->arch->norms_omit_one && role_in(norms, role)) view->change = VALUES_PLUS_ONE;
    if (role == ROLE_DELTA_RATE) view->change = VALUES_MINUS_EXP;
    if (!role_in(ROLES_DELTA & ~ROLE(DELTA_NORM), role)) return;

    head_grouping heads = {0, 1, delta->key_heads, delta->value_heads / delta->key_heads};
    if (role_in(ROLE(DELTA_QKV) | ROLE(DELTA_TAPS) | ROLE(DELTA_GATE) | ROLE(DELTA_OUT), role))
        heads.size = delta->head_dim;
    if (role == ROLE_DELTA_OUT) {
        view->grouped_inputs = heads;
    } else {
        heads.first = view->shape.outputs - delta->value_heads * heads.size;
        view->grouped_lines = heads;
    }
}

static tensor_view *add_view(binder *b, tensor_id id, const stored_tensor *stored) {
    tensor_view *view = &b->out->views[b->out->view_count++];
    *view = (tensor_view){.id = id, .shape = tensor_shape_of(&b->spec->config, id), .stored = stored};
    return view;
}

static pl_status finish_view(binder *b, tensor_view *view, uint32_t stored_outputs) {
    TRY(check_type(b, view));
    TRY(check_view_shape(b, view, stored_outputs));
    view_present(view, held_type(b, view));
    mark_used(b, view->stored);
    *slot_of(b->out, view->id) = &view->tensor;
    return PL_OK;
}

static pl_status bind_stored(binder *b, tensor_id id, const stored_tensor *stored) {
    const architecture *arch = b->spec->arch;
    const model_config *config = &b->spec->config;
    tensor_view *view = add_view(b, id, stored);
    if (!b->in->is_gguf) note_folder_layout(b->spec, view);
    if (b->in->is_gguf && arch->gguf_interleaves && role_in(ROLE(Q) | ROLE(K), id.role))
        view->interleaved_head = config->head_dim;
    bool fused = arch->fused_qkv && role_in(ROLES_QKV, id.role);
    if (fused && id.role != ROLE_Q) view->first_line = view[-1].first_line + view[-1].shape.outputs;
    return finish_view(b, view, fused ? fused_qkv_outputs(config) : view->shape.outputs);
}

static pl_status missing(const binder *b, tensor_id id, const char *name) {
    return error_set(b->error, PL_ERR_FORMAT, "%s: tensor %s is missing%s", b->in->path, name,
                     id.role == ROLE_OUTPUT ? ", and tie_word_embeddings is not true" : "");
}

static pl_status find_each_expert(binder *b, tensor_view *view) {
    uint32_t count = b->spec->config.experts.count;
    view->experts = mem_alloc(count, sizeof(const stored_tensor *));
    if (!view->experts) return error_no_memory(b->error);
    for (uint32_t i = 0; i < count; i++) {
        char name[TENSOR_NAME_SIZE];
        const stored_tensor *stored = view->experts[i] = find_expert(b, view->id, (int32_t)i, name);
        if (!stored) return missing(b, view->id, name);
        TRY(check_shape(b, stored, (uint64_t[]){view->expert_lines, view->shape.inputs}, 2));
        if (stored->traits != view->experts[0]->traits)
            return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s differs in type from %s", b->in->path,
                             stored->name, view->experts[0]->name);
        mark_used(b, stored);
    }
    view->stored = view->experts[0];
    return PL_OK;
}

/* The experts are stacked in one tensor, perhaps with each one's gate before its up, or each has its own. */
static pl_status bind_experts(binder *b, tensor_id id) {
    char name[TENSOR_NAME_SIZE];
    const stored_tensor *both =
        id.role == ROLE_EXPERT_DOWN ? NULL : find(b, (tensor_id){ROLE_EXPERT_GATE_AND_UP, id.layer, false}, name);
    tensor_view *view = add_view(b, id, both ? both : find(b, id, name));
    view->expert_lines = view->shape.outputs / b->spec->config.experts.count;
    view->expert_stride = both ? 2 * view->expert_lines : view->stored ? view->expert_lines : 0;
    if (both && id.role == ROLE_EXPERT_UP) view->first_line = view->expert_lines;
    if (!view->stored) TRY(find_each_expert(b, view));
    return finish_view(b, view, view->shape.outputs);
}

static pl_status bind(binder *b, tensor_id id, bool required) {
    if (role_in(ROLES_EXPERTS, id.role)) return bind_experts(b, id);
    char name[TENSOR_NAME_SIZE];
    const stored_tensor *stored = find(b, id, name);
    if (stored) return bind_stored(b, id, stored);
    return required ? missing(b, id, name) : PL_OK;
}

static pl_status bind_roles(binder *b, role_set roles, uint32_t layer) {
    const model_spec *spec = b->spec;
    roles &= spec->arch->roles;
    for (tensor_role role = 0; role < ROLE_COUNT; role++)
        if (role_in(roles, role)) TRY(bind(b, (tensor_id){role, layer, false}, true));
    for (tensor_role role = 0; role < ROLE_COUNT; role++)
        if (role_in(roles & (spec->biases | spec->optional_biases), role))
            TRY(bind(b, (tensor_id){role, layer, true}, role_in(spec->biases, role)));
    return PL_OK;
}

/* Every byte counts: fine-tuning may change the rows of a few tokens in one table alone. */
static pl_status are_equal(const stored_tensor *x, const stored_tensor *y, bool *equal, pl_error *error) {
    enum { PIECE_BYTES = 32 << 10 };
    char x_bytes[PIECE_BYTES], y_bytes[PIECE_BYTES];
    *equal = x->traits == y->traits && x->bytes == y->bytes;
    for (uint64_t at = 0; *equal && at < x->bytes; at += PIECE_BYTES) {
        size_t length = MIN(x->bytes - at, PIECE_BYTES);
        TRY(file_read_at(x->file, x->offset + at, x_bytes, length, error));
        TRY(file_read_at(y->file, y->offset + at, y_bytes, length, error));
        *equal = memcmp(x_bytes, y_bytes, length) == 0;
    }
    return PL_OK;
}

/* A tied model may store its table under either name, or under both. */
static pl_status bind_embedding_and_head(binder *b) {
    char name[TENSOR_NAME_SIZE];
    const tensor_id embedding_id = {.role = ROLE_TOKEN_EMBEDDING};
    const stored_tensor *embedding = find(b, embedding_id, name),
                        *head = find(b, (tensor_id){.role = ROLE_OUTPUT}, name);
    b->tied = b->spec->tied && (embedding || head);
    if (b->tied && embedding && head) {
        TRY(are_equal(embedding, head, &b->tied, b->error));
        if (!b->tied)
            notice_send(b->in->notices, "tie_word_embeddings is true, but %s differs from the embedding; using both",
                        name);
    }
    if (!b->tied) return bind_roles(b, ROLE(TOKEN_EMBEDDING) | ROLE(OUTPUT), 0);
    if (head) mark_used(b, head);
    TRY(bind_stored(b, embedding_id, embedding ? embedding : head));
    b->out->tensors.output = b->out->tensors.token_embedding;
    return PL_OK;
}

static bool is_derived(const binder *b, const char *name) {
    if (b->in->is_gguf) return b->spec->rope.has_divisors && strcmp(name, GGUF_ROPE_DIVISORS) == 0;
    size_t length = strlen(name);
    for (const char *const *ending = b->spec->arch->folder->derived; *ending; ending++)
        if (length >= strlen(*ending) && strcmp(name + length - strlen(*ending), *ending) == 0) return true;
    return false;
}

static bool starts_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

/* Of an image encoder, or of a head that predicts further tokens. */
static bool is_foreign(const binder *b, const char *name) {
    const model_spec *spec = b->spec;
    if (b->in->is_gguf) {
        /* Ollama keeps these in the model's own file. */
        if (spec->arch->multimodal_type &&
            (starts_with(name, "v.") || starts_with(name, "mm.") || starts_with(name, "mtp.")))
            return true;
        if (spec->draft_layers && strcmp(name, "output_extra.weight") == 0) return true;
        unsigned long layer = starts_with(name, "blk.") ? strtoul(name + strlen("blk."), NULL, 10) : 0;
        return layer >= spec->config.layers && layer < spec->config.layers + spec->draft_layers;
    }
    for (const char *const *start = spec->arch->folder->foreign; spec->arch->multimodal_type && *start; start++)
        if (starts_with(name, *start)) return true;
    return false;
}

static pl_status refuse_unused(const binder *b) {
    for (size_t i = 0; i < b->in->table->count; i++) {
        const stored_tensor *stored = &b->in->table->tensors[i];
        bool is_own = b->in->head_prefix ? starts_with(stored->name, b->in->head_prefix) : !is_foreign(b, stored->name);
        if (!b->used[i] && !is_derived(b, stored->name) && is_own)
            return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s has no place in a %s model with this config",
                             stored->file->path, stored->name, b->spec->arch->model_type);
    }
    return PL_OK;
}

static pl_status bind_named(binder *b, const named_tensor *named) {
    const stored_tensor *stored = tensor_table_find(b->in->table, named->name);
    if (!stored) return missing(b, (tensor_id){0}, named->name);
    const uint64_t *shape = named->shape;
    uint32_t dims = shape[2] ? 3 : shape[1] ? 2 : 1;
    tensor_view *view = add_view(b, (tensor_id){.role = ROLE_UP}, stored); /* a role that is held in no special way */
    view->shape = dims == 2 ? (tensor_shape){(uint32_t)shape[0], (uint32_t)shape[1]}
                            : (tensor_shape){(uint32_t)(shape[0] * MAX(shape[1] * shape[2], 1)), 0};
    if (dims == 1 && !b->in->is_gguf && b->spec->arch->norms_omit_one) view->change = VALUES_PLUS_ONE;
    TRY(check_type(b, view));
    TRY(check_shape(b, stored, shape, dims));
    view_present(view, held_type(b, view));
    mark_used(b, stored);
    *named->slot = &view->tensor;
    return PL_OK;
}

static pl_status bind_all(binder *b) {
    if (!b->in->head_prefix) {
        TRY(bind_embedding_and_head(b));
        TRY(bind_roles(b, ROLE(POSITION_EMBEDDING) | ROLE(OUTPUT_NORM), 0));
    }
    for (size_t i = 0; i < b->in->named_count; i++) TRY(bind_named(b, &b->in->named[i]));
    for (uint32_t layer = 0; layer < b->spec->config.layers; layer++)
        TRY(bind_roles(b, roles_of_layer(b->spec->arch, &b->spec->config, layer), layer));
    return refuse_unused(b);
}

pl_status binding_make(const model_spec *spec, const binding_input *input, model_binding *out, pl_error *error) {
    *out = (model_binding){
        .layers = mem_zalloc(spec->config.layers, sizeof *out->layers),
        .views = mem_alloc((size_t)spec->config.layers * ROLE_COUNT * 2 + input->named_count, sizeof *out->views),
    };
    out->tensors.layers = out->layers;
    binder b = {spec, input, out, mem_zalloc(input->table->count, sizeof *b.used), .error = error};
    pl_status status = out->layers && out->views && b.used ? bind_all(&b) : error_no_memory(error);
    mem_free(b.used);
    return status;
}

void binding_free(model_binding *binding) {
    for (size_t i = 0; i < binding->view_count; i++) mem_free(binding->views[i].experts);
    mem_free(binding->layers);
    mem_free(binding->views);
    *binding = (model_binding){0};
}
