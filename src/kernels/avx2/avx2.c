/* The table of kernels for AVX2. */
#include "kernels/avx2/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_avx2 = KERNEL_TABLE("avx2", avx2_matmul_many, 96, 64);
