/* The tables of kernels for AVX-512, and for AMX, which differs only in the product of many rows. */
#include "kernels/avx512/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_avx512 = KERNEL_TABLE("avx512", avx512_matmul_many, 448, 96);
const kernels kernels_amx = KERNEL_TABLE("amx", amx_matmul_many, 32, 24);
