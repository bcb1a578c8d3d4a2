/* A *preview* is a model without its weights, in a temporary folder that the loader can open. It has links to the small
 * files, and for each file of weights a sparse stand-in that holds only the header (loader/preflight.h). So the
 * loader's own checks decide whether the weights are worth downloading. */
#pragma once

#include "hub/remote.h"

/* Start from {0}. */
typedef struct {
    cache_path root; /* empty until the folder exists */
    cache_path model;
} preview;

/* `small` and `weights` are arrays of file names; the small ones are in the snapshot. `model` names the GGUF file or
 * the folder within the repository. `failed` is set to the file whose header could not be had. The caller removes
 * `root`, after a failure too. */
pl_status preview_make(const remote *r, const json_t *small, const json_t *weights, const char *model, preview *out,
                       const char **failed, pl_error *error);

/* Refuses a model that cannot be run. */
pl_status preview_check(const preview *p, pl_error *error);

/* Also accepts an empty path. */
void preview_remove(const char *root);
