#include "loader/binding.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buf.h"
#include "base/mem.h"

typedef struct {
    const model_description *model;
    const binding_input *in;
    model_binding *out;
    bool *used;                     /* for each tensor of the table */
    const stored_tensor *tied;      /* the table that serves as both the embedding and the output head, or NULL */
    const weight_tensor *embedding; /* once it is bound */
    bool fell_back;                 /* so that the notice is sent once */
    pl_error *error;
} binder;

/* ---- Finding ---- */

/* A stored tensor, or NULL and the name that it would usually have. */
typedef struct {
    const stored_tensor *stored;
    tensor_name name;
} lookup;

static lookup look_up(const binder *b, name_scheme scheme, uint32_t block, const char *name, bool is_bias) {
    lookup found = {.name = tensor_name_of(scheme, block, name, is_bias)};
    found.stored = tensor_table_find(b->in->table, found.name.text);
    return found;
}

static lookup find(const binder *b, uint32_t block, tensor_names names, bool is_bias) {
    const binding_input *in = b->in;
    if (in->is_gguf) return look_up(b, GGUF_NAMES, in->first_block ? in->first_block : block, names.in_gguf, is_bias);
    const folder_layout *folder = folder_layout_of(b->model->family);
    if (in->block_start && block == NO_BLOCK)
        return look_up(b, (name_scheme){.start = in->own_prefix}, block, names.in_folder, is_bias);
    if (in->block_start)
        return look_up(b, (name_scheme){in->block_start, folder->block_prefix}, in->first_block + block,
                       names.in_folder, is_bias);
    lookup usual = look_up(b, (name_scheme){folder->bodies[0], folder->block_prefix}, block, names.in_folder, is_bias);
    for (const char *const *body = folder->bodies + 1; !usual.stored && *body; body++) {
        lookup other = look_up(b, (name_scheme){*body, folder->block_prefix}, block, names.in_folder, is_bias);
        if (other.stored) return other;
    }
    return usual;
}

static lookup find_spec(const binder *b, uint32_t block, const tensor_spec *spec, bool is_bias) {
    lookup found = find(b, block, spec->names, is_bias);
    if (found.stored || !(b->in->is_gguf ? spec->other_gguf_name : spec->other_folder_name)) return found;
    lookup other = find(b, block, (tensor_names){spec->other_gguf_name, spec->other_folder_name}, is_bias);
    return other.stored ? other : found;
}

static pl_status missing(const binder *b, const tensor_spec *spec, const tensor_name *name) {
    if (spec->use == TENSOR_OUTPUT)
        return error_set(b->error, PL_ERR_FORMAT, "%s: tensor %s is missing, and tie_word_embeddings is not true",
                         b->in->path, b->in->is_gguf ? spec->names.in_gguf : spec->names.in_folder);
    return error_set(b->error, PL_ERR_FORMAT, "%s: tensor %s is missing", b->in->path, name->text);
}

static void mark_used(binder *b, const stored_tensor *stored) {
    b->used[stored - b->in->table->tensors] = true;
}

/* A folder's family always uses the host if it has one, whereas GGUF files differ by the age of their converter. Some
 * hold a stack's host beside the stack. */
static bool find_host(binder *b, uint32_t block, const tensor_spec *spec, bool is_bias, lookup *found) {
    if (!(b->in->is_gguf ? spec->host.names.in_gguf : spec->host.names.in_folder)) return false;
    lookup host = find(b, block, spec->host.names, is_bias);
    if (host.stored && spec->experts) mark_used(b, host.stored);
    if (found->stored) return false;
    if (host.stored || !b->in->is_gguf) *found = host;
    return host.stored;
}

/* ---- Checking ---- */

static uint32_t dims_of(tensor_shape shape) {
    uint32_t dims = 0;
    while (dims < COUNT_OF(shape.sizes) && shape.sizes[dims]) dims++;
    return dims;
}

