#pragma once

#include <cstdint>

namespace emulator {

/* One lane's operands of multiply_add. */
struct fragments {
    uint32_t a[4], b[2];
    float sums[4];
};

void multiply_fragments(fragments (&lanes)[32]);

} // namespace emulator
