/* IEEE half precision and bfloat16, held as uint16_t. Conversions round to nearest even, as the hardware's do. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_float(uint16_t value) {
    return float_from_bits((uint32_t)value << 16);
}

static inline float half_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7FFFu;
    if (magnitude >= 0x7C00) return float_from_bits(sign | 0x7F800000 | magnitude << 13);
    if (magnitude >= 0x0400) return float_from_bits(sign | ((magnitude << 13) + (112u << 23)));
    return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24f));
}

static inline uint16_t half_from_float(float value) {
    uint32_t bits = float_bits(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
    if (magnitude > 0x7F800000) return (uint16_t)(sign | 0x7E00 | (magnitude >> 13 & 0x3FF));
    if (magnitude >= 0x477FF000) return (uint16_t)(sign | 0x7C00);
    /* A float near 0.5 counts in units of 2^-24, as a subnormal half does, so the addition does the rounding. */
    if (magnitude < 113u << 23) return (uint16_t)(sign | (float_bits(float_from_bits(magnitude) + 0.5f) - 0x3F000000));
    return (uint16_t)(sign | (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13);
}
