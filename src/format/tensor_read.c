#include "format/tensor_read.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "quant/blocks.h"

enum { SCALES_AT_ONCE = 512 };

/* ---- MXFP4 ---- */

/* `codes` may overlap the block. */
static void deal_codes(const uint8_t *codes, block_mxfp4 *block) {
    uint8_t dealt[sizeof block->q];
    for (size_t i = 0; i < sizeof dealt / 2; i++) {
        uint8_t early = codes[i], late = codes[sizeof dealt / 2 + i];
        dealt[2 * i] = (uint8_t)((early & 15) | late << 4);
        dealt[2 * i + 1] = (uint8_t)(early >> 4 | (late & 0xF0));
    }
    memcpy(block->q, dealt, sizeof dealt);
}

/* The codes are read into the end of `blocks`, and spread out from the start, which never overtakes them. */
static pl_status read_mxfp4_apart(const stored_tensor *tensor, uint64_t first, size_t count, block_mxfp4 *blocks,
                                  pl_error *error) {
    const size_t code_bytes = sizeof blocks->q;
    uint8_t *codes = (uint8_t *)blocks + count, exponents[SCALES_AT_ONCE * sizeof(float)];
    TRY(file_read_at(tensor->file, tensor->offset + first * code_bytes, codes, count * code_bytes, error));
    for (size_t i = 0; i < count; i++) {
        if (i % sizeof exponents == 0)
            TRY(file_read_at(tensor->scales.file, tensor->scales.offset + first + i, exponents,
                             MIN(sizeof exponents, count - i), error));
        deal_codes(codes + i * code_bytes, &blocks[i]);
        blocks[i].exponent = exponents[i % sizeof exponents];
    }
    return PL_OK;
}

/* ---- NVFP4 ---- */

/* As with MXFP4, the file's blocks are read into the end of `blocks`. */
static pl_status read_nvfp4_apart(const stored_tensor *tensor, uint64_t first, size_t count, block_scaled_nvfp4 *blocks,
                                  pl_error *error) {
    block_nvfp4 *unscaled = (block_nvfp4 *)(blocks + count) - count;
    uint64_t matrix_blocks = tensor->bytes / sizeof *unscaled / (tensor->dims > 2 ? tensor->shape[0] : 1);
    block_scaled_nvfp4 block = {0};
    TRY(file_read_at(tensor->file, tensor->offset + first * sizeof *unscaled, unscaled, count * sizeof *unscaled,
                     error));
    for (size_t i = 0, scaled_until = 0; i < count; i++) {
        if (i == scaled_until) {
            uint64_t matrix = (first + i) / matrix_blocks;
            TRY(file_read_at(tensor->scales.file, tensor->scales.offset + matrix * sizeof block.scale, block.scale,
                             sizeof block.scale, error));
            scaled_until = (matrix + 1) * matrix_blocks - first;
        }
        block.unscaled = unscaled[i];
        blocks[i] = block;
    }
    return PL_OK;
}

/* ---- FP8 ---- */

/* A sign, 4 bits of exponent with a bias of 7, and 3 of mantissa. There is no infinity. */
#define E4M3_SIZE(b) ((b) == 127 ? NAN : (float)((b) < 8 ? 2 * (b) : (8 + (b) % 8) << (b) / 8) / 1024)
#define E4M3(b) ((b) < 128 ? E4M3_SIZE((b) % 128) : -E4M3_SIZE((b) % 128))
#define E4M3_4(b) E4M3(b), E4M3((b) + 1), E4M3((b) + 2), E4M3((b) + 3)
#define E4M3_16(b) E4M3_4(b), E4M3_4((b) + 4), E4M3_4((b) + 8), E4M3_4((b) + 12)
#define E4M3_64(b) E4M3_16(b), E4M3_16((b) + 16), E4M3_16((b) + 32), E4M3_16((b) + 48)
static const float e4m3_values[256] = {E4M3_64(0), E4M3_64(64), E4M3_64(128), E4M3_64(192)};

/* Some neighbouring scales, so that most tiles need no read of their own. */
typedef struct {
    uint64_t first, count;
    float values[SCALES_AT_ONCE];
} scale_window;

