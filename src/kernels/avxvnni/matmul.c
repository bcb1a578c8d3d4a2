/* The matrix kernels for AVX-VNNI, which are slow to compile and so have a file of their own. */
#include "kernels/avxvnni/primitives.h"

#include "kernels/generic/matmul.h"
