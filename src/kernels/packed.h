/* How weights and their inputs lie in memory for the matrix kernels.
 *
 * A matrix is cut into *groups* of `lanes` outputs, one for each SIMD lane, and a group is cut into *runs* of 32
 * inputs. Everything is stored in *planes*: a plane holds one 32-bit word for each lane, so it loads as one vector.
 * A *quad* is the codes for 4 neighbouring inputs, one in each byte of a word. A run has 8 quads, which are packed into
 * as many planes as a code has bits:
 *
 *   1 bit   bit q is quad q
 *   2 bits  bit pair p of plane j is quad 4j + p
 *   3 bits  the same, then a plane whose bit q is the third bit of quad q
 *   4 bits  plane j has quad 2j in its low nibbles and quad 2j + 1 in its high ones
 *   5 bits  the same, then a plane whose bit q is the fifth bit of quad q
 *   6 bits  twice 3 planes; their low 6 bits are 3 quads, and their top bit pairs make the fourth
 *   8 bits  a plane a quad
 *   floats  a plane of weights for each input
 *
 * Successive runs are dealt out to STREAMS regions, because some cores read several sequential streams faster than
 * one. For other cores the runs simply follow each other. One more region holds a header for each block: the scales of
 * a super block, then a plane of halves for d, and one for m if the type has it; or d as one or two bytes. A packed
 * matrix is the same size as it was in its file, except in the types of recoded.h. */
#pragma once

#include "kernels/recoded.h"
#include "quant/quant.h"

#define EACH_USUAL_TYPE(X)                                                                                             \
    X(F32)                                                                                                             \
    X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(IQ4_NL) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_XS) X(Q2_K) X(Q3_K)
#define EACH_SMALL_TYPE(X) X(MXFP4) X(NVFP4) X(Q1_0) X(Q2_0) X(TQ2_0)
#define EACH_LOW_BIT_TYPE(X) EACH_SMALL_TYPE(X) X(SCALED_NVFP4) EACH_RECODED_TYPE(X)
#define EACH_WEIGHT_TYPE(X) EACH_USUAL_TYPE(X) EACH_LOW_BIT_TYPE(X)

enum { RUN = 32, RUN_QUADS = 8, STREAMS = 8 };

typedef enum { INPUT_FLOAT, INPUT_BLOCK, INPUT_SUPER, INPUT_KINDS } input_kind;

typedef struct {
    float values[RUN];
} float_input;

typedef struct {
    int8_t q[RUN];
    float scale;
    float sum;              /* of the quantized values, scaled */
    int32_t minus_sum[3];   /* -8, -16 and -128 times the sum of q: what centres unsigned codes */
    int32_t minus_half_sum; /* -16 times the sum of its first half */
} block_input;

/* Sums of q are in the order 0 2 1 3 within each four, which is how two shifts split a word of four scales. */
typedef struct {
    int8_t q[SUPER_BLOCK_VALUES];
    int32_t minus_sums16[16], minus_sums32[8]; /* -128 times the sums, in their natural order */
    int16_t reach16, reach32;                  /* the largest sum of magnitudes over 16 values of q, and over 32 */
    int16_t sums16[16], sums32[8];
    float scale;
} super_input;

typedef enum {
    D_HALF,
    D_EXPONENT, /* a power of two, whose exponent a byte holds as a float does */
    D_BYTES,    /* one for each half of a run: bits 20 to 27 of the float d / BYTE_D_UNIT */
} d_form;

#define BYTE_D_UNIT 0x1p116f

/* A weight is d * scale * (code - zero) + m * min. Without scale planes, scale and min are 1. */
typedef struct {
    input_kind input;
    uint32_t bits;
    uint32_t zero;
    bool lookup; /* the stored 4 bits index packed_values_of, and the code is that value plus `zero` */
    d_form d;
    bool has_min;
    uint32_t scale_planes; /* a super block's scales and mins, as its file packs them. With 2, d fills the second */
    bool halved;           /* there is a scale for each half of a run */
    uint32_t sharing_log2; /* 2 to this power is how many runs share a header, where inputs come in runs */
    /* Not 0 for a type of recoded.h. Then this and `bits` give only the size, and the rest describes the block that it
     * expands to, whose codes are looked up in `codes`. */
    uint32_t recoded_header_bytes;
    const uint8_t *codes;
} packed_format;

ALWAYS_INLINE packed_format recoded_format(quant_type type) {
    const recoded_layout layout = recoded_layout_of(type);
    const bool halved = codebook_shape_of(type).halved;
    return (packed_format){INPUT_SUPER,
                           layout.run_words,
                           recoded_zero(type),
                           .lookup = true,
                           .scale_planes = halved ? 4 : 2,
                           .halved = halved,
                           .recoded_header_bytes =
                               4 * (layout.words - BLOCK_RUNS * layout.run_words) + 2 * layout.halves};
}

