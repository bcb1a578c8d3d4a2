/* How far a backend has come with the weights that it loads while it already computes. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t bytes_left;

    /* While any are left: the time that operations have spent on reading weights, averaged over the threads. */
    int64_t reading_us;
} load_progress;
