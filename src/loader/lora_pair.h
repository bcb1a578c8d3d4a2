/* The two factors of the change that a LoRA adapter makes to one tensor, as its file stores them. */
#pragma once

#include "format/stored_tensor.h"

typedef struct {
    const stored_tensor *a, *b;
    uint32_t rank;
    float scale;

    /* A matrix changes by B * A, with A of [rank, inputs] and B of [outputs, rank]. An embedding table has its rows
     * from A instead, which PEFT stores as [rank, tokens] and llama.cpp as [tokens, rank], and B is [width, rank]. */
    bool is_embedding;
} lora_pair;
