/* The CPU backend. It runs each operation at once when it is submitted, on a thread pool that must outlive it. */
#pragma once

#include "backend/backend.h"
#include "base/pool.h"
#include "kernels/kernels.h"

pl_status cpu_backend_create(const kernels *table, pool *threads, backend **out, pl_error *error);

/* What a pool of recurrent state takes beside its pages, to note the inputs of tentative rows. */
size_t cpu_replay_log_bytes(const state_pool_shape *shape);
