/* Loops that run an instruction set's 8-bit multiply-add as fast as a core can start it, on registers alone. They
 * compute nothing, and give the ceiling that `paceline bench --ceilings` compares the kernels with. */
#pragma once

#include "kernels/kernels.h"

/* Repeats a short run of instructions `rounds` times, at least once. Returns how many multiply-adds those did. */
typedef uint64_t (*peak_loop)(uint64_t rounds);

/* The loop for a table that kernels_select gave. NULL for the scalar one, which has no such instruction. */
peak_loop peak_loop_of(const kernels *table);
