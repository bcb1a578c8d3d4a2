/* Writes a file that appears whole or not at all. */
#pragma once

#include "base/error.h"

/* Start from {0}. */
typedef struct {
    int fd;
    char *path;
    char *partial_path; /* where the data is named before it takes its place */
    bool open, named;
    bool skips_sync; /* set it before the commit if a reader would notice a file that a power cut has torn */
} whole_file;

/* Fails at once if the disk has no room for `size` bytes. The data has no name while it is written, so even a killed
 * process leaves nothing; where the file system cannot do that, it is PATH.PID.partial until commit or close. */
pl_status whole_file_create(whole_file *f, const char *path, uint64_t size, pl_error *error);
pl_status whole_file_write(whole_file *f, const void *data, size_t length, pl_error *error);

/* Several threads may call this at once. */
pl_status whole_file_write_at(const whole_file *f, uint64_t offset, const void *data, size_t length, pl_error *error);

pl_status whole_file_commit(whole_file *f, pl_error *error);

/* Discards what was not committed. */
void whole_file_close(whole_file *f);

/* All four steps, for a file that is in memory. */
pl_status whole_file_save(const char *path, const void *data, size_t length, pl_error *error);
