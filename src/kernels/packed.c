#include "kernels/packed.h"

#include <stddef.h>
#include <string.h>

#include "base/mem.h"

#define INLINE static inline __attribute__((always_inline))
#define EACH_QUAD(q)                                                                                                   \
    _Pragma("GCC unroll 8") for (int q = 0; (q) < RUN_QUADS; (q)++) /* NOLINT(bugprone-macro-parentheses) */

INLINE uint32_t word_at(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

INLINE void put_word(uint8_t *bytes, uint32_t word) {
    memcpy(bytes, &word, sizeof word);
}

/* Where a file's block keeps its fields. */
typedef struct {
    size_t codes, high, scales, d;
} file_layout;

INLINE file_layout file_layout_of(quant_type type) {
    switch (type) {
    case QUANT_Q4_1:
        return (file_layout){.codes = offsetof(block_q4_1, q)};
    case QUANT_Q5_0:
        return (file_layout){.codes = offsetof(block_q5_0, q), .high = offsetof(block_q5_0, high)};
    case QUANT_Q5_1:
        return (file_layout){.codes = offsetof(block_q5_1, q), .high = offsetof(block_q5_1, high)};
    case QUANT_Q4_K:
        return (file_layout){.codes = offsetof(block_q4_k, q), .scales = offsetof(block_q4_k, scales)};
    case QUANT_Q5_K:
        return (file_layout){offsetof(block_q5_k, q), offsetof(block_q5_k, high), offsetof(block_q5_k, scales), 0};
    case QUANT_Q6_K:
        return (file_layout){0, offsetof(block_q6_k, high), offsetof(block_q6_k, scales), offsetof(block_q6_k, d)};
    case QUANT_IQ4_XS:
        return (file_layout){.codes = offsetof(block_iq4_xs, q), .scales = offsetof(block_iq4_xs, scales_low)};
    default:
        return (file_layout){.codes = offsetof(block_q4_0, q)};
    }
}

/* A quad's codes, from a block as its file holds it. */
INLINE uint32_t file_quad(quant_type type, const uint8_t *block, int run, int quad) {
    const file_layout layout = file_layout_of(type);
    const uint8_t *codes = block + layout.codes, *high = block + layout.high;
    if (type == QUANT_Q8_0) return word_at(codes + 4 * quad) ^ BYTES(128);
    if (type == QUANT_Q6_K) {
        uint32_t low = word_at(codes + run / 4 * 64 + run % 2 * 32 + 4 * quad) >> (run / 2 % 2 * 4) & BYTES(15);
        return low | (word_at(high + run / 4 * 32 + 4 * quad) >> (run % 4 * 2) & BYTES(3)) << 4;
    }
    if (type == QUANT_Q4_K || type == QUANT_Q5_K) {
        uint32_t low = word_at(codes + run / 2 * 32 + 4 * quad) >> (run % 2 * 4) & BYTES(15);
        return type == QUANT_Q4_K ? low : low | (word_at(high + 4 * quad) >> run & BYTES(1)) << 4;
    }
    uint32_t low = word_at(codes + run * 16 + quad % 4 * 4) >> (quad / 4 * 4) & BYTES(15);
    if (type != QUANT_Q5_0 && type != QUANT_Q5_1) return low;
    return low | ((word_at(high) >> 4 * quad & 15) * 0x00204081u & BYTES(1)) << 4; /* spreads 4 bits over 4 bytes */
}

INLINE void write_run(uint32_t bits, const uint32_t quads[RUN_QUADS], uint8_t *planes, size_t plane) {
    uint32_t fifths = 0;
    EACH_QUAD(q) {
        if (bits == 8) put_word(planes + q * plane, quads[q]);
        if (bits == 6 && q % 4 < 3)
            put_word(planes + (q - q / 4) * plane, quads[q] | (quads[q | 3] >> (q % 4 * 2) & BYTES(3)) << 6);
        if (bits < 6 && q % 2)
            put_word(planes + q / 2 * plane, (quads[q - 1] & BYTES(15)) | (quads[q] & BYTES(15)) << 4);
        fifths |= (quads[q] >> 4 & BYTES(1)) << q;
    }
    if (bits == 5) put_word(planes + 4 * plane, fifths);
}

INLINE void write_block(quant_type type, const packed_matrix matrix, size_t block, size_t lane, const uint8_t *from) {
    const packed_format format = packed_format_of(type);
    const file_layout layout = file_layout_of(type);
    const size_t plane = 4 * matrix.lanes, runs = input_values(format.input) / RUN;
#pragma GCC unroll 8
    for (size_t run = 0; run < runs; run++) {
        uint32_t quads[RUN_QUADS];
        EACH_QUAD(q) quads[q] = file_quad(type, from, (int)run, q);
        write_run(format.bits, quads, packed_run(&matrix, block * runs + run, format.bits * plane) + 4 * lane, plane);
    }
    uint8_t *scales = packed_headers(&matrix) + block * packed_header_bytes(format) * matrix.lanes;
    uint8_t *halves = scales + packed_d_offset(format) * matrix.lanes;
    for (size_t i = 0; i < (type == QUANT_IQ4_XS ? 1 : format.scale_planes); i++)
        memcpy(scales + i * plane + 4 * lane, from + layout.scales + 4 * i, 4);
    if (type == QUANT_IQ4_XS) memcpy(scales + plane + 2 * lane, from + offsetof(block_iq4_xs, scales_high), 2);
    memcpy(halves + 2 * lane, from + layout.d, 2);
    if (format.has_min) memcpy(halves + 2 * (matrix.lanes + lane), from + layout.d + 2, 2);
}

INLINE void write_floats(size_t size, const packed_matrix matrix, size_t run, size_t lane, const uint8_t *from,
                         size_t count) {
    uint8_t *planes = packed_run(&matrix, run, RUN * size * matrix.lanes);
    for (size_t i = 0; i < count; i++) memcpy(planes + (i * matrix.lanes + lane) * size, from + i * size, size);
}

INLINE void write_group(quant_type type, const packed_matrix matrix, size_t group, const uint8_t *rows) {
    const packed_format format = packed_format_of(type);
    const size_t lanes = MIN(matrix.lanes, matrix.rows - group * matrix.lanes);
    const size_t row_bytes = quant_row_bytes(quant_traits_of(type), matrix.cols);
    const size_t block_bytes = input_values(format.input) * format.bits / 8 + packed_header_bytes(format);
    for (size_t b = 0; b < matrix.blocks; b++) {
        for (size_t lane = 0; lane < lanes; lane++) {
            const uint8_t *from = rows + lane * row_bytes + b * block_bytes;
            if (format.input == INPUT_FLOAT)
                write_floats(format.bits / 8, matrix, group * matrix.blocks + b, lane, from,
                             MIN(RUN, matrix.cols - b * RUN));
            else
                write_block(type, matrix, group * matrix.blocks + b, lane, from);
        }
    }
}

void packed_write_group(const packed_matrix *matrix, size_t group, const void *rows) {
#define WRITE_AS(name)                                                                                                 \
    if (matrix->type == QUANT_##name) write_group(QUANT_##name, *matrix, group, rows);
    EACH_WEIGHT_TYPE(WRITE_AS)
}

packed_matrix packed_matrix_plan(quant_type type, uint32_t rows, uint32_t cols, uint32_t lanes) {
    const packed_format format = packed_format_of(type);
    packed_matrix matrix = {
        type, lanes, rows, cols, ceil_div(rows, lanes), .blocks = ceil_div(cols, input_values(format.input))};
    size_t blocks = matrix.groups * matrix.blocks, runs = blocks * input_values(format.input) / RUN;
    /* Streams start an eighth of a page apart, so that they use different cache sets and cross pages in turn. */
    matrix.stream_bytes = round_up(ceil_div(runs, STREAMS) * format.bits * 4 * lanes, 4096) + 4096 / STREAMS;
    matrix.bytes = STREAMS * matrix.stream_bytes + blocks * packed_header_bytes(format) * lanes;
    return matrix;
}
