/* A folder of files that were computed from models' files, and can be computed again. Processes may share it without
 * locks, since a file appears whole, never changes, and stays readable for those who have it open when it is removed.
 *
 * A file is named HASH-KIND.derived, where HASH stands for the real path of what it came from. So a newer version
 * replaces an older one, and all that came from a model can be found. Its modification time is its last use. */
#pragma once

#include "base/file.h"
#include "format/whole_file.h"

typedef struct {
    const char *path;
    uint64_t budget_bytes; /* for all such files in it. Others are neither counted nor removed */
} derived_folder;

/* Writes the path of the file of this kind that comes from `origin`, a file or folder that exists. */
pl_status derived_path(const derived_folder *folder, const char *origin, const char *kind, char out[PATH_MAX],
                       pl_error *error);

/* Starts a file of `size` bytes, after making the folder and removing the least recently used files as needed. It
 * refuses to take more than half of the disk's free space. Close `out` after a failure too. */
pl_status derived_create(const derived_folder *folder, const char *path, uint64_t size, whole_file *out,
                         pl_error *error);

/* The file is not synced to the device, so its contents must have checksums. */
pl_status derived_commit(const derived_folder *folder, whole_file *f, pl_error *error);

void derived_note_use(const derived_folder *folder, const file *f);
