/* A causal convolution whose earlier inputs are a sequence's state, for the operations that have one. */
#pragma once

#include "backend/cpu/recurrence.h"

/* Replaces the recurrence's first input with silu(conv(input)), in the log if this is a replay. Its state is the first
 * conv_state_values of the layer's. Returns false if there is no working memory. */
bool cpu_conv_in_place(cpu_backend *cpu, const recurrence *r, const backend_conv *weights);
