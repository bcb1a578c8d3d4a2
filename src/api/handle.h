/* What the public functions share: the engine handle, and structs that carry their size. */
#pragma once

#include "api/drafters.h"
#include "api/templates.h"
#include "backend/backend.h"
#include "engine/engine.h"
#include "kernels/kernels.h"
#include "loader/source.h"

/* Nothing here changes after pl_engine_create. */
struct pl_engine {
    pl_engine_info info;
    model_source *source;
    const tokenizer *tokenizer;
    grammar_vocab *vocab;
    pool *threads;
    backend *device;
    runner *model;
    drafter_set drafters;
    engine_core *core;

    model_templates templates;
    bool trust_special_text;
    unsigned max_json_depth;
};

/* Opens the backend that pl_engine_options.device names. */
typedef pl_status (*device_opener)(const char *name, const kernels *table, pool *threads, backend **out,
                                   pl_error *error);

/* pl_engine_create, on whatever backend `open_device` gives. */
pl_status handle_create(const pl_engine_options *options, device_opener open_device, pl_engine **engine,
                        pl_error *error);

/* Copies a caller's struct over `ours`, which holds the defaults for the fields that an older caller lacks. A newer
 * caller's extra fields must be zero. `init_name` is the macro to recommend. */
pl_status sized_read(const void *theirs, void *ours, size_t our_size, const char *init_name, pl_error *error);

/* Fills as much as the caller's struct holds, and zeroes what this release does not know. */
void sized_write(void *theirs, const void *ours, size_t our_size);
