/* The matrix kernels for AVX-512, which are slow to compile and so have a file of their own. */
#include "kernels/avx512/primitives.h"

#include "kernels/generic/matmul.h"
