/* Turns a model as the user names it into a file or folder on this machine. */
#pragma once

#include "cli/model_flags.h"

/* A model on this machine. */
typedef struct {
    char *path;    /* a GGUF file or a folder */
    char *name;    /* to show: the hub name, or the last part of the path */
    char *preview; /* as in hub_model */
} local_model;

/* Finds the model, downloading it if need be, with progress and notices on stderr. */
pl_status model_resolve(const model_flags *flags, local_model *out, pl_error *error);

/* The same for the draft head that is published with the cached model at `path`. `out` is zeroed if there is none. */
pl_status model_resolve_head(const model_flags *flags, const char *path, local_model *out, pl_error *error);

/* Also accepts a zeroed struct. */
void local_model_free(local_model *model);
