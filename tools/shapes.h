/* GGUF files with the shape of a model and seeded random weights. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *shape, *type; /* from the lists below */
    uint32_t seed;
    uint32_t layers; /* 0 is all. A file with fewer has the same weights in those */
    bool routes_evenly;
} shape_options;

/* NULL past the end. */
const char *shape_name(size_t index);
const char *shape_type_name(size_t index);

pl_status shape_write(const shape_options *options, const char *path, pl_error *error);
