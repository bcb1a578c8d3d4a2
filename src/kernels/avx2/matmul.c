/* The matrix kernels for AVX2, which are slow to compile and so have a file of their own. */
#include "kernels/avx2/primitives.h"

#include "kernels/generic/matmul.h"
