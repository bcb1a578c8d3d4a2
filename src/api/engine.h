/* A way to make an engine on a backend that the public options cannot name, such as a test's. */
#pragma once

#include "api/handle.h"

/* Opens the backend that pl_engine_options.device names. */
typedef pl_status (*device_opener)(const char *name, const kernels *table, pool *threads, backend **out,
                                   pl_error *error);

/* pl_engine_create, on whatever backend `open_device` gives. Tests pass their own. */
pl_status engine_create_on(const pl_engine_options *options, device_opener open_device, pl_engine **engine,
                           pl_error *error);
