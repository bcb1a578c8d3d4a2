/* The limits that keep an untrusted template from taking too much time or memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What one rendering may spend. Zero takes the default, which is given in brackets. */
typedef struct {
    uint64_t steps;      /* expressions, items visited and runs of bytes scanned [100 million + 32 an input byte] */
    unsigned depth;      /* nesting of expressions, blocks, macro calls and values [1024] */
    size_t output_bytes; /* the result, and any one string on the way to it [256 MiB] */
    size_t memory_bytes; /* values held at one time [1 GiB] */
} jinja_limits;
