/* Quantized blocks as GGUF stores them. `d` and `m` are halves. "Split nibbles" means that byte i of a run of n bytes
 * holds value i in its low half and value n + i in its high half. */
#pragma once

#include <stdint.h>

enum { BLOCK_VALUES = 32, SUPER_BLOCK_VALUES = 256, NVFP4_VALUES = 64, Q1_0_VALUES = 128, Q2_0_VALUES = 64 };

typedef struct { /* d * q */
    uint16_t d;
    int8_t q[32];
} block_q8_0;

typedef struct { /* d * (q - 8); as IQ4_NL, d * iq4_values[q] */
    uint16_t d;
    uint8_t q[16]; /* split nibbles */
} block_q4_0;

typedef struct { /* d * q + m */
    uint16_t d, m;
    uint8_t q[16];
} block_q4_1;

typedef struct { /* d * (q - 16) */
    uint16_t d;
    uint8_t high[4]; /* bit i is the fifth bit of value i */
    uint8_t q[16];
} block_q5_0;

typedef struct { /* d * q + m */
    uint16_t d, m;
    uint8_t high[4];
    uint8_t q[16];
} block_q5_1;

typedef struct { /* 2^(exponent - 127) * q, a float of 4 bits */
    uint8_t exponent;
    uint8_t q[16];
} block_mxfp4;

typedef struct {       /* 4 runs of 16: scale * q, which is as in MXFP4 */
    uint8_t scales[4]; /* E4M3 floats without a sign */
    uint8_t q[32];     /* 4 runs of split nibbles */
} block_nvfp4;

typedef struct { /* the scale is the same in every block of a row */
    block_nvfp4 unscaled;
    uint8_t scale[sizeof(float)];
} block_scaled_nvfp4;

typedef struct { /* d * (2 * q - 1) */
    uint16_t d;
    uint8_t q[16]; /* bit i is value i */
} block_q1_0;

typedef struct { /* d * (q - 1) */
    uint16_t d;
    uint8_t q[16]; /* bit pair i is value i */
} block_q2_0;

/* A byte is a fraction, whose digits in base 3 are values: five in each of a run of 32 bytes and then of 16, and four
 * in each of the last 4. Digit n of byte i in a run of b bytes is the run's value n * b + i. */
typedef struct { /* d * (q - 1) */
    uint8_t q[52];
    uint16_t d;
} block_tq1_0;

typedef struct {   /* d * (q - 1) */
    uint8_t q[64]; /* as in Q2_K */
    uint16_t d;
} block_tq2_0;

typedef struct {        /* 16 runs of 16: d * scale * q - m * min */
    uint8_t scales[16]; /* a scale in each low nibble, and a min in each high one */
    uint8_t q[64];      /* in each half, bit pair p of byte i is value 32p + i */
    uint16_t d, m;
} block_q2_k;

typedef struct {        /* 16 runs of 16: d * (scale - 32) * (q - 4) */
    uint8_t high[32];   /* bit r of byte i is the third bit of value 32r + i */
    uint8_t q[64];      /* as in Q2_K */
    uint8_t scales[12]; /* split nibbles, then 4 bytes: bit pair p of byte i tops scale 4p + i */
    uint16_t d;
} block_q3_k;

typedef struct { /* 8 runs of 32: d * scale * q - m * min */
    uint16_t d, m;
    uint8_t scales[12]; /* 8 scales and 8 mins of 6 bits */
    uint8_t q[128];     /* 4 runs of split nibbles */
} block_q4_k;

typedef struct {
    uint16_t d, m;
    uint8_t scales[12];
    uint8_t high[32]; /* bit r of byte i is the fifth bit of value i in run r */
    uint8_t q[128];
} block_q5_k;

typedef struct {      /* 16 runs of 16: d * scale * (q - 32) */
    uint8_t q[128];   /* 2 runs of split nibbles */
    uint8_t high[64]; /* in each half, bit pair p of byte i belongs to value 32p + i */
    int8_t scales[16];
    uint16_t d;
} block_q6_k;

typedef struct { /* 8 runs of 32: d * (scale - 32) * iq4_values[q] */
    uint16_t d;
    uint16_t scales_high;  /* 2 bits a run */
    uint8_t scales_low[4]; /* 4 bits a run */
    uint8_t q[128];        /* 8 runs of split nibbles */
} block_iq4_xs;

/* The size of a super-block for the codebook types, which have no struct here. codebooks.h reads their fields. */
enum {
    IQ1_S_BYTES = 50,
    IQ1_M_BYTES = 56,
    IQ2_XXS_BYTES = 66,
    IQ2_XS_BYTES = 74,
    IQ2_S_BYTES = 82,
    IQ3_XXS_BYTES = 98,
    IQ3_S_BYTES = 110,
};

/* Twice the values of MXFP4's codes, which makes them whole. */
static const int8_t mxfp4_values[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static const int8_t iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

/* Half an NVFP4 scale, to suit mxfp4_values. As in llama.cpp, the sign is dropped and the code for NaN counts as 0. */
static inline float block_nvfp4_scale(uint8_t code) {
    uint32_t exponent = code >> 3 & 15, mantissa = code & 7;
    return code == 127 ? 0 : (float)(exponent ? (8 + mantissa) << exponent : 2 * mantissa) * 0x1p-11f;
}

static inline uint8_t block_k_scale(const uint8_t scales[12], int run) {
    return run < 4 ? scales[run] & 63 : (uint8_t)((scales[run + 4] & 15) | (scales[run - 4] >> 6) << 4);
}

static inline uint8_t block_k_min(const uint8_t scales[12], int run) {
    return run < 4 ? scales[run + 4] & 63 : (uint8_t)(scales[run + 4] >> 4 | (scales[run] >> 6) << 4);
}

static inline int block_q3_k_scale(const uint8_t scales[12], int run) {
    return ((scales[run % 8] >> run / 8 * 4 & 15) | (scales[8 + run % 4] >> run / 4 * 2 & 3) << 4) - 32;
}

static inline int block_iq4_xs_scale(const block_iq4_xs *block, int run) {
    return ((block->scales_low[run / 2] >> run % 2 * 4 & 15) | (block->scales_high >> 2 * run & 3) << 4) - 32;
}
