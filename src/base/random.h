/* Random numbers that differ from run to run. */
#pragma once

#include "base/clock.h"
#include "base/os.h"

/* For seeds and ids, which must differ but need not be secret. */
static inline uint64_t random_bits(void) {
    uint64_t bits;
    return os_random_bytes(&bits, sizeof bits) ? bits : (uint64_t)clock_now_ns();
}
