/* The part of Gemma 4 that its assistant shares. */
#pragma once

#include "config/parts.h"

enum { FULL, SLIDING, BLOCK_TYPES };

typedef struct {
    block_set slides;
    attention_layer of_type[BLOCK_TYPES];
    uint32_t first_borrower; /* the blocks from this one on have no keys and values of their own */
} attention_plan;

attention_plan gemma4_read_attention(config_reader *r);
