/* The struct behind the public pl_engine: a model's weights on a device, its drafters, and its step loop. */
#pragma once

#include "api/drafters.h"
#include "api/model.h"
#include "api/runtime.h"
#include "engine/engine.h"
#include "kernels/kernels.h"
#include "loader/weight_cache.h"

/* Nothing here changes after pl_engine_create, except that the files are given up once the weights are loaded. */
struct pl_engine {
    pl_engine_info info;
    pl_runtime *runtime; /* the engine holds a reference to each of these two */
    pl_model *model;
    weight_cache *weight_cache; /* may be NULL */
    bool holds_files;           /* the model's */

    const kernels *kernels;
    kv_type kv;
    backend *device;
    runner *runner; /* the loaded weights, and the memory of the KV cache */
    drafter_set drafters;
    grammar_vocab *vocab;
    engine_core *core;
};
