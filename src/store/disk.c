#include "store/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/os.h"

enum { LEAST_DIRECT_BYTES = 128 << 10 };

int (*disk_fault)(const char *operation);

/* Makes a call that is negative on failure and gives its errno or 0, unless disk_fault fails it first. */
#define ATTEMPT(operation, call) (disk_fault && (errno = disk_fault(operation)) ? errno : (call) < 0 ? errno : 0)

int disk_make_private_folder(const char *path) {
    struct stat info;
    int failure = ATTEMPT("mkdir", mkdir(path, S_IRWXU));
    if (failure != EEXIST) return failure;
    if (lstat(path, &info) != 0) return errno;
    if (!S_ISDIR(info.st_mode)) return ENOTDIR;
    if (info.st_uid != geteuid()) return EPERM;
    return info.st_mode & (S_IRWXG | S_IRWXO) ? ATTEMPT("chmod", chmod(path, S_IRWXU)) : 0;
}

int disk_open(const char *path, int flags, int *fd, struct stat *info) {
    int failure = ATTEMPT("open", *fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR));
    if (failure) return failure;
    failure = ATTEMPT("stat", fstat(*fd, info));
    if (!failure && (!S_ISREG(info->st_mode) || info->st_uid != geteuid())) failure = EPERM;
    if (failure) close(*fd);
    return failure;
}

static int transfer(int fd, char *bytes, size_t *done, size_t end, bool is_write) {
    while (*done < end) {
        ssize_t moved = 0;
        int failure = is_write ? ATTEMPT("write", moved = pwrite(fd, bytes + *done, end - *done, (off_t)*done))
                               : ATTEMPT("read", moved = pread(fd, bytes + *done, end - *done, (off_t)*done));
        if (failure || !moved) return failure ? failure : is_write ? ENOSPC : ENODATA;
        *done += (size_t)moved;
    }
    return 0;
}

/* Filling the kernel's page cache would take a core from the model, and memory from the pool. So the whole blocks of a
 * large file go past it, where the file system allows. */
static int transfer_all(int fd, char *bytes, size_t size, bool is_write) {
    size_t done = 0;
    if (size >= LEAST_DIRECT_BYTES && (uintptr_t)bytes % DISK_BLOCK_BYTES == 0 && os_file_set_direct(fd, true)) {
        int failure = transfer(fd, bytes, &done, size - size % DISK_BLOCK_BYTES, is_write);
        if (failure && failure != EINVAL) return failure;
        if (!os_file_set_direct(fd, false)) return errno;
    }
    return transfer(fd, bytes, &done, size, is_write);
}

int disk_read(int fd, void *bytes, size_t size) {
    return transfer_all(fd, bytes, size, false);
}

int disk_write(int fd, const void *bytes, size_t size) {
    return transfer_all(fd, (char *)bytes, size, true);
}

int disk_try_lock(int fd) {
    return ATTEMPT("lock", flock(fd, LOCK_EX | LOCK_NB));
}

int disk_find(const char *path) {
    return ATTEMPT("find", access(path, F_OK));
}

int disk_touch(const char *path) {
    return ATTEMPT("touch", utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW));
}

int disk_rename(const char *from, const char *to) {
    return ATTEMPT("rename", rename(from, to));
}

int disk_remove(const char *path) {
    return ATTEMPT("remove", unlink(path));
}

int disk_list(const char *path, int (*visit)(void *user, const char *name, const struct stat *info), void *user) {
    DIR *folder = NULL;
    int failure = ATTEMPT("list", (folder = opendir(path)) ? 0 : -1);
    if (!folder) return failure;
    while (!failure) {
        errno = 0;
        const struct dirent *item = readdir(folder);
        if (!item) {
            failure = errno;
            break;
        }
        struct stat info;
        if (fstatat(dirfd(folder), item->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            failure = errno == ENOENT ? 0 : errno;
        else if (S_ISREG(info.st_mode))
            failure = visit(user, item->d_name, &info);
    }
    closedir(folder);
    return failure;
}
