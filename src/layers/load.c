#include "layers/load.h"

#include <string.h>

#include "base/mem.h"

static bool is_loading(const layer_loader *loader) {
    return loader->device && loader->status == PL_OK;
}

const backend_vector *load_vector(layer_loader *loader, const weight_tensor *tensor) {
    const backend_vector *vector = NULL;
    if (tensor && is_loading(loader))
        loader->status = loader->device->load_vector(loader->device, tensor, &vector, loader->error);
    return vector;
}

const backend_matrix *load_matrix(layer_loader *loader, const weight_tensor *tensor) {
    const backend_matrix *matrix = NULL;
    if (!tensor || !is_loading(loader)) return NULL;
    backend *device = loader->device;
    bool defers = loader->defers && tensor->advise;
    loader->status = (defers ? device->defer_matrix : device->load_matrix)(device, tensor, &matrix, loader->error);
    return matrix;
}

static void note_applied(layer_loader *loader, const weight_adapter *adapter) {
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++)
        if (loader->unapplied[i] == adapter) loader->unapplied[i] = NULL;
}

const backend_matrix *load_adapter(layer_loader *loader, const backend_matrix *matrix, const weight_adapter *adapter) {
    if (!adapter || !is_loading(loader)) return matrix;
    note_applied(loader, adapter);
    loader->status = load_check_adapters(loader->device, loader->error);
    if (is_loading(loader))
        loader->status = loader->device->adapt_matrix(loader->device, matrix, adapter, &matrix, loader->error);
    return matrix;
}

pl_status load_check_adapters(const backend *device, pl_error *error) {
    if (device->adapt_matrix) return PL_OK;
    return error_set(
        error, PL_ERR_UNSUPPORTED,
        "the %s backend cannot apply a LoRA adapter; use the CPU, or merge it with `paceline convert --lora`",
        device->name);
}

pl_status load_layer(layer_loader *loader, const layer *description, const layer_tensors *tensors, void *weights) {
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) loader->unapplied[i] = tensors->at[i].adapter;
    description->kind->load(description, tensors, loader, weights);
    TRY(loader->status);
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++)
        if (loader->unapplied[i])
            return error_set(loader->error, PL_ERR_UNSUPPORTED, "a LoRA adapter's change to tensor %s is not supported",
                             loader->unapplied[i]->name);
    return PL_OK;
}

backend_linear load_linear(layer_loader *loader, weight_pair tensors) {
    backend_linear linear = {.bias = load_vector(loader, tensors.bias)};
    linear.matrix = load_adapter(loader, load_matrix(loader, tensors.weight), tensors.adapter);
    return linear;
}

backend_norm load_norm(layer_loader *loader, const layer *owner, weight_pair tensors) {
    backend_norm norm = {.kind = owner->norm.kind, .epsilon = owner->norm.epsilon};
    norm.weight = load_vector(loader, tensors.weight);
    norm.bias = load_vector(loader, tensors.bias);
    return norm;
}

void load_experts(layer_loader *loader, const expert_stacks *stacks, backend_experts *experts) {
    if (!loader->expert_budget.buffers) {
        experts->routed.up.matrix = load_matrix(loader, stacks->tensors[STACK_UP]);
        experts->routed.gate.matrix = load_matrix(loader, stacks->tensors[STACK_GATE]);
        experts->routed.down.matrix = load_matrix(loader, stacks->tensors[STACK_DOWN]);
        return;
    }
    if (!is_loading(loader)) return;
    double bytes = (double)expert_held_bytes(stacks);
    loader->expert_credit += loader->expert_budget.share_kept * bytes * stacks->count;
    uint32_t kept = (uint32_t)MIN(loader->expert_credit / bytes, stacks->count);
    loader->expert_credit -= kept * bytes;
    loader->status = loader->device->stream_experts(loader->device, stacks, kept, loader->expert_budget.buffers,
                                                    experts, loader->error);
}

float load_scalar(layer_loader *loader, const weight_tensor *tensor) {
    float value = 0;
    if (tensor && is_loading(loader)) loader->status = tensor->read(tensor, 0, 1, &value, loader->error);
    return value;
}

static uint32_t row_in_whole(const weight_tensor *part, uint32_t row) {
    return part->part.first + row + row / part->part.run * part->part.run;
}

static pl_status read_part(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const weight_tensor *whole = self->context;
    for (uint32_t done = 0, rows; done < count; done += rows) {
        rows = MIN(count - done, self->part.run - (first + done) % self->part.run);
        TRY(whole->read(whole, row_in_whole(self, first + done), rows,
                        (char *)out + done * quant_row_bytes(self->traits, self->cols), error));
    }
    return PL_OK;
}

/* The advice covers the skipped rows too, which keeps the disk's requests large. */
static void advise_part(const weight_tensor *self, uint32_t first, uint32_t count, file_advice advice) {
    const weight_tensor *whole = self->context;
    uint32_t start = row_in_whole(self, first);
    if (count) whole->advise(whole, start, row_in_whole(self, first + count - 1) + 1 - start, advice);
}

