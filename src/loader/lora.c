#include "loader/lora.h"

#include "base/mem.h"
#include "base/text.h"

struct lora_target {
    weight_adapter adapter;
    tensor_view down, up;
    tensor_view original; /* if the adapter is merged: the model's tensor, as floats */
};

/* ---- Merging ---- */

typedef struct {
    float *rows; /* [count, inputs] */
    float *down; /* [rank, inputs] */
    float *up;   /* [count, rank] */
    float *sum;  /* [inputs] */
} merge_space;

static void add_change(const weight_adapter *adapter, const merge_space *m, size_t row) {
    size_t rank = adapter->down->rows, cols = adapter->down->cols;
    memset(m->sum, 0, cols * sizeof *m->sum);
    for (size_t k = 0; k < rank; k++)
        for (size_t i = 0; i < cols; i++) m->sum[i] += m->up[row * rank + k] * m->down[k * cols + i];
    for (size_t i = 0; i < cols; i++) m->rows[row * cols + i] += adapter->scale * m->sum[i];
}

static pl_status merge_rows(const weight_tensor *self, uint32_t first, uint32_t count, const merge_space *m, void *out,
                            pl_error *error) {
    const lora_target *target = self->context;
    const weight_adapter *adapter = &target->adapter;
    TRY(target->original.tensor.read(&target->original.tensor, first, count, m->rows, error));
    TRY(adapter->down->read(adapter->down, 0, adapter->down->rows, m->down, error));
    TRY(adapter->up->read(adapter->up, first, count, m->up, error));
    for (size_t row = 0; row < count; row++) add_change(adapter, m, row);
    if (!quant_can_encode(self->traits, m->rows, (size_t)count * self->cols))
        return error_set(error, PL_ERR_UNSUPPORTED, "with the adapter, tensor %s holds a value too large for %s",
                         adapter->name, self->traits->name);
    self->traits->encode(m->rows, out, (size_t)count * self->cols);
    return PL_OK;
}

static pl_status read_merged(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    size_t rank = ((const lora_target *)self->context)->adapter.down->rows, cols = self->cols;
    float *space = mem_alloc((count + rank + 1) * cols + count * rank, sizeof *space);
    if (!space) return error_no_memory(error);
    const merge_space m = {space, space + count * cols, .up = space + (count + rank + 1) * cols,
                           .sum = space + (count + rank) * cols};
    pl_status status = merge_rows(self, first, count, &m, out, error);
    mem_free(space);
    return status;
}

static void merge_into(tensor_view *view, lora_target *target, bool keeps_type) {
    target->original = *view;
    view_present(&target->original, quant_traits_of(QUANT_F32));
    if (!keeps_type && view->tensor.traits->type != QUANT_F32) view->tensor.traits = quant_traits_of(QUANT_F16);
    view->tensor.read = read_merged;
    view->tensor.advise = NULL;
    view->tensor.context = target;
}

/* ---- The factors ---- */

static void present_factor(tensor_view *view, const stored_tensor *stored, uint32_t rows, uint32_t cols, bool as_f32) {
    view->stored = stored;
    view->spec.outputs = rows;
    view->inputs = cols;
    view_present(view, as_f32 || stored->traits->block_values > 1 ? quant_traits_of(QUANT_F32) : stored->traits);
}

/* The file lays out the rows of `up` as it would those of the whole matrix, and the columns of `down` likewise. */
static void present_factors(lora_target *target, const tensor_view *change, const lora_pair *pair, bool is_gguf,
                            bool as_f32) {
    if (pair->is_embedding) {
        target->up.transposed = !is_gguf;
        target->down.transposed = true;
    } else {
        target->up = *change;
        target->up.transposed = false;
        target->up.grouped_inputs = (head_grouping){0};
        target->down.grouped_inputs = change->grouped_inputs;
    }
    present_factor(&target->up, pair->is_embedding ? pair->a : pair->b, change->tensor.rows, pair->rank, as_f32);
    present_factor(&target->down, pair->is_embedding ? pair->b : pair->a, pair->rank, change->tensor.cols, as_f32);
    target->adapter = (weight_adapter){change->stored->name, &target->down.tensor, &target->up.tensor, pair->scale};
}

/* ---- Fitting ---- */

static pl_status refuse(const tensor_view *change, const char *why, pl_error *error) {
    return error_set(error, PL_ERR_UNSUPPORTED, "%s: a change to tensor %s %s", change->stored->file->path,
                     change->stored->name, why);
}

static pl_status check_change(const tensor_view *change, const lora_pair *pair, pl_error *error) {
    tensor_use use = change->spec.use;
    bool is_linear = use == TENSOR_MATRIX || use == TENSOR_OUTPUT || use == TENSOR_ROUTER || change->spec.merges_lora;
    if (pair->is_embedding ? use == TENSOR_EMBEDDING : is_linear) return PL_OK;
    return refuse(change, "is not supported", error);
}

