/* Runs a matrix product of any number of rows, on whichever kernel is faster for that number. */
#pragma once

#include "backend/cpu/deferred.h"

/* Tasks that unpack their weights should have a multiple of this many outputs. */
enum { UNPACKED_OUTPUTS = MANY_OUTPUTS / 2 };

/* The fewest rows that pay for unpacking these weights, or UINT32_MAX. */
uint32_t cpu_rows_to_unpack(const cpu_backend *cpu, const backend_matrix *matrix);

/* Makes the working memory that cpu_multiply_tiles needs for up to so many rows. */
bool cpu_reserve_multiply(cpu_backend *cpu, size_t rows);

/* The same as cpu_multiply, but `product` may have several tiles of rows, whose inputs are `tile_bytes` apart. */
void cpu_multiply_tiles(const cpu_backend *cpu, const backend_matrix *matrix, matmul_tile product, size_t tile_bytes,
                        uint32_t thread);
