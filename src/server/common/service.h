/* What requests are answered from. It does not change once the model is loaded, so any thread may read it. */
#pragma once

#include "server/http/budget.h"
#include "server/server.h"

typedef struct {
    const server_config *config;
    pl_engine *engine;
    const pl_engine_info *info;
    memory_budget *memory; /* may be NULL */
    size_t max_json_values;
    int64_t created; /* Unix time */
} service;
