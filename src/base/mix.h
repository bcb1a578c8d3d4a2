/* A fast hash of 64-bit integers, for hash tables and seeded random numbers. */
#pragma once

#include <stdint.h>

#include "base/portable.h"

/* SplitMix64's output function: a bijection in which every output bit depends on every input bit. */
PORTABLE uint64_t mix_bits(uint64_t x) {
    x += 0x9E3779B97F4A7C15u;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}
