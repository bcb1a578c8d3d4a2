/* The CPU backend. It runs each operation at once when it is submitted, on a thread pool that must outlive it. */
#pragma once

#include "backend/backend.h"
#include "base/pool.h"
#include "kernels/kernels.h"

pl_status cpu_backend_create(const kernels *table, pool *threads, backend **out, pl_error *error);
