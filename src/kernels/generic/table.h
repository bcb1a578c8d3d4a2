/* Instantiates every kernel for the primitives defined so far. KERNEL_TABLE is then their table, and takes the
 * matmul_many and many_rows to go with them. */
#pragma once

#include "kernels/generic/conv.h"
#include "kernels/generic/delta.h"
#include "kernels/generic/expand.h"
#include "kernels/generic/inputs.h"
#include "kernels/generic/integer_attention.h"
#include "kernels/generic/panel.h"
#include "kernels/generic/rowwise.h"
#include "kernels/generic/scan.h"
#include "kernels/generic/transposed_panel.h"

#define KERNEL_TABLE(table_name, many, block_rows, super_rows)                                                         \
    {                                                                                                                  \
        .name = (table_name), .lanes = COLUMNS * LANES, .tile_rows = TILE_ROWS,                                        \
        .prepare_input = {prepare_floats, prepare_blocks, prepare_super_blocks}, .matmul = OF_SET(matmul),             \
        .matmul_many = (many), .many_rows = {0, (block_rows), (super_rows)}, .decode_row = OF_SET(decode_row),         \
        .multiply_panel = multiply_panel, .rms_norm = rms_norm, .layer_norm = layer_norm, .rotate = rotate,            \
        .to_half = to_half, .blend = blend, .silu_gate = silu_gate, .gelu_gate = gelu_gate,                            \
        .sigmoid_gate = sigmoid_gate, .gelu = gelu, .relu_squared = relu_squared, .clamped_swiglu = clamped_swiglu,    \
        .dot = dot, .softplus_gate = softplus_gate, .scaled_tanh = scaled_tanh, .convolve = convolve,                  \
        .product = elementwise_product, .advance_delta = advance_delta, .scan = scan,                                  \
        .multiply_transposed_panel = multiply_transposed_panel, .vocab = {row_max, exp_sum, select_at_least},          \
        .integer_kv = {store_integer_kv, prepare_integer_query, attend_integers, restore_integer_values},              \
    }
