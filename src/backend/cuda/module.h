/* The CUDA backend is a module, so that the command and the library start on a machine with no driver. */
#pragma once

#include "backend/backend.h"
#include "base/pool.h"

#define CUDA_MODULE_FILE "libpaceline-cuda.so"
#define CUDA_MODULE_SYMBOL "paceline_cuda_module"

/* The interface between the library and the module is internal, so a module from any other build is refused. */
#define CUDA_MODULE_STAMP PACELINE_VERSION, sizeof(backend) + sizeof(backend_op) + sizeof(batch) + sizeof(pick)

typedef struct {
    const char *version;
    size_t seam_bytes;
    /* Opens the first device. `threads` repack weights, and must outlive the backend. */
    pl_status (*create)(pool *threads, backend **out, pl_error *error);
} cuda_module;
