#include "kernels/packed.h"

#include <stddef.h>
#include <string.h>

#include "base/mem.h"

#define EACH_QUAD(q)                                                                                                   \
    _Pragma("GCC unroll 8") for (int q = 0; (q) < RUN_QUADS; (q)++) /* NOLINT(bugprone-macro-parentheses) */

ALWAYS_INLINE void put_word(uint8_t *bytes, uint32_t word) {
    memcpy(bytes, &word, sizeof word);
}

ALWAYS_INLINE void write_run(uint32_t bits, const uint32_t quads[RUN_QUADS], uint8_t *planes, size_t plane) {
    const uint32_t low_bits = bits < 4 ? 2 : 4, sharing = 8 / low_bits;
    uint32_t lows = 0, tops = 0;
    EACH_QUAD(q) {
        if (bits == 8) put_word(planes + q * plane, quads[q]);
        if (bits == 6 && q % 4 < 3)
            put_word(planes + (q - q / 4) * plane, quads[q] | (quads[q | 3] >> (q % 4 * 2) & BYTES(3)) << 6);
        lows = (q % sharing ? lows : 0) | (quads[q] & BYTES((1u << low_bits) - 1)) << q % sharing * low_bits;
        if (bits < 6 && (q + 1) % sharing == 0) put_word(planes + q / sharing * plane, lows);
        tops |= (quads[q] >> low_bits & BYTES(1)) << q;
    }
    if (bits % 2) put_word(planes + low_bits * plane, tops);
}

ALWAYS_INLINE void write_block(quant_type type, const packed_matrix matrix, size_t block, size_t lane,
                               const uint8_t *from) {
    const packed_format format = packed_format_of(type);
    const file_layout layout = file_layout_of(type);
    const size_t plane = 4 * matrix.lanes, runs = input_values(format.input) / RUN;
#pragma GCC unroll 8
    for (size_t run = 0; run < runs; run++) {
        uint32_t quads[RUN_QUADS];
        EACH_QUAD(q) quads[q] = file_quad(type, from, (int)run, q);
        write_run(format.bits, quads, packed_run(&matrix, block * runs + run) + 4 * lane, plane);
    }
    uint8_t *scales = packed_headers(&matrix) + block * packed_header_bytes(format) * matrix.lanes;
    if (format.has_exponent) { /* less 1, since the codes are doubled. A d below the normal floats becomes 0 */
        scales[lane] = (uint8_t)(MAX(from[layout.d], 1) - 1);
        return;
    }
    uint8_t *halves = scales + packed_d_offset(format) * matrix.lanes;
    for (size_t i = 0; i < (type == QUANT_IQ4_XS ? 1 : format.scale_planes); i++)
        memcpy(scales + i * plane + 4 * lane, from + layout.scales + 4 * i, 4);
    if (type == QUANT_IQ4_XS) memcpy(scales + plane + 2 * lane, from + offsetof(block_iq4_xs, scales_high), 2);
    memcpy(halves + 2 * lane, from + layout.d, 2);
    if (format.has_min) memcpy(halves + 2 * (matrix.lanes + lane), from + layout.d + 2, 2);
}

ALWAYS_INLINE void write_floats(size_t size, const packed_matrix matrix, size_t run, size_t lane, const uint8_t *from,
                                size_t count) {
    uint8_t *planes = packed_run(&matrix, run);
    for (size_t i = 0; i < count; i++) memcpy(planes + (i * matrix.lanes + lane) * size, from + i * size, size);
}

ALWAYS_INLINE void write_group(quant_type type, const packed_matrix matrix, size_t group, const uint8_t *rows) {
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

/* An Ice Lake core gains from eight streams; a Zen 5 core is faster with one. */
bool packed_prefers_streams(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    return !__builtin_cpu_is("amd");
#else
    return true;
#endif
}

packed_matrix packed_matrix_plan(quant_type type, uint32_t rows, uint32_t cols, uint32_t lanes, bool streams) {
    const packed_format format = packed_format_of(type);
    packed_matrix matrix = {
        type, lanes, rows, cols, ceil_div(rows, lanes), .blocks = ceil_div(cols, input_values(format.input))};
    size_t blocks = matrix.groups * matrix.blocks, runs = blocks * input_values(format.input) / RUN;
    size_t run_bytes = (size_t)format.bits * 4 * lanes, rounds = ceil_div(runs, STREAMS);
    /* Streams start an eighth of a page apart, so that they use different cache sets and cross pages in turn. */
    matrix.stream_bytes = streams ? round_up(rounds * run_bytes, 4096) + 4096 / STREAMS : run_bytes;
    matrix.round_bytes = streams ? run_bytes : STREAMS * run_bytes;
    /* In both layouts several KiB are being fetched at any time, which hides the memory's latency. */
    matrix.prefetch_ahead = streams ? 512 : 6144;
    matrix.headers_at = streams ? STREAMS * matrix.stream_bytes : rounds * matrix.round_bytes;
    matrix.bytes = matrix.headers_at + blocks * packed_header_bytes(format) * lanes;
    return matrix;
}
