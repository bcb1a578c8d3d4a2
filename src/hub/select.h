/* Decides which of a repository's files make up the model. */
#pragma once

#include "hub/listing.h"
#include "hub/name.h"

typedef enum {
    FILE_CONFIG,
    FILE_OPTIONAL, /* the model loads without it */
    FILE_REQUIRED,
    FILE_WEIGHTS,
} file_role;

/* Is called for each file that the model needs. Unless the file holds weights, it must make sure that it is in the
 * snapshot. */
typedef pl_status (*select_need)(void *user, const char *file, file_role role, pl_error *error);

/* Calls `need` for each file: the config first, and the weights last. `model` gets the GGUF file or the folder to load,
 * as a path in the repository, and points into `files` or `name`. */
pl_status select_model_files(const revision *r, json_t *files, const hub_name *name, select_need need, void *user,
                             const char **model, pl_error *error);

/* The GGUF file of the draft head that suits a CPU best, among those published beside `model`. NULL if there is none,
 * or if `model` is itself no model. */
const char *select_head(json_t *files, const char *model);
