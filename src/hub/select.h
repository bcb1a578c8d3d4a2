/* Which of a repository's files make up the model. */
#pragma once

#include "hub/listing.h"

/* Makes sure that a listed file is in the snapshot. A model loads without a file that is not `essential`. */
typedef pl_status (*select_need)(void *user, const char *file, bool essential, pl_error *error);

/* Calls `need` for each file, small ones first. `path` gets the GGUF file or the folder to load. */
pl_status select_model_files(const revision *r, json_t *files, const hub_name *name, select_need need, void *user,
                             cache_path *path, pl_error *error);