static pl_status check_shape(const binder *b, const stored_tensor *stored, tensor_shape wanted) {
    bool matches = stored->dims == dims_of(wanted);
    for (uint32_t i = 0; matches && i < stored->dims; i++) matches = stored->shape[i] == wanted.sizes[i];
    if (matches) return PL_OK;
    buf shapes = {0};
    for (uint32_t i = 0; i < stored->dims; i++) buf_printf(&shapes, "%s%" PRIu64, i ? ", " : "", stored->shape[i]);
    buf_puts(&shapes, "], but the config calls for [");
    for (uint32_t i = 0; i < dims_of(wanted); i++) buf_printf(&shapes, "%s%" PRIu32, i ? ", " : "", wanted.sizes[i]);
    error_write(b->error, PL_ERR_FORMAT, "%s: tensor %s has the shape [%s]", stored->file->path, stored->name,
                buf_text(&shapes));
    buf_free(&shapes);
    return PL_ERR_FORMAT;
}

/* `outputs` counts those of all the parts of a fused tensor. */
static tensor_shape stored_shape(const tensor_view *view, uint32_t outputs) {
    uint32_t inputs = view->inputs;
    if (view->second_half) return (tensor_shape){{outputs, inputs / 2}};
    if (view->experts) return (tensor_shape){{view->expert_lines, inputs}};
    if (view_transposes_host(view)) return (tensor_shape){{outputs, view->spec.outputs / view->spec.experts}};
    if (!view->is_bias && !view->is_hosted && view->stored->dims &&
        view->stored->dims == dims_of(view->spec.other_shape))
        return view->spec.other_shape;
    if (view->expert_lines && view->transposed)
        return (tensor_shape){{view->spec.experts, inputs, view->expert_stride}};
    if (view->expert_lines) return (tensor_shape){{view->spec.experts, view->expert_stride, inputs}};
    return view->transposed ? (tensor_shape){{inputs, outputs}} : (tensor_shape){{outputs, inputs}};
}

static pl_status check_type(const binder *b, const tensor_view *view) {
    const stored_tensor *stored = view->stored;
    if (stored->traits && (view->inputs || stored->traits->block_values == 1)) return PL_OK;
    return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s has the type %s, which is not supported; %s",
                     stored->file->path, stored->name, stored->type_name,
                     b->in->is_gguf ? "use a file such as Q4_K_M, Q5_K_M, Q6_K or Q8_0"
                                    : "use the model's F32, F16 or BF16 weights, or a GGUF file");
}

static pl_status check_integers(const binder *b, const stored_tensor *stored, const tensor_spec *spec) {
    TRY(check_shape(b, stored, (tensor_shape){{spec->outputs}}));
    bool agrees = strcmp(stored->type_name, "I64") == 0;
    for (uint64_t i = 0, value; agrees && i < spec->outputs; i++) {
        TRY(file_read_at(stored->file, stored->offset + i * sizeof value, &value, sizeof value, b->error));
        agrees = value == spec->known_integers[i];
    }
    if (agrees) return PL_OK;
    return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s does not hold the integers that the config calls for",
                     stored->file->path, stored->name);
}

/* ---- The type that a tensor is held in ---- */

static const quant_traits *held_type(binder *b, const tensor_view *view) {
    const quant_traits *quant = b->in->quant, *stored = view->stored->traits;
    if (b->in->keeps_narrow_types && stored->block_bytes < stored->block_values) quant = NULL;
    tensor_use use = view->spec.use;
    if (!view->inputs || use == TENSOR_FILTERS) return quant_traits_of(QUANT_F32);
    /* The stored blocks run the other way, and 8 bits lose next to nothing more. */
    if (!quant && view_transposes_host(view) && view->stored->traits->block_values > 1)
        return quant_traits_of(QUANT_Q8_0);
    if (!quant) return view->stored->traits;
    if (use == TENSOR_POSITIONS || use == TENSOR_ROUTER) return quant_traits_of(QUANT_F32);
    if (view->stored->encoding == ENCODING_MXFP4_APART && quant->block_values > 1) return view->stored->traits;
    if (view->inputs % quant->block_values) {
        if (!b->fell_back)
            notice_send(b->in->notices, "%s needs rows in multiples of %" PRIu32 ", so %s and its like are held as f16",
                        quant->name, quant->block_values, view->stored->name);
        b->fell_back = true;
        return quant_traits_of(QUANT_F16);
    }
    bool is_head = use == TENSOR_OUTPUT || (use == TENSOR_EMBEDDING && b->tied);
    if (is_head && b->model->family->head_has_outliers && quant->block_values > 1) return quant_traits_of(QUANT_F16);
    return is_head && quant->type == QUANT_Q4_0 ? quant_traits_of(QUANT_Q8_0) : quant;
}

