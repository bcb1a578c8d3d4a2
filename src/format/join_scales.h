/* A quantized folder keeps a weight's codes and its scales as two tensors. This makes one tensor of each such pair, so
 * that the rest of the loader sees the names and shapes of the model before it was quantized. */
#pragma once

#include "format/stored_tensor.h"

/* What config.json says about the folder's weights. */
typedef struct {
    enum { FOLDER_UNQUANTIZED, FOLDER_FP8, FOLDER_MXFP4 } method;
    uint32_t tile_rows, tile_cols; /* the FP8 weights that share a scale; 0 if no scale is for a part of a row */
} folder_quantization;

/* Also drops the scales of activations and of the KV cache, which Paceline does not hold as FP8. */
pl_status join_scales(tensor_table *table, folder_quantization quantization, pl_error *error);
