/* The table of kernels for AVX-VNNI. */
#include "kernels/avxvnni/primitives.h"

#include "kernels/generic/table.h"

const kernels kernels_avxvnni = KERNEL_TABLE("avxvnni", avxvnni_matmul_many, 96, 64);
