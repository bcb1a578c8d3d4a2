/* The matrix kernels for portable C, which are slow to compile and so have a file of their own. */
#include "kernels/scalar/primitives.h"

#include "kernels/generic/matmul.h"