static inline __attribute__((always_inline)) packed_format packed_format_of(quant_type type) {
    switch (type) {
    case QUANT_Q4_0:
        return (packed_format){INPUT_BLOCK, .bits = 4, .zero = 8};
    case QUANT_Q4_1:
        return (packed_format){INPUT_BLOCK, .bits = 4, .has_min = true};
    case QUANT_Q5_0:
        return (packed_format){INPUT_BLOCK, .bits = 5, .zero = 16};
    case QUANT_Q5_1:
        return (packed_format){INPUT_BLOCK, .bits = 5, .has_min = true};
    case QUANT_Q8_0:
        return (packed_format){INPUT_BLOCK, .bits = 8, .zero = 128};
    case QUANT_IQ4_NL:
        return (packed_format){INPUT_BLOCK, .bits = 4, .zero = 128, .lookup = true};
    case QUANT_MXFP4:
        return (packed_format){INPUT_BLOCK, .bits = 4, .zero = 16, .lookup = true, .d = D_EXPONENT};
    case QUANT_NVFP4:
    case QUANT_SCALED_NVFP4:
        return (packed_format){INPUT_BLOCK, .bits = 4, .zero = 16, .lookup = true, .d = D_BYTES, .halved = true};
    case QUANT_Q1_0:
        return (packed_format){INPUT_BLOCK, .bits = 1, .zero = 1, .sharing_log2 = 2};
    case QUANT_Q2_0:
        return (packed_format){INPUT_BLOCK, .bits = 2, .zero = 1, .sharing_log2 = 1};
    case QUANT_TQ2_0:
        return (packed_format){INPUT_SUPER, .bits = 2, .zero = 1};
    case QUANT_IQ1_S:
    case QUANT_IQ3_S:
    case QUANT_IQ1_M:
    case QUANT_TQ1_0:
    case QUANT_IQ2_XXS:
    case QUANT_IQ2_XS:
    case QUANT_IQ2_S:
    case QUANT_IQ3_XXS:
        return recoded_format(type);
    case QUANT_Q2_K:
        return (packed_format){INPUT_SUPER, .bits = 2, .has_min = true, .scale_planes = 4, .halved = true};
    case QUANT_Q3_K:
        return (packed_format){INPUT_SUPER, .bits = 3, .zero = 4, .scale_planes = 3, .halved = true};
    case QUANT_Q4_K:
        return (packed_format){INPUT_SUPER, .bits = 4, .has_min = true, .scale_planes = 3};
    case QUANT_Q5_K:
        return (packed_format){INPUT_SUPER, .bits = 5, .has_min = true, .scale_planes = 3};
    case QUANT_Q6_K:
        return (packed_format){INPUT_SUPER, .bits = 6, .zero = 32, .scale_planes = 4, .halved = true};
    case QUANT_IQ4_XS:
        return (packed_format){INPUT_SUPER, .bits = 4, .zero = 128, .lookup = true, .scale_planes = 2};
    case QUANT_F32:
        return (packed_format){INPUT_FLOAT, .bits = 32};
    default:
        return (packed_format){INPUT_FLOAT, .bits = 16};
    }
}

static inline __attribute__((always_inline)) const int8_t *packed_values_of(packed_format format) {
    return format.d == D_HALF ? iq4_values : mxfp4_values;
}

static inline size_t input_values(input_kind kind) {
    return kind == INPUT_SUPER ? SUPER_BLOCK_VALUES : RUN;
}

static inline size_t input_bytes(input_kind kind) {
    return kind == INPUT_SUPER ? sizeof(super_input) : kind == INPUT_BLOCK ? sizeof(block_input) : sizeof(float_input);
}

/* These give the offset of d in one lane's share of a header, and the size of that share. */
static inline size_t packed_d_offset(packed_format format) {
    return format.scale_planes == 2 ? 6 : 4 * format.scale_planes;
}

static inline size_t packed_header_bytes(packed_format format) {
    if (format.recoded_header_bytes) return format.recoded_header_bytes;
    if (format.d != D_HALF) return format.d == D_BYTES ? 2 : 1;
    return packed_d_offset(format) + (format.input == INPUT_FLOAT ? 0 : format.has_min ? 4 : 2);
}

typedef struct {
    quant_type type;
    uint32_t lanes, rows, cols;
    size_t groups, blocks;            /* blocks in a group */
    size_t stream_bytes, round_bytes; /* the distances to the next run, and to the one STREAMS later */
    size_t prefetch_ahead;            /* bytes, in each stream */
    size_t headers_at, bytes;
    size_t scales_at; /* 0, or where there is a float for each output, which multiplies its product */
    const recoded_tables *tables;
    uint8_t *data; /* the caller provides it, zeroed and aligned to a cache line */
} packed_matrix;

/* Whether this processor is faster with several streams. No result depends on it. */
bool packed_prefers_streams(void);

packed_matrix packed_matrix_plan(quant_type type, uint32_t rows, uint32_t cols, uint32_t lanes, bool streams);

/* Runs are counted from the start of the matrix. */
static inline uint8_t *packed_run(const packed_matrix *matrix, size_t run) {
    return matrix->data + run % STREAMS * matrix->stream_bytes + run / STREAMS * matrix->round_bytes;
}

static inline uint8_t *packed_headers(const packed_matrix *matrix) {
    return matrix->data + matrix->headers_at;
}

/* Blocks are those of the inputs, and are counted from the start of the matrix. */
static inline __attribute__((always_inline)) uint8_t *packed_header(const packed_matrix *matrix, packed_format format,
                                                                    size_t lanes, size_t block) {
    return packed_headers(matrix) + (block >> format.sharing_log2) * packed_header_bytes(format) * lanes;
}

/* Packs a group from its rows as a file holds them. Threads may write different groups at once. */
void packed_write_group(const packed_matrix *matrix, size_t group, const void *rows);

/* Its fast path. Returns false, having done nothing, for a rarer type or a group that is not whole fours of rows. */
bool packed_write_group_by_fours(const packed_matrix *matrix, size_t group, const uint8_t *rows);
