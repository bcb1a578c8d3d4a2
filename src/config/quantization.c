#include "config/quantization.h"

#include <string.h>

#include "config/members.h"

static void refuse(config_reader *r, const char *method, const char *detail) {
    config_fail(r, PL_ERR_UNSUPPORTED,
                "weights that are already quantized (%.40s%s%.40s) are not supported; use the original model, which is "
                "quantized as it loads, or a GGUF file of it",
                method, detail ? ", " : "", detail ? detail : "");
}

static void set_tile(config_reader *r, json_int_t rows, json_int_t cols, const char *name) {
    folder_quantization *q = &r->model->quantization;
    if (rows < 1 || rows > MAX_WIDTH || cols < 1 || cols > MAX_WIDTH)
        config_fail(r, PL_ERR_FORMAT, "%s in quantization_config is not the size of a block", name);
    else if (q->tile_cols && (q->tile_rows != rows || q->tile_cols != cols))
        config_fail(r, PL_ERR_UNSUPPORTED, "a %s that differs from tensor to tensor is not supported", name);
    q->tile_rows = (uint32_t)rows;
    q->tile_cols = (uint32_t)cols;
}

static void read_tile(config_reader *r, const json_t *settings, const char *name) {
    const json_t *sizes = json_read_member(settings, name);
    json_int_t rows = json_array_size(sizes) == 2 ? json_integer_value(json_array_get(sizes, 0)) : 0;
    if (sizes) set_tile(r, rows, json_integer_value(json_array_get(sizes, 1)), name);
}

/* This is the method that llm-compressor writes. Each of its groups of layers has a scheme of its own. */
static void read_compressed_tensors(config_reader *r, const json_t *settings) {
    const char *const method = "compressed-tensors", *format = json_string_value(json_object_get(settings, "format"));
    const json_t *sparsity = json_read_member(json_object_get(settings, "sparsity_config"), "format");
    if (!format || (strcmp(format, "float-quantized") != 0 && strcmp(format, "naive-quantized") != 0))
        refuse(r, method, format);
    if (sparsity && !json_read_equals(sparsity, "dense")) refuse(r, method, "sparsity_config");
    if (json_object_size(json_object_get(settings, "transform_config"))) refuse(r, method, "transform_config");

    const char *name;
    json_t *group;
    json_object_foreach(json_object_get(settings, "config_groups"), name, group) {
        const json_t *weights = json_read_member(group, "weights"),
                     *group_size = json_read_member(weights, "group_size");
        if (!weights) continue;
        if (!json_read_equals(json_object_get(weights, "type"), "float") ||
            json_integer_value(json_object_get(weights, "num_bits")) != 8 ||
            json_is_false(json_object_get(weights, "symmetric")))
            refuse(r, method, "other than symmetric 8-bit floats");
        read_tile(r, weights, "block_structure");
        if (json_read_equals(json_object_get(weights, "strategy"), "group"))
            set_tile(r, 1, json_integer_value(group_size), "group_size");
    }
}

void read_quantization(config_reader *r, const json_t *config) {
    const json_t *settings = json_read_member(config, "quantization_config");
    const char *method = json_string_value(json_object_get(settings, "quant_method"));
    if (!settings) return;
    if (!method) method = "quantization_config";
    r->model->quantization.method = strcmp(method, "mxfp4") == 0 ? FOLDER_MXFP4 : FOLDER_FP8;
    if (strcmp(method, "fp8") == 0)
        read_tile(r, settings, "weight_block_size");
    else if (strcmp(method, "compressed-tensors") == 0)
        read_compressed_tensors(r, settings);
    else if (strcmp(method, "mxfp4") != 0)
        refuse(r, method, NULL);
}