/* ---- Binding ---- */

/* Finds number `index` of the tensors that together make up the view. */
static pl_status find_piece(binder *b, tensor_view *view, uint32_t index, const tensor_name *in_folder,
                            tensor_shape shape) {
    lookup found = find(b, view->block, (tensor_names){view->spec.names.in_gguf, in_folder->text}, view->is_bias);
    const stored_tensor *stored = view->experts[index] = found.stored;
    if (!stored) return missing(b, &view->spec, &found.name);
    TRY(check_shape(b, stored, shape));
    view->stored = view->experts[0];
    if (stored->traits != view->stored->traits)
        return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s differs in type from %s", b->in->path,
                         stored->name, view->stored->name);
    mark_used(b, stored);
    return PL_OK;
}

static pl_status find_each_expert(binder *b, tensor_view *view) {
    const tensor_spec *spec = &view->spec;
    view->experts = mem_alloc(spec->experts, sizeof(const stored_tensor *));
    if (!view->experts) return error_no_memory(b->error);
    for (uint32_t i = 0; i < spec->experts; i++) {
        const tensor_name own = tensor_name_of_expert(spec->names.in_folder, i);
        TRY(find_piece(b, view, i, &own, stored_shape(view, 0)));
    }
    return PL_OK;
}

static const stored_tensor *find_pair(const binder *b, uint32_t block, const tensor_spec *spec, bool is_bias) {
    return spec->paired_names.in_gguf ? find(b, block, spec->paired_names, is_bias).stored : NULL;
}

/* The experts are stacked in one tensor, perhaps paired with another's, or each has its own. */
static pl_status find_experts(binder *b, tensor_view *view) {
    const tensor_spec *spec = &view->spec;
    const stored_tensor *pair = find_pair(b, view->block, spec, view->is_bias);
    view->expert_lines = spec->outputs / spec->experts;
    if (pair) {
        view->stored = pair;
        view->alternates = spec->pair_interleaves;
        view->first_line = spec->paired_half * (view->alternates ? 1 : view->expert_lines);
    }
    const stored_tensor *stack = view->stored;
    if (!stack) return find_each_expert(b, view);
    view->expert_stride = pair ? 2 * view->expert_lines : view->expert_lines;
    view->transposed = spec->folder_transposes && !b->in->is_gguf && view->inputs && stack->traits &&
                       stack->traits->block_values == 1 && stack->shape[1] == view->inputs;
    return PL_OK;
}

/* Every shard but the last has as many rows, so they are read as experts that have a tensor each are. */
static pl_status find_shards(binder *b, tensor_view *view) {
    const tensor_spec *spec = &view->spec;
    uint32_t lines = view->expert_lines = (uint32_t)ceil_div(spec->outputs, spec->folder_shards);
    view->experts = mem_alloc(spec->folder_shards, sizeof(const stored_tensor *));
    if (!view->experts) return error_no_memory(b->error);
    for (uint32_t i = 0, first = 0; first < spec->outputs; i++, first += lines) {
        const tensor_name own = tensor_name_of_shard(spec->names.in_folder, i);
        TRY(find_piece(b, view, i, &own, (tensor_shape){{MIN(lines, spec->outputs - first), spec->inputs}}));
    }
    return PL_OK;
}

static pl_status find_second_half(binder *b, tensor_view *view) {
    lookup found = find(b, view->block, (tensor_names){.in_folder = view->spec.folder_second_half}, false);
    if (!found.stored) return missing(b, &view->spec, &found.name);
    if (found.stored->traits != view->stored->traits)
        return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s differs in type from %s", b->in->path,
                         found.stored->name, view->stored->name);
    view->second_half = found.stored;
    mark_used(b, found.stored);
    return check_shape(b, found.stored, stored_shape(view, view->spec.outputs));
}

static void note_layout(const binder *b, tensor_view *view) {
    const tensor_spec *spec = &view->spec;
    if (b->in->is_gguf) {
        if (b->in->is_partial ? b->model->family->gguf_interleaves : model_file_interleaves(b->model))
            view->interleaved_head = spec->rotary_head_dim;
        return;
    }
    view->transposed |= folder_layout_of(b->model->family)->transposed && view->block != NO_BLOCK && view->inputs;
    if (b->model->folder_interleaves) view->interleaved_head = spec->rotary_head_dim;
    view->grouped_lines = spec->folder_outputs;
    if (view->is_bias) return;
    view->grouped_inputs = spec->folder_inputs;
    view->change = spec->folder_values;
}

