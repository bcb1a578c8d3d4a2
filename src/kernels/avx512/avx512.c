/* The table of kernels for AVX-512. */
#include "kernels/avx512/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_avx512 = KERNEL_TABLE("avx512");
