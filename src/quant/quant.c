#include "quant/quant.h"

#include <float.h>
#include <strings.h>

#include "quant/codecs.h"

#define HALF_MAX 65504.0f
#define BF16_MAX 0x1.fep127f

static const quant_traits table[QUANT_TYPE_END] = {
    [QUANT_F32] = {QUANT_F32, "f32", 1, 4, decode_f32, encode_f32, .largest = FLT_MAX},
    [QUANT_F16] = {QUANT_F16, "f16", 1, 2, decode_f16, encode_f16, .largest = HALF_MAX},
    [QUANT_BF16] = {QUANT_BF16, "bf16", 1, 2, decode_bf16, encode_bf16, .largest = BF16_MAX},
    [QUANT_Q8_0] = {QUANT_Q8_0, "q8_0", BLOCK_VALUES, sizeof(block_q8_0), decode_q8_0, encode_q8_0,
                    .largest = HALF_MAX * 127},
    [QUANT_Q4_0] = {QUANT_Q4_0, "q4_0", BLOCK_VALUES, sizeof(block_q4_0), decode_q4_0, encode_q4_0,
                    .largest = HALF_MAX * 8},
    [QUANT_Q4_1] = {QUANT_Q4_1, "q4_1", BLOCK_VALUES, sizeof(block_q4_1), decode_q4_1, .encode = NULL},
    [QUANT_Q5_0] = {QUANT_Q5_0, "q5_0", BLOCK_VALUES, sizeof(block_q5_0), decode_q5_0, encode_q5_0,
                    .largest = HALF_MAX * 16},
    [QUANT_Q5_1] = {QUANT_Q5_1, "q5_1", BLOCK_VALUES, sizeof(block_q5_1), decode_q5_1, .encode = NULL},
    [QUANT_IQ4_NL] = {QUANT_IQ4_NL, "iq4_nl", BLOCK_VALUES, sizeof(block_q4_0), decode_iq4_nl, .encode = NULL},
    [QUANT_Q2_K] = {QUANT_Q2_K, "q2_k", SUPER_BLOCK_VALUES, sizeof(block_q2_k), decode_q2_k, .encode = NULL},
    [QUANT_Q3_K] = {QUANT_Q3_K, "q3_k", SUPER_BLOCK_VALUES, sizeof(block_q3_k), decode_q3_k, .encode = NULL},
    [QUANT_Q4_K] = {QUANT_Q4_K, "q4_k", SUPER_BLOCK_VALUES, sizeof(block_q4_k), decode_q4_k, .encode = NULL},
    [QUANT_Q5_K] = {QUANT_Q5_K, "q5_k", SUPER_BLOCK_VALUES, sizeof(block_q5_k), decode_q5_k, .encode = NULL},
    [QUANT_Q6_K] = {QUANT_Q6_K, "q6_k", SUPER_BLOCK_VALUES, sizeof(block_q6_k), decode_q6_k, .encode = NULL},
    [QUANT_IQ4_XS] = {QUANT_IQ4_XS, "iq4_xs", SUPER_BLOCK_VALUES, sizeof(block_iq4_xs), decode_iq4_xs, .encode = NULL},
    [QUANT_IQ1_S] = {QUANT_IQ1_S, "iq1_s", SUPER_BLOCK_VALUES, IQ1_S_BYTES, decode_iq1_s, .held_bytes = 54,
                     .was_widened = true},
    [QUANT_IQ1_M] = {QUANT_IQ1_M, "iq1_m", SUPER_BLOCK_VALUES, IQ1_M_BYTES, decode_iq1_m, .held_bytes = 58,
                     .was_widened = true},
    [QUANT_IQ2_XXS] = {QUANT_IQ2_XXS, "iq2_xxs", SUPER_BLOCK_VALUES, IQ2_XXS_BYTES, decode_iq2_xxs, .held_bytes = 70,
                       .was_widened = true},
    [QUANT_IQ2_XS] = {QUANT_IQ2_XS, "iq2_xs", SUPER_BLOCK_VALUES, IQ2_XS_BYTES, decode_iq2_xs, .held_bytes = 78,
                      .was_widened = true},
    [QUANT_IQ2_S] = {QUANT_IQ2_S, "iq2_s", SUPER_BLOCK_VALUES, IQ2_S_BYTES, decode_iq2_s, .was_widened = true},
    [QUANT_IQ3_XXS] = {QUANT_IQ3_XXS, "iq3_xxs", SUPER_BLOCK_VALUES, IQ3_XXS_BYTES, decode_iq3_xxs, .held_bytes = 102,
                       .was_widened = true},
    [QUANT_IQ3_S] = {QUANT_IQ3_S, "iq3_s", SUPER_BLOCK_VALUES, IQ3_S_BYTES, decode_iq3_s, .held_bytes = 120,
                     .was_widened = true},
    [QUANT_MXFP4] = {QUANT_MXFP4, "mxfp4", BLOCK_VALUES, sizeof(block_mxfp4), decode_mxfp4, .was_widened = true},
    [QUANT_NVFP4] = {QUANT_NVFP4, "nvfp4", NVFP4_VALUES, sizeof(block_nvfp4), decode_nvfp4, .encode = NULL},
    [QUANT_SCALED_NVFP4] = {QUANT_SCALED_NVFP4, "nvfp4", NVFP4_VALUES, sizeof(block_scaled_nvfp4), decode_scaled_nvfp4,
                            .held_bytes = sizeof(block_nvfp4)},
    [QUANT_Q1_0] = {QUANT_Q1_0, "q1_0", Q1_0_VALUES, sizeof(block_q1_0), decode_q1_0, .encode = NULL},
    [QUANT_Q2_0] = {QUANT_Q2_0, "q2_0", Q2_0_VALUES, sizeof(block_q2_0), decode_q2_0, .encode = NULL},
    [QUANT_TQ1_0] = {QUANT_TQ1_0, "tq1_0", SUPER_BLOCK_VALUES, sizeof(block_tq1_0), decode_tq1_0, .encode = NULL},
    [QUANT_TQ2_0] = {QUANT_TQ2_0, "tq2_0", SUPER_BLOCK_VALUES, sizeof(block_tq2_0), decode_tq2_0, .encode = NULL},
};

const quant_traits *quant_traits_of(uint32_t type) {
    return type < QUANT_TYPE_END && table[type].name ? &table[type] : NULL;
}

const quant_traits *quant_traits_named(const char *name) {
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++)
        if (table[type].name && strcasecmp(table[type].name, name) == 0) return &table[type];
    return NULL;
}

bool quant_can_encode(const quant_traits *traits, const float *values, size_t count) {
    return values_are_within(traits->largest, values, count);
}

uint64_t quant_held_bytes(const quant_traits *traits, uint64_t rows, uint64_t cols) {
    uint64_t row_bytes = cols / traits->block_values * (traits->held_bytes ? traits->held_bytes : traits->block_bytes);
    return rows * (row_bytes + (traits->type == QUANT_SCALED_NVFP4 ? sizeof(float) : 0));
}