/* A vector that the folder does not hold. It is a view like any other, so that `convert` writes it. */
static const weight_tensor *bind_constant(binder *b, uint32_t block, const tensor_spec *spec) {
    tensor_view *view = &b->out->views[b->out->view_count++];
    *view = (tensor_view){.spec = *spec, .block = block, .place_in_gguf.total = spec->outputs};
    view_present_constant(view);
    return &view->tensor;
}

static pl_status bind_tensor(binder *b, uint32_t block, const tensor_spec *specs, size_t index, bool is_bias,
                             const weight_tensor **out) {
    const tensor_spec *spec = &specs[index];
    if (b->tied && spec->use == TENSOR_OUTPUT) {
        *out = b->embedding;
        return PL_OK;
    }
    if (spec->folder_constant != 0 && !b->in->is_gguf && !b->in->is_partial) {
        *out = bind_constant(b, block, spec);
        return PL_OK;
    }
    lookup found = find_spec(b, block, spec, is_bias);
    if (spec->is_leftover) {
        if (found.stored) mark_used(b, found.stored);
        return found.stored && spec->known_integers ? check_integers(b, found.stored, spec) : PL_OK;
    }
    bool is_hosted = find_host(b, block, spec, is_bias, &found);
    if (b->in->is_partial && (!found.stored || spec->experts)) return PL_OK;
    if (b->tied && spec->use == TENSOR_EMBEDDING) found.stored = b->tied;
    if (!found.stored && is_bias && spec->bias == BIAS_OPTIONAL && !find_pair(b, block, spec, true)) return PL_OK;
    bool is_sharded = !found.stored && spec->folder_shards && !b->in->is_gguf;
    bool may_be_apart = spec->experts && !spec->host.outputs;
    if (!found.stored && !may_be_apart && !is_sharded) return missing(b, spec, &found.name);

    fused_place place = fused_place_of(specs, index, b->in->is_gguf);
    if (is_hosted) place = (fused_place){.first = spec->host.first, .total = spec->host.outputs};
    tensor_view *view = &b->out->views[b->out->view_count++];
    *view = (tensor_view){.spec = *spec,
                          .block = block,
                          .is_bias = is_bias,
                          .place_in_gguf = fused_place_of(specs, index, true),
                          .inputs = is_bias ? 0 : spec->inputs,
                          .stored = found.stored,
                          .is_hosted = is_hosted,
                          .first_line = place.first};
    if (spec->experts && !is_hosted) TRY(find_experts(b, view));
    if (is_sharded) TRY(find_shards(b, view));
    if (spec->folder_second_half && !b->in->is_gguf) TRY(find_second_half(b, view));
    note_layout(b, view);
    TRY(check_type(b, view));
    TRY(check_shape(b, view->stored, stored_shape(view, place.total)));
    view_present(view, held_type(b, view));
    mark_used(b, view->stored);
    *out = &view->tensor;
    if (spec->use == TENSOR_EMBEDDING) b->embedding = *out;
    return PL_OK;
}

/* The weights come before the biases, so that the parts of a fused tensor follow each other. */
static pl_status bind_layer(binder *b, const layer *l, layer_tensors *out) {
    tensor_spec specs[LAYER_MAX_TENSORS];
    layer_list_tensors(l, &b->model->config, specs);
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++)
        if (specs[i].role) TRY(bind_tensor(b, l->block, specs, i, false, &out->at[i].weight));
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++)
        if (specs[i].role && specs[i].bias != BIAS_NONE)
            TRY(bind_tensor(b, l->block, specs, i, true, &out->at[i].bias));
    return PL_OK;
}

/* ---- A tied output head ---- */

static const stored_tensor *find_by_use(const binder *b, const layer *l, tensor_use use) {
    tensor_spec specs[LAYER_MAX_TENSORS];
    layer_list_tensors(l, &b->model->config, specs);
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++)
        if (specs[i].role && specs[i].use == use) return find_spec(b, l->block, &specs[i], false).stored;
    return NULL;
}

