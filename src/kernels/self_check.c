#include "kernels/self_check.h"

#include <string.h>

#include "base/mem.h"

enum { OUTPUTS = 64, COLS = 2 * SUPER_BLOCK_VALUES, ROWS = 24 };

static struct {
    _Alignas(64) uint8_t space[MANY_ROWS_SPACE], weights[2 * OUTPUTS * COLS], inputs[2 * ROWS * COLS];
    float row[COLS], wanted[ROWS][OUTPUTS], got[ROWS][OUTPUTS];
} work;

static uint8_t next_byte(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return (uint8_t)(*state >> 24);
}

static bool products_agree(const kernels *k, quant_type type) {
    const input_kind kind = packed_format_of(type).input;
    const size_t tile_bytes = COLS / input_values(kind) * k->tile_rows * input_bytes(kind);
    packed_matrix matrix = packed_matrix_plan(type, OUTPUTS, COLS, k->lanes, false);
    matrix.data = work.weights;
    uint32_t state = type;
    /* A half is finite if bit 6 of its high byte is clear. */
    for (size_t i = 0; i < matrix.bytes; i++)
        work.weights[i] = next_byte(&state) & (i < matrix.headers_at ? 0xFF : 0xBF);
    for (size_t r = 0; r < ROWS; r++) {
        for (size_t i = 0; i < COLS; i++) work.row[i] = (float)next_byte(&state) - 128;
        k->prepare_input[kind](work.row, COLS,
                               work.inputs + r / k->tile_rows * tile_bytes + r % k->tile_rows * input_bytes(kind));
    }
    matmul_tile tile = {&matrix, 0, matrix.groups, work.inputs, ROWS, .out = work.got[0], .out_stride = OUTPUTS};
    k->matmul_many(&tile, tile_bytes, work.space);
    for (uint32_t r = 0; r < ROWS; r += k->tile_rows) {
        tile.inputs = work.inputs + r / k->tile_rows * tile_bytes;
        tile.rows = k->tile_rows;
        tile.out = work.wanted[r];
        k->matmul[type](&tile);
    }
    return memcmp((void *)work.got, (void *)work.wanted, sizeof work.got) == 0;
}

bool kernels_pass_self_check(const kernels *k) {
    static const quant_type types[] = {QUANT_Q4_K, QUANT_Q6_K, QUANT_Q8_0, QUANT_NVFP4};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!products_agree(k, types[i])) return false;
    return true;
}
