/* Packs the commonest types four rows at a time, in vectors of 128 bits, which every processor has. The bytes are those
 * that packed.c writes. Packing is much of the cost of a pass over weights that are not loaded yet. */
#include "kernels/packed.h"
#include "quant/codes.h"

/* The same word of each of four rows. */
typedef uint32_t words __attribute__((vector_size(16)));

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (words){__VA_ARGS__})
#endif

#define EACH(i, count)                                                                                                 \
    _Pragma("GCC unroll 8") for (size_t i = 0; (i) < (count); (i)++) /* NOLINT(bugprone-macro-parentheses) */

/* Reads four words from each of four rows, and transposes them. */
ALWAYS_INLINE void load_words(const uint8_t *from, size_t row_bytes, words out[4]) {
    words rows[4];
    EACH(row, 4) memcpy(&rows[row], from + row * row_bytes, sizeof(words));
    words early[] = {PICK(rows[0], rows[1], 0, 4, 1, 5), PICK(rows[2], rows[3], 0, 4, 1, 5)};
    words late[] = {PICK(rows[0], rows[1], 2, 6, 3, 7), PICK(rows[2], rows[3], 2, 6, 3, 7)};
    out[0] = PICK(early[0], early[1], 0, 1, 4, 5);
    out[1] = PICK(early[0], early[1], 2, 3, 6, 7);
    out[2] = PICK(late[0], late[1], 0, 1, 4, 5);
    out[3] = PICK(late[0], late[1], 2, 3, 6, 7);
}

ALWAYS_INLINE void store_words(uint8_t *to, words value) {
    memcpy(to, &value, sizeof value);
}

/* One block of four rows, and their place in the planes. */
typedef struct {
    const uint8_t *from;
    size_t row_bytes;
    uint8_t *runs; /* the block's first run */
    size_t stream_bytes, plane;
} four_blocks;

ALWAYS_INLINE void store_plane(four_blocks b, size_t run, size_t plane, words value) {
    store_words(b.runs + run * b.stream_bytes + plane * b.plane, value);
}

/* Words 2j and 2j + 1 give a plane of their low nibbles, and one of their high nibbles. */
ALWAYS_INLINE words low_nibbles(const words *w, size_t j) {
    return (w[2 * j] & BYTES(15)) | (w[2 * j + 1] << 4 & BYTES(240));
}

ALWAYS_INLINE words high_nibbles(const words *w, size_t j) {
    return (w[2 * j] >> 4 & BYTES(15)) | (w[2 * j + 1] & BYTES(240));
}

ALWAYS_INLINE void write_q8_0(four_blocks b) {
    EACH(half, 2) {
        words w[4];
        load_words(b.from + offsetof(block_q8_0, q) + 16 * half, b.row_bytes, w);
        EACH(i, 4) store_plane(b, 0, 4 * half + i, w[i] ^ BYTES(128));
    }
}

ALWAYS_INLINE void write_q4_0(four_blocks b) {
    words w[4];
    load_words(b.from + offsetof(block_q4_0, q), b.row_bytes, w);
    EACH(j, 2) store_plane(b, 0, j, low_nibbles(w, j));
    EACH(j, 2) store_plane(b, 0, 2 + j, high_nibbles(w, j));
}

ALWAYS_INLINE void write_k_nibbles(four_blocks b, size_t codes_at) {
    EACH(i, 8) {
        words w[4];
        load_words(b.from + codes_at + 16 * i, b.row_bytes, w);
        EACH(j, 2) store_plane(b, i / 2 * 2, i % 2 * 2 + j, low_nibbles(w, j));
        EACH(j, 2) store_plane(b, i / 2 * 2 + 1, i % 2 * 2 + j, high_nibbles(w, j));
    }
}

ALWAYS_INLINE void write_fifth_bits(four_blocks b) {
    words high[RUN_QUADS];
    EACH(half, 2) load_words(b.from + offsetof(block_q5_k, high) + 16 * half, b.row_bytes, high + 4 * half);
    EACH(run, 8) {
        words tops = {0};
        EACH(quad, RUN_QUADS) tops |= (high[quad] >> run & BYTES(1)) << quad;
        store_plane(b, run, 4, tops);
    }
}

