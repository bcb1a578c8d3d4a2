/* The files of a model's folder, any of which a clone may have left as a Git LFS pointer. */
#pragma once

#include "base/file.h"
#include "base/json.h"

/* An error that names the remedy if the file is such a pointer. */
pl_status refuse_lfs_pointer(const file *f, pl_error *error);

/* Writes the path of a file that may be absent. One that is there must be readable, and no such pointer. */
pl_status folder_find_file(const char *folder, const char *name, char path[PATH_MAX], bool *found, pl_error *error);

/* Reads an object from a file in a folder. *out is NULL if there is no such file. */
pl_status folder_read_json(const char *folder, const char *name, json_t **out, pl_error *error);
