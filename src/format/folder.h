/* Finds and reads the files of a model's folder. A git clone may have left any of them as a Git LFS pointer. */
#pragma once

#include "base/file.h"
#include "base/json.h"

/* If the file is such a pointer, fails with a message that says how to get the real file. */
pl_status refuse_lfs_pointer(const file *f, pl_error *error);

/* Writes the path of a file that may be absent. If it is there, it must be readable and not such a pointer. */
pl_status folder_find_file(const char *folder, const char *name, char path[PATH_MAX], bool *found, pl_error *error);

/* Reads an object from a file in a folder. *out is NULL if there is no such file. */
pl_status folder_read_json(const char *folder, const char *name, json_t **out, pl_error *error);
