/* The whole name of a layer's tensor in a file, and its place where the file fuses it with others. */
#pragma once

#include "config/family.h"
#include "format/gguf.h"

enum { TENSOR_NAME_SIZE = 128 };

typedef struct {
    char text[TENSOR_NAME_SIZE];
} tensor_name;

/* Where a set of layers is kept in a file: `start`, then for a block `block_prefix` and its number, then the name. */
typedef struct {
    const char *start, *block_prefix;
} name_scheme;

#define GGUF_NAMES ((name_scheme){"", "blk."})

/* `name` is one of a spec's, and `block` may be NO_BLOCK. */
tensor_name tensor_name_of(name_scheme scheme, uint32_t block, const char *name, bool is_bias);

/* For a folder that keeps each expert apart: mlp.experts.up_proj becomes mlp.experts.3.up_proj.weight. */
tensor_name tensor_name_of_expert(const char *stacked, uint32_t expert);

/* "table.shard_3.weight" from "table.weight". */
tensor_name tensor_name_of_shard(const char *whole, uint32_t shard);

const folder_layout *folder_layout_of(const model_family *family);

/* A tensor's outputs start at `first` of the `total` of the tensor that the file holds. */
typedef struct {
    uint32_t first, total;
} fused_place;

fused_place fused_place_of(const tensor_spec specs[LAYER_MAX_TENSORS], size_t index, bool in_gguf);

/* Declares a tensor in a GGUF file that is being written. Of a fused tensor, the first part declares all. */
void declare_in_gguf(gguf_writer *writer, const tensor_spec *spec, uint32_t block, bool is_bias, fused_place place,
                     const quant_traits *traits);