/* Every byte counts: fine-tuning may change the rows of a few tokens in one table alone. */
static pl_status are_equal(const stored_tensor *x, const stored_tensor *y, bool *equal, pl_error *error) {
    enum { PIECE_BYTES = 32 << 10 };
    char x_bytes[PIECE_BYTES], y_bytes[PIECE_BYTES];
    *equal = x->traits == y->traits && x->bytes == y->bytes && !x->encoding && !y->encoding;
    for (uint64_t at = 0; *equal && at < x->bytes; at += PIECE_BYTES) {
        size_t length = MIN(x->bytes - at, PIECE_BYTES);
        TRY(file_read_at(x->file, x->offset + at, x_bytes, length, error));
        TRY(file_read_at(y->file, y->offset + at, y_bytes, length, error));
        *equal = memcmp(x_bytes, y_bytes, length) == 0;
    }
    return PL_OK;
}

/* A tied model may store its table under either name, or under both. */
static pl_status find_tied_table(binder *b) {
    const model_config *config = &b->model->config;
    const stored_tensor *embedding = find_by_use(b, config->layers[0], TENSOR_EMBEDDING);
    const stored_tensor *head = find_by_use(b, config->layers[config->layer_count - 1], TENSOR_OUTPUT);
    bool equal = true;
    if (embedding && head) TRY(are_equal(embedding, head, &equal, b->error));
    if (!equal) {
        notice_send(b->in->notices, "tie_word_embeddings is true, but %s differs from the embedding; using both",
                    head->name);
        return PL_OK;
    }
    if (head) mark_used(b, head);
    b->tied = embedding ? embedding : head;
    return PL_OK;
}

/* ---- The scales of NVFP4 weights ---- */

/* The tensor that has `ending` where the weights' name has "weight", or NULL. */
static const stored_tensor *find_beside(const binder *b, const stored_tensor *weights, const char *ending) {
    const char *last = strrchr(weights->name, '.');
    if (!last || strcmp(last, ".weight") != 0) return NULL;
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%.*s.%s", (int)(last - weights->name), weights->name, ending);
    return tensor_table_find(b->in->table, name.text);
}

/* Gemma 4's layer multiplies by ffn_down_exps.scale itself, and the converter folds both factors into that tensor. */
static bool is_in_a_view(const binder *b, const stored_tensor *stored) {
    for (size_t i = 0; i < b->out->view_count; i++)
        if (b->out->views[i].stored == stored) return true;
    return false;
}

/* NAME.scale has a factor for each matrix of NAME.weight. The scales for rounding activations and the KV cache to small
 * floats have no part to play, since neither is held that way. */
static pl_status bind_scales(binder *b, tensor_view *view) {
    static const char *const unneeded[] = {"input_scale", "k_scale", "v_scale"};
    const stored_tensor *weights = view->stored, *found;
    if (!b->in->is_gguf || b->in->is_partial || !view->inputs) return PL_OK;
    for (size_t i = 0; i < COUNT_OF(unneeded); i++)
        if ((found = find_beside(b, weights, unneeded[i]))) mark_used(b, found);
    const stored_tensor *scales = find_beside(b, weights, "scale");
    if (!scales || is_in_a_view(b, scales)) return PL_OK;
    if (weights->traits->type != QUANT_NVFP4 || scales->traits != quant_traits_of(QUANT_F32))
        return error_set(b->error, PL_ERR_UNSUPPORTED,
                         "%s: tensor %s holds %s scales for %s weights; only f32 scales for nvfp4 are supported",
                         scales->file->path, scales->name, scales->type_name, weights->type_name);
    TRY(check_shape(b, scales, (tensor_shape){{weights->dims > 2 ? (uint32_t)weights->shape[0] : 1}}));
    mark_used(b, scales);
    view->scaled = *weights;
    view->scaled.traits = quant_traits_of(QUANT_SCALED_NVFP4);
    view->scaled.encoding = ENCODING_NVFP4_APART;
    view->scaled.scales = (tensor_scales){scales->file, scales->offset, .traits = scales->traits};
    view->stored = &view->scaled;
    view_present(view, held_type(b, view));
    return PL_OK;
}

/* ---- Tensors that no layer asked for ---- */

static bool starts_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