/* Each half of the block is four runs, and each `part` is four quads of each of them. */
ALWAYS_INLINE void write_q6_k(four_blocks b) {
    for (size_t half = 0; half < 2; half++) {
        for (size_t part = 0; part < 2; part++) {
            words low[2][4], high[4];
            EACH(i, 2) load_words(b.from + 64 * half + 32 * i + 16 * part, b.row_bytes, low[i]);
            load_words(b.from + offsetof(block_q6_k, high) + 32 * half + 16 * part, b.row_bytes, high);
            EACH(run, 4) {
                words quads[4];
                EACH(q, 4)
                quads[q] = (low[run % 2][q] >> run / 2 * 4 & BYTES(15)) | (high[q] >> 2 * run << 4 & BYTES(48));
                EACH(q, 3)
                store_plane(b, 4 * half + run, 3 * part + q, quads[q] | (quads[3] << (6 - 2 * q) & BYTES(192)));
            }
        }
    }
}

ALWAYS_INLINE void write_header(quant_type type, four_blocks b, uint8_t *header, size_t lanes, size_t lane) {
    const packed_format format = packed_format_of(type);
    const file_layout layout = file_layout_of(type);
    if (format.scale_planes) { /* with three planes, the fourth word is of codes and is not used */
        words scales[4];
        load_words(b.from + layout.scales, b.row_bytes, scales);
        for (size_t i = 0; i < format.scale_planes; i++) store_words(header + i * b.plane + 4 * lane, scales[i]);
    }
    uint8_t *halves = header + packed_d_offset(format) * lanes + 2 * lane;
    EACH(row, 4) {
        memcpy(halves + 2 * row, b.from + row * b.row_bytes + layout.d, 2);
        if (format.has_min) memcpy(halves + 2 * (lanes + row), b.from + row * b.row_bytes + layout.d + 2, 2);
    }
}

ALWAYS_INLINE void write_group(quant_type type, size_t block_bytes, const packed_matrix matrix, size_t group,
                               const uint8_t *rows) {
    const packed_format format = packed_format_of(type);
    const size_t lanes = matrix.lanes, row_bytes = matrix.blocks * block_bytes, runs = input_values(format.input) / RUN;
    for (size_t i = 0, block = group * matrix.blocks; i < matrix.blocks; i++, block++) {
        for (size_t lane = 0; lane < lanes; lane += 4) {
            const four_blocks b = {rows + lane * row_bytes + i * block_bytes, row_bytes,
                                   packed_run(&matrix, block * runs) + 4 * lane, matrix.stream_bytes, 4 * lanes};
            if (type == QUANT_Q8_0) write_q8_0(b);
            if (type == QUANT_Q4_0) write_q4_0(b);
            if (type == QUANT_Q4_K || type == QUANT_Q5_K) write_k_nibbles(b, file_layout_of(type).codes);
            if (type == QUANT_Q5_K) write_fifth_bits(b);
            if (type == QUANT_Q6_K) write_q6_k(b);
            write_header(type, b, packed_headers(&matrix) + block * packed_header_bytes(format) * lanes, lanes, lane);
        }
    }
}

bool packed_write_group_by_fours(const packed_matrix *matrix, size_t group, const uint8_t *rows) {
    if (matrix->lanes % 4 || (group + 1) * matrix->lanes > matrix->rows) return false;
#define WRITE_AS(name, block)                                                                                          \
    case name:                                                                                                         \
        write_group(name, sizeof(block), *matrix, group, rows);                                                        \
        return true
    switch (matrix->type) {
        WRITE_AS(QUANT_Q4_0, block_q4_0);
        WRITE_AS(QUANT_Q8_0, block_q8_0);
        WRITE_AS(QUANT_Q4_K, block_q4_k);
        WRITE_AS(QUANT_Q5_K, block_q5_k);
        WRITE_AS(QUANT_Q6_K, block_q6_k);
    default:
        return false;
    }
}
