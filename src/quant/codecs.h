/* The encoders and decoders that the table in quant.c lists. Their inner loops have a fixed length, so that -O2
 * vectorises them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/half.h"
#include "quant/blocks.h"

typedef void quant_decoder(const void *restrict blocks, float *restrict values, size_t count);
typedef void quant_encoder(const float *restrict values, void *restrict blocks, size_t count);

quant_decoder decode_f32, decode_f16, decode_bf16, decode_q8_0, decode_q4_0, decode_q4_1, decode_q5_0, decode_q5_1;
quant_decoder decode_q2_k, decode_q3_k, decode_q4_k, decode_q5_k, decode_q6_k, decode_iq4_nl, decode_iq4_xs;
quant_decoder decode_iq1_s, decode_iq1_m, decode_iq2_xxs, decode_iq2_xs, decode_iq2_s, decode_iq3_xxs, decode_iq3_s;
quant_decoder decode_mxfp4, decode_nvfp4, decode_scaled_nvfp4, decode_q1_0, decode_q2_0, decode_tq1_0, decode_tq2_0;
quant_encoder encode_f32, encode_f16, encode_bf16, encode_q8_0, encode_q4_0, encode_q5_0;

/* Whether every value is finite and has a magnitude of at most `largest`. */
bool values_are_within(float largest, const float *values, size_t count);

/* Runs `statement` for each `i` below `count`, a block's worth at a time. */
#define FOR_EACH_VALUE(i, count, statement)                                                                            \
    do {                                                                                                               \
        size_t whole = (count) / BLOCK_VALUES * BLOCK_VALUES;                                                          \
        for (size_t start = 0; start < whole; start += BLOCK_VALUES)                                                   \
            for (size_t lane = 0, (i) = start; lane < BLOCK_VALUES; lane++, (i)++) (statement);                        \
        for (size_t(i) = whole; (i) < (count); (i)++) (statement);                                                     \
    } while (0)
