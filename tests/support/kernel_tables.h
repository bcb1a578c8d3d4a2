#pragma once

#include "kernels/kernels.h"

/* The tables to check: scalar, then those that this CPU runs. NULL past the end. */
static inline const kernels *kernel_table(size_t index) {
    return kernels_available(index);
}
