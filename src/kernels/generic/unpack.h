/* Loads codes and scales into vectors, from weights in the layout of packed.h. */
#pragma once

#include "kernels/generic/vector.h"

/* A group is COLUMNS vectors wide. Functions here read the vector that `column` names. */
enum { GROUP = COLUMNS * LANES, PLANE = 4 * GROUP, CACHE_LINE = 64 };

/* What a super block of a recoded type is expanded to. The scales and d are its header. */
typedef struct {
    vu runs[BLOCK_RUNS][4][COLUMNS], scales[4][COLUMNS];
    vf d[COLUMNS];
} expanded_block;

/* Fills one column. It is defined in expand.h. */
void OF_SET(expand)(const packed_matrix *matrix, size_t block, int column, expanded_block *out);

INLINE void prefetch_weights(const uint8_t *at, size_t bytes) {
    UNROLLED for (size_t line = 0; line < bytes; line += CACHE_LINE) __builtin_prefetch(at + line);
}

INLINE const uint8_t *half_plane_at(const uint8_t *planes, size_t index, int column) {
    return planes + 2 * (index * GROUP + column * LANES);
}

INLINE vu plane_at(const uint8_t *planes, size_t index, int column) {
    return vu_load(planes + 4 * (index * GROUP + column * LANES));
}

INLINE vu stored_quad(packed_format format, const uint8_t *run, int quad, int column) {
    if (format.recoded_header_bytes) format.bits = 4;
    if (format.bits == 1)
        return (quad ? plane_at(run, 0, column) >> (quad - 1) : plane_at(run, 0, column) << 1) & BYTES(2);
    if (format.bits == 8) return plane_at(run, quad, column);
    if (format.bits == 6) {
        const uint8_t *three = run + quad / 4 * 3 * PLANE;
        if (quad % 4 < 3) return plane_at(three, quad % 4, column) & BYTES(63);
        return (plane_at(three, 0, column) >> 6 & BYTES(3)) | (plane_at(three, 1, column) >> 4 & BYTES(12)) |
               (plane_at(three, 2, column) >> 2 & BYTES(48));
    }
    const int low_bits = format.bits < 4 ? 2 : 4, sharing = 8 / low_bits;
    vu low = plane_at(run, quad / sharing, column) >> (quad % sharing * low_bits) & BYTES((1u << low_bits) - 1);
    if (format.bits % 2 == 0) return low;
    vu tops = plane_at(run, low_bits, column);
    return low | ((quad < low_bits ? tops << (low_bits - quad) : tops >> (quad - low_bits)) & BYTES(1u << low_bits));
}

/* The width of a code, after any lookup. One that was looked up is below twice the zero. */
INLINE int code_bits(packed_format format) {
    return format.lookup ? __builtin_ctz(format.zero) + 1 : MAX(2, (int)format.bits);
}

/* Inputs are seldom all near their peak, so the sum over a part of a super block, which has one scale, nearly always
 * fits in 16 bits, where it is cheaper to scale. It is certain to if the inputs' reach is no more than this. */
INLINE int narrow_reach(packed_format format) {
    return INT16_MAX / MAX((int)format.zero, (1 << code_bits(format)) - 1 - (int)format.zero);
}

INLINE vf float_weights(quant_type type, const uint8_t *run, size_t input, int column) {
    if (type == QUANT_F32) return (vf)plane_at(run, input, column);
    const uint8_t *halves = half_plane_at(run, input, column);
    return type == QUANT_F16 ? vf_load_half(halves) : (vf)((vu)vi_load_u16(halves) << 16);
}

INLINE vu byte_plane_at(const uint8_t *planes, size_t index, int column) {
    return (vu)vi_load_i8(planes + index * GROUP + column * LANES) & 255;
}

/* For D_BYTES, where each half of a run has its own. */
INLINE vf header_half_d(const uint8_t *header, int half, int column) {
    return (vf)(byte_plane_at(header, half, column) << 20) * BYTE_D_UNIT;
}

INLINE vf header_d(packed_format format, const uint8_t *header, int column) {
    if (format.recoded_header_bytes) return (vf)plane_at(header, 4, column);
    if (format.d == D_EXPONENT) return (vf)(byte_plane_at(header, 0, column) << 23);
    return vf_load_half(half_plane_at(header, packed_d_offset(format) / 2, column));
}

/* Super blocks store m with the opposite sign. */
INLINE vf header_m(packed_format format, const uint8_t *header, int column) {
    vf m = vf_load_half(half_plane_at(header, packed_d_offset(format) / 2 + 1, column));
    return format.scale_planes ? -m : m;
}

/* Subtracts 32 from each byte, with no borrow from one byte to the next. */
INLINE vu bytes_less_32(vu bytes) {
    return (bytes + BYTES(96)) ^ BYTES(128);
}

