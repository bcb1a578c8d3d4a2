#pragma once

#include <sys/random.h>

#include "base/clock.h"

/* For seeds and ids, which must differ but need not be secret. */
static inline uint64_t random_bits(void) {
    uint64_t bits;
    return getrandom(&bits, sizeof bits, GRND_NONBLOCK) == sizeof bits ? bits : (uint64_t)clock_now_ns();
}
