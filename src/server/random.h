#pragma once

#include <sys/random.h>

#include "base/clock.h"

/* The seeds that the server picks fit a double, so that a JavaScript client can send one back. */
enum { SEED_SPARE_BITS = 64 - 53 };

/* For seeds and ids, which must differ but need not be secret. */
static inline uint64_t random_bits(void) {
    uint64_t bits;
    return getrandom(&bits, sizeof bits, GRND_NONBLOCK) == sizeof bits ? bits : (uint64_t)clock_now_ns();
}
