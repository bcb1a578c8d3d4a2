/* The table of kernels for NEON. */
#include "kernels/neon/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_neon = KERNEL_TABLE("neon");