/* Widens a super block's scales and mins to signed bytes, four in a word. */
INLINE void unpack_scales(packed_format format, const uint8_t *planes, int column, vu scales[4], vu mins[4]) {
    if (format.recoded_header_bytes || format.bits == 6) {
        UNROLLED for (uint32_t i = 0; i < format.scale_planes; i++) scales[i] = plane_at(planes, i, column);
    } else if (!format.scale_planes) {
        scales[0] = scales[1] = (vu){0} + BYTES(1);
    } else if (format.bits == 2) {
        UNROLLED for (int i = 0; i < 4; i++) {
            scales[i] = plane_at(planes, i, column) & BYTES(15);
            mins[i] = plane_at(planes, i, column) >> 4 & BYTES(15);
        }
    } else if (format.bits == 3) {
        UNROLLED for (int i = 0; i < 4; i++) {
            vu low = plane_at(planes, i % 2, column) >> (i / 2 * 4) & BYTES(15);
            scales[i] = bytes_less_32(low | (plane_at(planes, 2, column) >> (2 * i) & BYTES(3)) << 4);
        }
    } else if (format.scale_planes == 3) {
        vu a = plane_at(planes, 0, column), b = plane_at(planes, 1, column), c = plane_at(planes, 2, column);
        scales[0] = a & BYTES(63);
        scales[1] = (c & BYTES(15)) | (a >> 2 & BYTES(48));
        mins[0] = b & BYTES(63);
        mins[1] = (c >> 4 & BYTES(15)) | (b >> 2 & BYTES(48));
    } else {
        vu low = plane_at(planes, 0, column), high = (vu)vi_load_u16(half_plane_at(planes, 2, column));
        UNROLLED for (int i = 0; i < 2; i++, low >>= 16, high >>= 8) {
            vu nibbles = (low & 15) | (low << 4 & 0xF00) | (low << 8 & 0xF0000) | (low << 12 & 0xF000000);
            vu pairs = (high << 4 & 0x30) | (high << 10 & 0x3000) | (high << 16 & 0x300000) | (high << 22 & 0x30000000);
            scales[i] = bytes_less_32(nibbles | pairs);
        }
    }
}

INLINE vi scale_at(const vu *scales, int index) {
    return (vi)(scales[index / 4] << (24 - index % 4 * 8)) >> 24;
}

INLINE int level_of(const packed_matrix *matrix, packed_format format, uint32_t code) {
    if (format.recoded_header_bytes) return matrix->tables->codes[code] - (int)format.zero;
    return format.lookup ? packed_values_of(format)[code] : (int)code - (int)format.zero;
}

static void decode_block(const packed_matrix *matrix, size_t block, int column, uint32_t lane, float *out) {
    const packed_format format = packed_format_of(matrix->type);
    const int runs = (int)input_values(format.input) / RUN;
    const uint8_t *header = packed_header(matrix, format, GROUP, block);
    expanded_block expanded;
    if (format.recoded_header_bytes) {
        OF_SET(expand)(matrix, block, column, &expanded);
        header = (const uint8_t *)expanded.scales;
    }
    float d = header_d(format, header, column)[lane], m = format.has_min ? header_m(format, header, column)[lane] : 0;
    vu scales[4] = {0}, mins[4] = {0};
    if (format.scale_planes) unpack_scales(format, header, column, scales, mins);

    for (int quad = 0; quad < runs * RUN_QUADS; quad++) {
        int run = quad / RUN_QUADS, scale = format.halved ? quad / 4 : run;
        if (format.d == D_BYTES) d = header_half_d(header, scale, column)[lane];
        float step = format.scale_planes ? d * (float)scale_at(scales, scale)[lane] : d;
        float offset = format.scale_planes && format.has_min ? m * (float)scale_at(mins, scale)[lane] : m;
        const uint8_t *planes =
            format.recoded_header_bytes ? (const uint8_t *)expanded.runs[run] : packed_run(matrix, block * runs + run);
        uint32_t codes = stored_quad(format, planes, quad % RUN_QUADS, column)[lane];
        for (int i = 0; i < 4; i++, codes >>= 8) *out++ = step * (float)level_of(matrix, format, codes & 255) + offset;
    }
}

/* The factors of a vector of outputs, in a matrix that has them. */
INLINE vf output_scales(const packed_matrix *matrix, size_t first_output) {
    return vf_load(matrix->data + matrix->scales_at + first_output * sizeof(float));
}

static inline void decode_row(const packed_matrix *matrix, uint32_t row, float *out) {
    const packed_format format = packed_format_of(matrix->type);
    size_t first_block = row / GROUP * matrix->blocks;
    int column = row % GROUP / LANES;
    if (format.input != INPUT_FLOAT) {
        for (size_t b = 0; b < matrix->blocks; b++)
            decode_block(matrix, first_block + b, column, row % LANES, out + b * input_values(format.input));
        for (size_t col = 0; matrix->scales_at && col < matrix->cols; col++)
            out[col] *= output_scales(matrix, row - row % LANES)[row % LANES];
        return;
    }
    for (size_t col = 0; col < matrix->cols; col++) {
        const uint8_t *run = packed_run(matrix, first_block + col / RUN);
        out[col] = float_weights(matrix->type, run, col % RUN, column)[row % LANES];
    }
}
