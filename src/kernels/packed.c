#include "kernels/packed.h"

#include <stddef.h>
#include <string.h>

#include "base/half.h"
#include "base/mem.h"

#define EACH_QUAD(q)                                                                                                   \
    _Pragma("GCC unroll 8") for (int q = 0; (q) < RUN_QUADS; (q)++) /* NOLINT(bugprone-macro-parentheses) */

ALWAYS_INLINE void put_word(uint8_t *bytes, uint32_t word) {
    memcpy(bytes, &word, sizeof word);
}

ALWAYS_INLINE void write_run(uint32_t bits, const uint32_t quads[RUN_QUADS], uint8_t *planes, size_t plane) {
    const uint32_t low_bits = bits < 4 ? 2 : 4, sharing = 8 / low_bits;
    uint32_t lows = 0, tops = 0;
    if (bits == 1) {
        EACH_QUAD(q) tops |= quads[q] << q;
        put_word(planes, tops);
        return;
    }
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

/* With five bits of exponent, every scale but 0 is a normal float. */
ALWAYS_INLINE uint8_t byte_d(uint8_t nvfp4_scale) {
    return (uint8_t)(float_bits(block_nvfp4_scale(nvfp4_scale) * (1 / BYTE_D_UNIT)) >> 20);
}

/* `block` counts the blocks of the file's type. */
ALWAYS_INLINE void write_block(quant_type type, const packed_matrix matrix, size_t block, size_t lane,
                               const uint8_t *from) {
    const packed_format format = packed_format_of(type);
    const file_layout layout = file_layout_of(type);
    const size_t plane = 4 * matrix.lanes,
                 runs = format.d == D_BYTES ? 2 : input_values(format.input) / RUN << format.sharing_log2;
#pragma GCC unroll 8
    for (size_t run = 0; run < runs; run++) {
        uint32_t quads[RUN_QUADS];
        EACH_QUAD(q) quads[q] = file_quad(type, from, (int)run, q);
        write_run(format.bits, quads, packed_run(&matrix, block * runs + run) + 4 * lane, plane);
    }
    uint8_t *scales = packed_header(&matrix, format, matrix.lanes, block * runs * RUN / input_values(format.input));
    if (format.d == D_BYTES) {
        for (size_t half = 0; half < 2 * runs; half++) scales[half * matrix.lanes + lane] = byte_d(from[half]);
        return;
    }
    if (format.d == D_EXPONENT) { /* less 1, since the codes are doubled. A d below the normal floats becomes 0 */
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

static void write_recoded_block(const packed_matrix *matrix, const recoded_layout *layout, size_t block, size_t lane,
                                const uint8_t *from) {
    const size_t lanes = matrix->lanes, plane = 4 * lanes, stream_bytes = matrix->stream_bytes,
                 run_words = layout->run_words;
    const size_t header_words = layout->words - BLOCK_RUNS * run_words, half_count = layout->halves;
    uint8_t *runs = packed_run(matrix, block * BLOCK_RUNS) + 4 * lane;
    uint8_t *header = packed_headers(matrix) + block * (4 * header_words + 2 * half_count) * lanes;
    uint32_t words[MOST_RECODED_WORDS];
    uint16_t halves[2];
    recode_block(matrix->type, matrix->tables, from, words, halves);
    for (size_t i = 0; i < run_words; i++)
        EACH_QUAD(run) put_word(runs + run * stream_bytes + i * plane, words[run * run_words + i]);
    for (size_t i = 0; i < header_words; i++)
        put_word(header + i * plane + 4 * lane, words[BLOCK_RUNS * run_words + i]);
    for (size_t i = 0; i < half_count; i++)
        memcpy(header + header_words * plane + 2 * (i * lanes + lane), &halves[i], 2);
}

ALWAYS_INLINE void write_floats(size_t size, const packed_matrix matrix, size_t run, size_t lane, const uint8_t *from,
                                size_t count) {
    uint8_t *planes = packed_run(&matrix, run);
    for (size_t i = 0; i < count; i++) memcpy(planes + (i * matrix.lanes + lane) * size, from + i * size, size);
}

ALWAYS_INLINE void write_group(quant_type type, const packed_matrix matrix, size_t group, const uint8_t *rows) {
    const packed_format format = packed_format_of(type);
    const size_t lanes = MIN(matrix.lanes, matrix.rows - group * matrix.lanes);
    const quant_traits *traits = quant_traits_of(type);
    const recoded_layout layout = recoded_layout_of(type);
    const size_t row_bytes = quant_row_bytes(traits, matrix.cols), block_values = MAX(traits->block_values, RUN);
    const size_t block_bytes = quant_row_bytes(traits, block_values), blocks = ceil_div(matrix.cols, block_values);
    for (size_t b = 0; b < blocks; b++) {
        for (size_t lane = 0; lane < lanes; lane++) {
            const uint8_t *from = rows + lane * row_bytes + b * block_bytes;
            if (format.input == INPUT_FLOAT)
                write_floats(format.bits / 8, matrix, group * blocks + b, lane, from, MIN(RUN, matrix.cols - b * RUN));
            else if (format.recoded_header_bytes)
                write_recoded_block(&matrix, &layout, group * blocks + b, lane, from);
            else
                write_block(type, matrix, group * blocks + b, lane, from);
        }
    }
    for (size_t lane = 0; type == QUANT_SCALED_NVFP4 && lane < lanes; lane++)
        memcpy(matrix.data + matrix.scales_at + (group * matrix.lanes + lane) * sizeof(float),
               rows + lane * row_bytes + offsetof(block_scaled_nvfp4, scale), sizeof(float));
}

void packed_write_group(const packed_matrix *matrix, size_t group, const void *rows) {
    if (packed_write_group_by_fours(matrix, group, rows)) return;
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
    matrix.bytes = matrix.headers_at + (blocks >> format.sharing_log2) * packed_header_bytes(format) * lanes;
    if (type == QUANT_SCALED_NVFP4) {
        matrix.scales_at = matrix.bytes;
        matrix.bytes += matrix.groups * lanes * sizeof(float);
    }
    matrix.tables = recoded_tables_of(type);
    return matrix;
}