static bool shares_tensor(const model_description *model, const model_binding *binding, const weight_pair *pair) {
    for (uint32_t i = 0; i < model->config.layer_count; i++)
        for (const weight_pair *at = binding->layers[i].at; at < binding->layers[i].at + LAYER_MAX_TENSORS; at++)
            if (at != pair && at->weight == pair->weight) return true;
    return false;
}

static uint64_t bytes_of(const weight_tensor *tensor) {
    return tensor->rows * quant_row_bytes(tensor->traits, tensor->cols);
}

typedef struct {
    const lora_request *request;
    const model_description *model;
    model_binding *binding;
    lora_adapter *lora;
    lora_summary *summary;
    pl_error *error;
} fitter;

static pl_status fit_change(const fitter *f, const tensor_view *change, weight_pair *own) {
    const lora_file *lora = &f->lora->file;
    const lora_pair *pair = &lora->pairs[change->stored - lora->changes.tensors];
    lora_target *target = &f->lora->targets[change - f->lora->changes.views];
    bool merges = f->request->merges || change->spec.merges_lora;
    TRY(check_change(change, pair, f->error));
    if (merges && shares_tensor(f->model, f->binding, own))
        return refuse(change, "cannot be merged, as the embedding and the output head are tied; run with --lora",
                      f->error);
    present_factors(target, change, pair, lora->gguf != NULL, merges);
    if (merges) {
        merge_into((tensor_view *)own->weight->context, target, f->request->keeps_types);
    } else {
        own->adapter = &target->adapter;
        f->summary->bytes += bytes_of(target->adapter.up) + bytes_of(target->adapter.down);
    }
    return PL_OK;
}

/* PEFT's factors are the same whichever way round a folder stores the matrix, but the binder expects the folder's. */
static void transpose_block_changes(const model_description *model, lora_file *lora) {
    const folder_layout *folder = folder_layout_of(model->family);
    for (size_t i = 0; !lora->gguf && folder->transposed && i < lora->changes.count; i++) {
        stored_tensor *change = &lora->changes.tensors[i];
        const char *block = strstr(change->name, folder->block_prefix);
        if (!block || (block != change->name && block[-1] != '.')) continue;
        uint64_t outputs = change->shape[0];
        change->shape[0] = change->shape[1];
        change->shape[1] = outputs;
    }
}

static pl_status bind_changes(const fitter *f) {
    lora_file *lora = &f->lora->file;
    const char *path = f->request->path, *own_name = f->model->family->gguf_name;
    if (lora->gguf && !text_is(lora->architecture, own_name))
        return error_set(f->error, PL_ERR_INVALID, "%s is for the architecture \"%.*s\", but the model's is \"%s\"",
                         path, (int)MIN(lora->architecture.length, 40),
                         lora->architecture.length ? lora->architecture.data : "", own_name);
    transpose_block_changes(f->model, lora);
    const binding_input input = {path, &lora->changes, lora->gguf != NULL, .notices = f->request->notices,
                                 .is_partial = true};
    pl_status status = binding_make(f->model, &input, &f->lora->changes, f->error);
    if (status != PL_OK && status != PL_ERR_MEMORY)
        error_prefix(f->error, "the adapter cannot be applied to this model");
    TRY(status);
    if (!f->lora->changes.view_count)
        return error_set(f->error, PL_ERR_INVALID, "%s changes no tensor that Paceline runs", path);
    return PL_OK;
}

static void summarize(const lora_file *lora, lora_summary *summary) {
    summary->matrices = (uint32_t)lora->changes.count;
    for (const lora_pair *pair = lora->pairs; pair < lora->pairs + lora->changes.count; pair++) {
        summary->rank = MAX(summary->rank, pair->rank);
        summary->parameters += pair->a->shape[0] * pair->a->shape[1] + pair->b->shape[0] * pair->b->shape[1];
    }
}

pl_status lora_attach(const lora_request *request, const model_description *model, model_binding *binding,
                      lora_adapter *out, lora_summary *summary, pl_error *error) {
    const fitter f = {request, model, binding, out, summary, error};
    TRY(lora_file_open(request->path, request->notices, &out->file, error));
    TRY(bind_changes(&f));
    out->targets = mem_zalloc(out->changes.view_count, sizeof *out->targets);
    summary->path = mem_strndup(request->path, strlen(request->path));
    if (!out->targets || !summary->path) return error_no_memory(error);
    summarize(&out->file, summary);
    for (uint32_t i = 0; i < model->config.layer_count; i++) {
        for (size_t j = 0; j < LAYER_MAX_TENSORS; j++) {
            const weight_tensor *change = out->changes.layers[i].at[j].weight;
            if (change) TRY(fit_change(&f, change->context, &binding->layers[i].at[j]));
        }
    }
    return PL_OK;
}

void lora_close(lora_adapter *lora) {
    mem_free(lora->targets);
    lora->targets = NULL;
    binding_free(&lora->changes);
    lora_file_close(&lora->file);
}
