#pragma once

#include <stddef.h>

/* The bytes from `start` up to, and not including, `end`. */
typedef struct {
    size_t start, end;
} byte_range;
