#include "format/derived_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/limit.h"
#include "base/mem.h"

pl_status derived_path(const derived_folder *folder, const char *origin, const char *kind, char out[PATH_MAX],
                       pl_error *error) {
    char real[PATH_MAX], name[NAME_MAX];
    if (!realpath(origin, real)) return error_set(error, PL_ERR_IO, "cannot find %s: %s", origin, strerror(errno));
    snprintf(name, sizeof name, "%016" PRIx64 "-%s.derived", (uint64_t)XXH3_64bits(real, strlen(real)), kind);
    return file_join(folder->path, name, out, error);
}

/* The folder may be the user's own, with other files in it. */
static bool is_derived_name(const char *name) {
    enum { HASH_DIGITS = 16 };
    return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
           (fnmatch("-*.derived", name + HASH_DIGITS, 0) == 0 ||
            fnmatch("-*.derived.*.partial", name + HASH_DIGITS, 0) == 0);
}

static bool is_older(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

/* Returns the size of all the files, with what a killed writer has left of one, and names the oldest. */
static uint64_t measure(DIR *listing, char oldest[NAME_MAX + 1]) {
    uint64_t bytes = 0;
    struct timespec oldest_time = {0};
    *oldest = 0;
    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat info;
        if (!is_derived_name(entry->d_name) ||
            fstatat(dirfd(listing), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
            continue;
        bytes += (uint64_t)info.st_size;
        if (*oldest && !is_older(info.st_mtim, oldest_time)) continue;
        oldest_time = info.st_mtim;
        snprintf(oldest, NAME_MAX + 1, "%s", entry->d_name);
    }
    return bytes;
}

/* Returns false, with the cause in errno, if the files cannot be cut down to `most` bytes. */
static bool trim(const derived_folder *folder, uint64_t most) {
    DIR *listing = opendir(folder->path);
    if (!listing) return false;
    char oldest[NAME_MAX + 1];
    int failure = 0;
    while (!failure && measure(listing, oldest) > most)
        if (unlinkat(dirfd(listing), oldest, 0) != 0 && errno != ENOENT) failure = errno;
    closedir(listing);
    errno = failure;
    return !failure;
}

static pl_status make_private_folder(const char *path, pl_error *error) {
    if (file_is_folder(path)) return PL_OK;
    TRY(file_make_folders(path, error));
    (void)chmod(path, 0700); /* the models may be private. Not every file system has modes */
    return PL_OK;
}

pl_status derived_create(const derived_folder *folder, const char *path, uint64_t size, whole_file *out,
                         pl_error *error) {
    if (size > folder->budget_bytes)
        return error_set(error, PL_ERR_IO, "it takes %zu MiB, and the limit for %s is %" PRIu64 " MiB",
                         ceil_div(size, 1 << 20), folder->path, folder->budget_bytes >> 20);
    if (size > limit_file_size())
        return error_set(error, PL_ERR_IO, "cannot write %s: %s", path, limit_strerror(EFBIG).text);
    TRY(make_private_folder(folder->path, error));
    (void)unlink(path); /* an older version goes before any other file */
    struct statvfs disk;
    if (!trim(folder, folder->budget_bytes - size) || statvfs(folder->path, &disk) != 0)
        return error_set(error, PL_ERR_IO, "cannot make room in %s: %s", folder->path, strerror(errno));
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (size > free_bytes / 2)
        return error_set(error, PL_ERR_IO, "it takes %zu MiB, and the disk of %s has only %" PRIu64 " MiB free",
                         ceil_div(size, 1 << 20), folder->path, free_bytes >> 20);
    return whole_file_create(out, path, size, error);
}

/* Other processes may have added files since room was made for this one. */
pl_status derived_commit(const derived_folder *folder, whole_file *f, pl_error *error) {
    f->skips_sync = true;
    TRY(whole_file_commit(f, error));
    (void)trim(folder, folder->budget_bytes);
    return PL_OK;
}

/* The budget may have been lowered since the last file was written. */
void derived_note_use(const derived_folder *folder, const file *f) {
    (void)futimens(f->fd, NULL);
    (void)trim(folder, folder->budget_bytes);
}
