/* The few types that the tokenizer's interface (tokenizer.h) shares with its stages. */
#pragma once

#include "base/buf.h"

typedef struct tokenizer tokenizer;

enum { TOKEN_NONE = -1 };

typedef struct {
    size_t start, end; /* bytes; `end` is past the last */
} text_range;
