/* The matrix kernels for NEON, which are slow to compile and so have a file of their own. */
#include "kernels/neon/primitives.h"

#include "kernels/generic/matmul.h"
