/* Loads a model into an engine: decides how much memory the cache gets, reads the weights, and starts the step loop. */
#pragma once

#include "api/handle.h"

/* The engine must have its runtime, model, kernels and device. After a failure, call pl_engine_destroy. */
pl_status engine_load(pl_engine *engine, const pl_engine_options *options, pl_error *error);

/* Gives up the files from which the weights are loaded, if that has not been done yet. */
void engine_release_files(pl_engine *engine);
