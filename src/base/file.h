/* Reads files and makes folders, with error messages that name the path. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buf.h"

typedef struct {
    int fd;
    uint64_t size;
    char *path;
    struct stat opened; /* what fstat said when the file was opened */
} file;

/* Opens a regular file. file_close also accepts a zeroed struct. */
pl_status file_open(const char *path, file *out, pl_error *error);
void file_close(file *f);

/* Reads exactly `length` bytes. It fails if the file has been written to since it was opened, so everything that is
 * read through one `file` comes from the same version. Any thread may call it.
 *
 * Files are read rather than mapped, so that one that shrinks gives an error instead of a signal, and so that its
 * pages never count as memory of the process. */
pl_status file_read_at(const file *f, uint64_t offset, void *out, size_t length, pl_error *error);

/* The same without that check, for a reader that has checksums of its own. */
pl_status file_read_unchecked(const file *f, uint64_t offset, void *out, size_t length, pl_error *error);

/* What tells one version of a file from another without reading it. It has no padding, so it may be hashed. */
typedef struct {
    uint64_t size, inode;
    int64_t modified_s, modified_ns, changed_s, changed_ns;
} file_stamp;

file_stamp file_stamp_of(const file *f);

/* A file's times move in ticks, so a second write within the tick of the first leaves its stamp as it was. This waits
 * until that tick is over, which is no time at all unless the file is new. What is read afterwards belongs to the
 * stamp. */
void file_await_stamp(const file *f);

typedef enum {
    FILE_NEEDED_SOON, /* start reading these bytes into the page cache, without waiting for them */
    FILE_NOT_NEEDED,  /* drop them from it */
} file_advice;

/* Tells the system how a part of the file will be used. It changes no result, and any thread may call it. */
void file_advise(const file *f, uint64_t offset, uint64_t length, file_advice advice);

/* Fails if the file has been written to since it was opened. */
pl_status file_check_unchanged(const file *f, pl_error *error);

/* Fails if the file has been written to since it was opened, or if its path now leads to another file. */
pl_status file_check_in_place(const file *f, pl_error *error);

/* Appends all of a file or pipe; more than `limit` bytes is an error. `name` is for messages. */
pl_status file_read_fd(int fd, const char *name, size_t limit, buf *out, pl_error *error);
pl_status file_read_all(const char *path, size_t limit, buf *out, pl_error *error);

/* Writes the path FOLDER/NAME to `out`. */
pl_status file_join(const char *folder, const char *name, char out[PATH_MAX], pl_error *error);

/* Makes a folder and those above it, where they are missing. */
pl_status file_make_folders(const char *path, pl_error *error);

/* Whether `path` is one of the names of the file that `info` describes. */
bool file_is_at(const struct stat *info, const char *path);

bool file_exists(const char *path);
bool file_is_folder(const char *path);
