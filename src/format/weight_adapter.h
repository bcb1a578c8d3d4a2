/* The change that a LoRA adapter makes to one matrix of [outputs, inputs]: scale * up * down. */
#pragma once

#include "format/weight_tensor.h"

typedef struct {
    const char *name;          /* of the matrix, for messages */
    const weight_tensor *down; /* [rank, inputs], LoRA's A. Both are held as floats of some width */
    const weight_tensor *up;   /* [outputs, rank], LoRA's B */
    float scale;
} weight_adapter;
