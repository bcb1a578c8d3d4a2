#include "format/join_scales.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "quant/blocks.h"

typedef struct {
    tensor_table *table;
    folder_quantization quantization;
    bool *is_scale; /* for each tensor of the table */
    pl_error *error;
} joiner;

static bool ends_with(const char *name, const char *ending) {
    return strlen(name) >= strlen(ending) && strcmp(name + strlen(name) - strlen(ending), ending) == 0;
}

static bool has_type(const stored_tensor *tensor, const char *type) {
    return strcmp(tensor->type_name, type) == 0;
}

/* Whether a tensor has one byte for each of its values, and has any. */
static bool holds_bytes(const stored_tensor *tensor) {
    uint64_t values = 1;
    for (uint32_t i = 0; i < tensor->dims; i++)
        if (__builtin_mul_overflow(values, tensor->shape[i], &values)) return false;
    return values && values == tensor->bytes;
}

/* Finds the tensor whose name is the first `stem` bytes of this one's, and then `ending`. */
static const stored_tensor *take_scales(const joiner *j, stored_tensor *weight, size_t stem, const char *ending) {
    char name[256];
    snprintf(name, sizeof name, "%.*s%s", (int)MIN(stem, sizeof name), weight->name, ending);
    const stored_tensor *scales = tensor_table_find(j->table, name);
    if (!scales) return NULL;
    j->is_scale[scales - j->table->tensors] = true;
    weight->scales = (tensor_scales){scales->file, scales->offset, .traits = scales->traits};
    return scales;
}

static pl_status missing_scales(const joiner *j, const stored_tensor *weight) {
    return error_set(j->error, PL_ERR_FORMAT, "%s: the scales of tensor %s are missing", weight->file->path,
                     weight->name);
}

static pl_status misfit(const joiner *j, const stored_tensor *weight, const stored_tensor *scales) {
    return error_set(j->error, PL_ERR_FORMAT,
                     "%s: the shape or type of tensor %s does not fit %s and quantization_config", scales->file->path,
                     scales->name, weight->name);
}

/* NAME_blocks is [..., blocks, 16] and NAME_scales is [..., blocks]. */
static pl_status join_mxfp4(const joiner *j, stored_tensor *weight) {
    const stored_tensor *scales = take_scales(j, weight, strlen(weight->name) - strlen("_blocks"), "_scales");
    if (!scales) return missing_scales(j, weight);
    if (!has_type(weight, "U8") || !has_type(scales, "U8") || !holds_bytes(weight) || !holds_bytes(scales) ||
        !scales->dims || weight->dims != scales->dims + 1 || weight->shape[scales->dims] != BLOCK_VALUES / 2 ||
        memcmp(weight->shape, scales->shape, scales->dims * sizeof *scales->shape) != 0)
        return misfit(j, weight, scales);
    weight->shape[--weight->dims - 1] *= BLOCK_VALUES;
    weight->traits = quant_traits_of(QUANT_MXFP4);
    weight->encoding = ENCODING_MXFP4_APART;
    return PL_OK;
}

/* How many of `size` neighbours share each of `count` scales, or 0 if nothing explains that count. The last tile may be
 * cut short, so only the config can tell the size of the others. */
static uint64_t tile_size(uint64_t size, uint64_t count, uint32_t stated) {
    if (count == 1) return size;
    if (count == size) return 1;
    return stated && ceil_div(size, stated) == count ? stated : 0;
}

/* The scales have the weight's dimensions, except that those of size 1 at the end may be left out. */
static bool find_tiles(const joiner *j, stored_tensor *weight, const stored_tensor *scales) {
    uint64_t counts[TENSOR_MAX_DIMS];
    bool is_single = true, has_each_matrix = true;
    for (uint32_t i = 0; i < weight->dims; i++) {
        counts[i] = i < scales->dims ? scales->shape[i] : 1;
        is_single &= counts[i] == 1;
        has_each_matrix &= i + 2 >= weight->dims || counts[i] == weight->shape[i];
    }
    uint32_t rows = weight->dims - 2, cols = weight->dims - 1;
    weight->scales.is_single = is_single;
    weight->scales.tile_rows = tile_size(weight->shape[rows], counts[rows], j->quantization.tile_rows);
    weight->scales.tile_cols = tile_size(weight->shape[cols], counts[cols], j->quantization.tile_cols);
    return (is_single || has_each_matrix) && weight->scales.tile_rows && weight->scales.tile_cols;
}

/* Despite its name, weight_scale_inv also multiplies. */
static pl_status join_fp8(const joiner *j, stored_tensor *weight) {
    const stored_tensor *scales = take_scales(j, weight, strlen(weight->name), "_scale_inv");
    if (!scales) scales = take_scales(j, weight, strlen(weight->name), "_scale");
    const char *shard = strstr(weight->name, ".shard_"); /* the shards of one table may share its scale */
    if (!scales && shard) scales = take_scales(j, weight, (size_t)(shard - weight->name), ".weight_scale");
    if (!scales) return missing_scales(j, weight);
    bool is_readable =
        scales->traits ? scales->encoding == ENCODING_PLAIN : has_type(scales, "F8_E8M0") && holds_bytes(scales);
    if (!is_readable || !holds_bytes(weight) || weight->dims < 2 || scales->dims > weight->dims ||
        !find_tiles(j, weight, scales))
        return misfit(j, weight, scales);
    weight->traits = quant_traits_of(QUANT_F32);
    weight->encoding = ENCODING_FP8;
    return PL_OK;
}

static bool scales_activations(const char *name) {
    static const char *const endings[] = {".input_scale", "activation_scale", ".q_scale",
                                          ".k_scale",     ".v_scale",         ".kv_scale"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(name, endings[i])) return true;
    return false;
}

static pl_status join_all(const joiner *j) {
    tensor_table *table = j->table;
    bool is_fp8 = j->quantization.method == FOLDER_FP8;
    for (size_t i = 0; i < table->count; i++) {
        stored_tensor *tensor = &table->tensors[i];
        if (is_fp8 && has_type(tensor, "F8_E4M3")) TRY(join_fp8(j, tensor));
        if (!is_fp8 && ends_with(tensor->name, "_blocks")) TRY(join_mxfp4(j, tensor));
        j->is_scale[i] |= is_fp8 && scales_activations(tensor->name);
    }

    /* Names change only now, since finding a tensor needs them in order. */
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++) {
        char *name = table->tensors[i].name;
        if (table->tensors[i].encoding == ENCODING_MXFP4_APART) *strrchr(name, '_') = '\0';
        if (j->is_scale[i])
            mem_free(name);
        else
            table->tensors[kept++] = table->tensors[i];
    }
    table->count = kept;
    return tensor_table_sort(table, j->error);
}

pl_status join_scales(tensor_table *table, folder_quantization quantization, pl_error *error) {
    if (quantization.method == FOLDER_UNQUANTIZED || !table->count) return PL_OK;
    const joiner j = {table, quantization, mem_zalloc(table->count, sizeof(bool)), error};
    pl_status status = j.is_scale ? join_all(&j) : error_no_memory(error);
    mem_free(j.is_scale);
    return status;
}
