/* The table of kernels for portable C. */
#include "kernels/scalar/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_scalar = KERNEL_TABLE("scalar", NULL, 0, 0);
