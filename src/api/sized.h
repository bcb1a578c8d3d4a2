/* Public structs start with their own size, so that a program and a library from different releases can exchange them.
 * These two functions do the exchange. */
#pragma once

#include "base/error.h"

/* Copies a caller's struct over `ours`, which holds the defaults for the fields that an older caller lacks. A newer
 * caller's extra fields must be zero. `init_name` is the macro to recommend. */
pl_status sized_read(const void *theirs, void *ours, size_t our_size, const char *init_name, pl_error *error);

/* Fills as much as the caller's struct holds, and zeroes what this release does not know. */
void sized_write(void *theirs, const void *ours, size_t our_size);