static bool ends_with_any(const char *name, const char *const *endings) {
    size_t length = strlen(name);
    for (const char *const *ending = endings; ending && *ending; ending++)
        if (length >= strlen(*ending) && strcmp(name + length - strlen(*ending), *ending) == 0) return true;
    return false;
}

static bool is_derived(const binder *b, const char *name) {
    if (b->in->is_gguf) {
        for (divisor_kind kind = 0; kind < DIVISOR_KINDS; kind++)
            if (b->model->rope_divisors[kind].count && strcmp(name, divisors_name(kind)) == 0) return true;
        return false;
    }
    return ends_with_any(name, folder_layout_of(b->model->family)->derived);
}

/* The number of the block that a tensor's name is in, or 0 if it is in none. */
static unsigned long block_in_name(const binder *b, const char *name) {
    const char *prefix = b->in->is_gguf ? GGUF_NAMES.block_prefix : folder_layout_of(b->model->family)->block_prefix;
    const char *found = strstr(name, prefix);
    return found && (found == name || !b->in->is_gguf) ? strtoul(found + strlen(prefix), NULL, 10) : 0;
}

/* Whether the tensor belongs to an image or audio encoder, or to a head that predicts further tokens. Ollama
 * keeps the encoders in the model's own GGUF file. */
static bool is_foreign(const binder *b, const char *name) {
    static const char *const in_ollama[] = {"v.", "a.", "mm.", "model.vision_tower.", NULL};
    static const char *const in_folder[] = {"model.visual.",
                                            "visual.",
                                            "vision_tower.",
                                            "model.vision_tower.",
                                            "model.embed_vision.",
                                            "model.vision_embedder.",
                                            "model.audio_tower.",
                                            "model.embed_audio.",
                                            "model.vision_adapter.",
                                            "model.vision_projection.",
                                            "multi_modal_projector.",
                                            "mm_projector.",
                                            "model.multi_modal_projector.",
                                            NULL};
    const model_description *model = b->model;
    if (starts_with(name, "mtp.")) return true;
    bool has_encoders = model->family->multimodal_type || model->family->gguf_has_encoders;
    for (const char *const *start = b->in->is_gguf ? in_ollama : in_folder; *start; start++)
        if (has_encoders && starts_with(name, *start)) return true;
    if (!model->draft_blocks) return false;
    unsigned long block = block_in_name(b, name);
    return strcmp(name, "output_extra.weight") == 0 ||
           (block >= model->config.blocks && block < model->config.blocks + model->draft_blocks);
}

static pl_status refuse_unused(const binder *b) {
    for (size_t i = 0; i < b->in->table->count; i++) {
        const stored_tensor *stored = &b->in->table->tensors[i];
        bool is_own = b->in->own_prefix ? starts_with(stored->name, b->in->own_prefix) : !is_foreign(b, stored->name);
        if (b->used[i] || is_derived(b, stored->name) || ends_with_any(stored->name, b->in->passed_over) || !is_own)
            continue;
        if (b->in->is_partial)
            return error_set(b->error, PL_ERR_UNSUPPORTED,
                             "%s: %s is not a matrix that an adapter can change in a %s model with this config",
                             stored->file->path, stored->name, b->model->family->model_type);
        return error_set(b->error, PL_ERR_UNSUPPORTED, "%s: tensor %s has no place in a %s model with this config",
                         stored->file->path, stored->name, b->model->family->model_type);
    }
    return PL_OK;
}

static pl_status bind_all(binder *b) {
    const model_config *config = &b->model->config;
    if (b->model->tied && !b->in->is_partial) TRY(find_tied_table(b));
    for (uint32_t i = 0; i < config->layer_count; i++) TRY(bind_layer(b, config->layers[i], &b->out->layers[i]));
    for (size_t i = 0; i < b->out->view_count; i++) TRY(bind_scales(b, &b->out->views[i]));
    return refuse_unused(b);
}

pl_status binding_make(const model_description *model, const binding_input *input, model_binding *out,
                       pl_error *error) {
    size_t layers = model->config.layer_count;
    *out = (model_binding){.layers = mem_zalloc(layers, sizeof *out->layers),
                           .views = mem_alloc(layers * LAYER_MAX_TENSORS * 2, sizeof *out->views)};
    binder b = {model, input, out, mem_zalloc(input->table->count, sizeof *b.used), .error = error};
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