static pl_status read_scales(const tensor_scales *scales, uint64_t first, uint64_t count, scale_window *window,
                             pl_error *error) {
    _Alignas(float) uint8_t stored[sizeof window->values];
    size_t size = scales->traits ? scales->traits->block_bytes : 1;
    window->first = first;
    window->count = MIN(count, SCALES_AT_ONCE);
    TRY(file_read_at(scales->file, scales->offset + first * size, stored, window->count * size, error));
    if (scales->traits)
        scales->traits->decode(stored, window->values, window->count);
    else
        for (size_t i = 0; i < window->count; i++)
            window->values[i] = stored[i] == 255 ? NAN : ldexpf(1, stored[i] - 127);
    return PL_OK;
}

static uint64_t scale_index(const stored_tensor *tensor, uint64_t value) {
    const tensor_scales *s = &tensor->scales;
    uint64_t cols = tensor->shape[tensor->dims - 1], rows = tensor->shape[tensor->dims - 2];
    uint64_t matrix = value / cols / rows, row = value / cols % rows;
    if (s->is_single) return 0;
    return (matrix * ceil_div(rows, s->tile_rows) + row / s->tile_rows) * ceil_div(cols, s->tile_cols) +
           value % cols / s->tile_cols;
}

/* As with MXFP4, the bytes are read into the end of `out`. */
static pl_status read_fp8(const stored_tensor *tensor, uint64_t first, size_t count, float *out, pl_error *error) {
    uint8_t *bytes = (uint8_t *)(out + count) - count;
    uint64_t cols = tensor->shape[tensor->dims - 1], tile_cols = tensor->scales.tile_cols;
    uint64_t all_scales = scale_index(tensor, tensor->bytes - 1) + 1;
    scale_window window = {0};
    TRY(file_read_at(tensor->file, tensor->offset + first, bytes, count, error));
    for (size_t done = 0; done < count;) {
        uint64_t index = scale_index(tensor, first + done), col = (first + done) % cols;
        if (index - window.first >= window.count)
            TRY(read_scales(&tensor->scales, index, all_scales - index, &window, error));
        float scale = window.values[index - window.first];
        size_t end = MIN(count, done + MIN(cols - col, tile_cols - col % tile_cols));
        for (; done < end; done++) out[done] = e4m3_values[bytes[done]] * scale;
    }
    return PL_OK;
}

pl_status stored_tensor_read(const stored_tensor *tensor, uint64_t offset, void *out, size_t bytes, pl_error *error) {
    size_t blocks = bytes / tensor->traits->block_bytes;
    uint64_t first = offset / tensor->traits->block_bytes;
    if (tensor->encoding == ENCODING_FP8) return read_fp8(tensor, first, blocks, out, error);
    if (tensor->encoding == ENCODING_MXFP4_APART) return read_mxfp4_apart(tensor, first, blocks, out, error);
    if (tensor->encoding == ENCODING_NVFP4_APART) return read_nvfp4_apart(tensor, first, blocks, out, error);
    TRY(file_read_at(tensor->file, tensor->offset + offset, out, bytes, error));
    if (tensor->encoding == ENCODING_MXFP4_NEIGHBOURS)
        for (block_mxfp4 *block = out, *end = block + blocks; block < end; block++) deal_codes(block->q, block);
    return PL_OK;
}

void stored_tensor_advise(const stored_tensor *tensor, uint64_t offset, uint64_t bytes, file_advice advice) {
    if (tensor->encoding == ENCODING_NVFP4_APART) {
        offset = offset / sizeof(block_scaled_nvfp4) * sizeof(block_nvfp4);
        bytes = bytes / sizeof(block_scaled_nvfp4) * sizeof(block_nvfp4);
    }
    if (tensor->encoding != ENCODING_MXFP4_APART) {
        file_advise(tensor->file, tensor->offset + offset, bytes, advice);
        return;
    }
    uint64_t first = offset / sizeof(block_mxfp4), count = bytes / sizeof(block_mxfp4);
    const size_t code_bytes = sizeof(block_mxfp4) - 1;
    file_advise(tensor->file, tensor->offset + first * code_bytes, count * code_bytes, advice);
    file_advise(tensor->scales.file, tensor->scales.offset + first, count, advice);
}
