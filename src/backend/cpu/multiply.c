#include "backend/cpu/multiply.h"

uint32_t cpu_rows_to_unpack(const cpu_backend *cpu, const backend_matrix *matrix) {
    const kernels *k = cpu->kernels;
    if (!k->matmul_many || matrix->input == INPUT_FLOAT) return UINT32_MAX;
    const packed_format format = packed_format_of(matrix->packed.type);
    /* The kernel for a tile expands a recoded type into memory anyway, and is slower where scales are many. */
    const uint32_t rows = format.recoded_header_bytes ? 2 * k->tile_rows : k->many_rows[format.input] >> format.halved;
    return MAX(rows, k->tile_rows + 1);
}

bool cpu_reserve_multiply(cpu_backend *cpu, size_t rows) {
    if (rows <= cpu->kernels->tile_rows) return true;
    return cpu_reserve(cpu, &cpu->unpacked, (size_t)pool_threads(cpu->pool) * MANY_ROWS_SPACE);
}

void cpu_multiply_tiles(const cpu_backend *cpu, const backend_matrix *matrix, matmul_tile product, size_t tile_bytes,
                        uint32_t thread) {
    const kernels *k = cpu->kernels;
    if (!cpu_find_weights(cpu, matrix, &product, thread)) return;
    if (product.rows <= k->tile_rows) {
        k->matmul[product.matrix->type](&product);
        return;
    }
    const bool unpacks = product.rows >= cpu_rows_to_unpack(cpu, matrix);
    const size_t most_groups = unpacks ? MANY_OUTPUTS / k->lanes : product.groups;
    size_t most_rows = k->tile_rows;
    if (unpacks) most_rows = round_up(ceil_div(product.rows, ceil_div(product.rows, MANY_ROWS)), k->tile_rows);
    for (size_t row = 0, tile = 0; row < product.rows; row += most_rows, tile = row / k->tile_rows) {
        for (size_t group = 0; group < product.groups; group += most_groups) {
            matmul_tile part = product;
            part.first_group += group;
            part.groups = MIN(most_groups, product.groups - group);
            part.inputs = (const uint8_t *)product.inputs + tile * tile_bytes;
            part.rows = (uint32_t)MIN(most_rows, product.rows - row);
            part.bias = product.bias ? product.bias + group * k->lanes : NULL;
            part.out += row * product.out_stride + group * k->lanes;
            if (unpacks)
                k->matmul_many(&part, tile_bytes, cpu->unpacked.data + (size_t)thread * MANY_ROWS_SPACE);
            else
                k->matmul[part.matrix->type](&part);
        }
    }
}
