/* Converts between float and the two 16-bit formats, IEEE half precision and bfloat16, which are held as uint16_t.
 * Conversions round to nearest even, as the hardware's do. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/portable.h"

PORTABLE uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PORTABLE float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_float(uint16_t value) {
    return float_from_bits((uint32_t)value << 16);
}

/* `condition ? yes : no` with no branch, so that loops over the conversions below are vectorised. */
static inline uint32_t select_bits(int condition, uint32_t yes, uint32_t no) {
    uint32_t mask = 0u - (uint32_t)condition;
    return (yes & mask) | (no & ~mask);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value), rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)(select_bits((int32_t)(bits & 0x7FFFFFFF) > 0x7F800000, bits | 0x400000, rounded) >> 16);
}

static inline float half_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    int32_t magnitude = half & 0x7FFF;
    uint32_t normal = ((uint32_t)magnitude << 13) + select_bits(magnitude >= 0x7C00, 224u << 23, 112u << 23);
    return float_from_bits(sign | select_bits(magnitude >= 0x0400, normal, float_bits((float)magnitude * 0x1p-24f)));
}

static inline uint16_t half_from_float(float value) {
    uint32_t bits = float_bits(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
    uint32_t half = (magnitude - (112u << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    /* A float near 0.5 counts in units of 2^-24, as a subnormal half does, so the addition does the rounding. */
    uint32_t subnormal = float_bits(float_from_bits(magnitude) + 0.5f) - 0x3F000000;
    half = select_bits((int32_t)magnitude < 113 << 23, subnormal, half);
    half = select_bits((int32_t)magnitude >= 0x477FF000, 0x7C00, half);
    half = select_bits((int32_t)magnitude > 0x7F800000, 0x7E00 | (magnitude >> 13 & 0x3FF), half);
    return (uint16_t)(sign | half);
}
