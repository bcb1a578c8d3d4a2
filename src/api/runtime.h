/* The runtime: the threads that engines compute on, and the lock by which they share them. */
#pragma once

#include <stdatomic.h>

#include "base/pool_lock.h"

struct pl_runtime {
    pl_runtime_info info;
    atomic_size_t references; /* the program's, and one for each engine */
    char placement[PLACEMENT_TEXT_SIZE];
    pool *threads;
    pool_lock lock;
};

/* Adds a reference, which pl_runtime_release gives up. Returns `runtime`. */
pl_runtime *runtime_retain(pl_runtime *runtime);
