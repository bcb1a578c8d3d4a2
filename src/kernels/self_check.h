/* A quick test of a table's product of many rows, for matrix units that its author could only emulate. */
#pragma once

#include "kernels/kernels.h"

/* Whether matmul_many gives the bits that matmul does, for one small matrix of each structure. It takes about a
 * millisecond, and works in static memory, so only one thread may call it at a time. */
bool kernels_pass_self_check(const kernels *k);
