/* Opens the CUDA backend, which is a module that is loaded only when it is asked for. */
#pragma once

#include "backend/backend.h"
#include "base/pool.h"

/* Loads the CUDA module and opens the first GPU. The error says which of module, driver and device is lacking. */
pl_status cuda_backend_open(pool *threads, backend **out, pl_error *error);
