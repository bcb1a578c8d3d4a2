/* The tables of kernels for NEON, and for i8mm, which differs only in the product of many rows. */
#include "kernels/neon/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_neon = KERNEL_TABLE("neon", neon_matmul_many, 96, 64);
const kernels kernels_i8mm = KERNEL_TABLE("i8mm", i8mm_matmul_many, 32, 24);