static weight_tensor part_of(const weight_tensor *whole, uint32_t rows, uint32_t first, uint32_t run) {
    return (weight_tensor){whole->traits,       rows,  whole->cols,
                           read_part,           whole, .advise = whole->advise ? advise_part : NULL,
                           .part = {first, run}};
}

const backend_matrix *load_row_range(layer_loader *loader, const weight_tensor *tensor, uint32_t first,
                                     uint32_t count) {
    if (!tensor) return NULL;
    const weight_tensor range = part_of(tensor, count, first, count);
    return load_matrix(loader, &range);
}

static pl_status read_ones(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count, (void)error;
    for (size_t i = 0; i < self->cols; i++) ((float *)out)[i] = 1;
    return PL_OK;
}

backend_norm load_unweighted_norm(layer_loader *loader, const layer *owner, uint32_t size) {
    const weight_tensor ones = {quant_traits_of(QUANT_F32), 1, size, .read = read_ones};
    return load_norm(loader, owner, (weight_pair){.weight = &ones});
}

static backend_buffer *create_buffer(layer_loader *loader, uint32_t rows, uint32_t cols) {
    backend_buffer *buffer = NULL;
    if (cols && is_loading(loader))
        loader->status = loader->device->create_buffer(loader->device, rows, cols, &buffer, loader->error);
    return buffer;
}

static backend_buffer *share_buffer(layer_loader *loader, const char *name, uint32_t rows, uint32_t cols) {
    for (uint32_t i = 0; i < loader->buffer_count; i++)
        if (loader->buffers[i].cols == cols && strcmp(loader->buffers[i].name, name) == 0)
            return loader->buffers[i].buffer;
    backend_buffer *buffer = create_buffer(loader, rows, cols);
    if (buffer && loader->buffer_count < MAX_SHARED_BUFFERS) {
        loader->buffers[loader->buffer_count].name = name;
        loader->buffers[loader->buffer_count].cols = cols;
        loader->buffers[loader->buffer_count++].buffer = buffer;
    }
    return buffer;
}

backend_buffer *load_buffer(layer_loader *loader, const char *name, uint32_t cols) {
    return share_buffer(loader, name, loader->max_rows, cols);
}

backend_buffer *load_logit_buffer(layer_loader *loader, const char *name, uint32_t cols) {
    return share_buffer(loader, name, loader->max_logit_rows, cols);
}

static pl_status read_frequencies(const weight_tensor *self, uint32_t first, uint32_t count, void *out,
                                  pl_error *error) {
    (void)first, (void)count, (void)error;
    memcpy(out, self->context, self->cols * sizeof(float));
    return PL_OK;
}

/* Each layer has its own copy of its table, and copies of one table are the same byte for byte. */
static bool are_equal_ropes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(rope_table)) == 0;
}

loaded_rope load_rope(layer_loader *loader, const rope_table *table) {
    for (uint32_t i = 0; i < loader->rope_count; i++)
        if (are_equal_ropes(loader->ropes[i].table, table)) return loader->ropes[i].loaded;
    const float *chosen =
        loader->uses_short_rope && table->short_context ? table->short_frequencies : table->frequencies;
    const weight_tensor tensor = {quant_traits_of(QUANT_F32), 1, table->dim / 2, read_frequencies, .context = chosen};
    loaded_rope rope = {
        .frequencies = load_vector(loader, &tensor), .gain = table->gain, .index = loader->rope_count++};
    rope.lead = table->lead;
    rope.angles = create_buffer(loader, loader->max_rows, table->dim);
    loader->ropes[rope.index].table = table;
    loader->ropes[rope.index].loaded = rope;
    return rope;
}

const backend_matrix *load_alternate_rows(layer_loader *loader, weight_pair tensors, uint32_t run, uint32_t which) {
    if (!tensors.weight) return NULL;
    const weight_tensor half = part_of(tensors.weight, tensors.weight->rows / 2, which * run, run);
    const backend_matrix *matrix = load_matrix(loader, &half);
    if (!tensors.adapter) return matrix;
    const weight_tensor half_up = part_of(tensors.adapter->up, half.rows, which * run, run);
    weight_adapter adapter = *tensors.adapter;
    adapter.up = &half_up;
    note_applied(loader, tensors.adapter);
    return load_adapter(loader, matrix, &adapter);
}

static pl_status read_columns(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    (void)first, (void)count;
    const weight_tensor *matrix = self->context;
    float *rows = mem_alloc(self->cols, sizeof *rows);
    pl_status status = rows ? matrix->read(matrix, 0, matrix->rows, rows, error) : error_no_memory(error);
    for (size_t i = 0; status == PL_OK && i < self->cols; i++)
        ((float *)out)[i] = rows[i % matrix->rows * matrix->cols + i / matrix->rows];
    mem_free(rows);
    return status;
}

const backend_vector *load_filters(layer_loader *loader, const weight_tensor *tensor) {
    if (!tensor) return NULL;
    return load_vector(
        loader, &(weight_tensor){tensor->traits, 1, tensor->rows * tensor->cols, read_columns, .context = tensor});
}

backend_conv load_conv(layer_loader *loader, conv_config shape, weight_pair tensors) {
    backend_conv conv = {shape, .taps = load_filters(loader, tensors.weight)};
    conv.bias = load_vector(loader, tensors.bias);
    return conv;
}
