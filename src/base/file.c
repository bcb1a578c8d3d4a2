#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/mem.h"

static pl_status cannot_read(const char *path, pl_error *error) {
    return error_set(error, PL_ERR_IO, "cannot read %s: %s", path, strerror(errno));
}

pl_status file_open(const char *path, file *out, pl_error *error) {
    *out = (file){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return cannot_read(path, error);
    struct stat info;
    if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode)) {
        close(fd);
        return error_set(error, PL_ERR_IO, "cannot read %s: not a regular file", path);
    }
    *out = (file){.fd = fd, .size = (uint64_t)info.st_size, .path = mem_strdup(path), .opened = info};
    if (out->path) return PL_OK;
    close(fd);
    return error_no_memory(error);
}

void file_close(file *f) {
    if (f->path) close(f->fd);
    mem_free(f->path);
    *f = (file){0};
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static pl_status has_changed(const file *f, pl_error *error) {
    return error_set(error, PL_ERR_IO, "%s changed while it was being read; try again once it is complete", f->path);
}

/* A writer can put the modification time back, as `cp -p` does, but not the change time. That one also moves when the
 * file gains or loses a name, as when another is renamed over it, which leaves the open file whole. */
pl_status file_check_unchanged(const file *f, pl_error *error) {
    struct stat now;
    if (fstat(f->fd, &now) != 0) return cannot_read(f->path, error);
    const struct stat *then = &f->opened;
    bool same = now.st_size == then->st_size && same_time(now.st_mtim, then->st_mtim) &&
                (same_time(now.st_ctim, then->st_ctim) || now.st_nlink != then->st_nlink);
    return same ? PL_OK : has_changed(f, error);
}

pl_status file_check_in_place(const file *f, pl_error *error) {
    return file_is_at(&f->opened, f->path) ? file_check_unchanged(f, error) : has_changed(f, error);
}

pl_status file_read_unchecked(const file *f, uint64_t offset, void *out, size_t length, pl_error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(f->fd, (char *)out + done, length - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return cannot_read(f->path, error);
        if (got == 0) return error_set(error, PL_ERR_FORMAT, "%s is cut short; download or copy it again", f->path);
        done += (size_t)got;
    }
    return PL_OK;
}

pl_status file_read_at(const file *f, uint64_t offset, void *out, size_t length, pl_error *error) {
    TRY(file_read_unchecked(f, offset, out, length, error));
    return file_check_unchanged(f, error);
}

file_stamp file_stamp_of(const file *f) {
    const struct stat *s = &f->opened;
    return (file_stamp){f->size,           s->st_ino,         s->st_mtim.tv_sec, s->st_mtim.tv_nsec,
                        s->st_ctim.tv_sec, s->st_ctim.tv_nsec};
}

/* Linux's tick is at most 10 ms. A file system that keeps only whole seconds may keep only even ones. */
void file_await_stamp(const file *f) {
    struct timespec now, changed = f->opened.st_ctim, tick = {.tv_nsec = 30000000};
    if (!changed.tv_nsec) tick.tv_sec = 2;
    clock_gettime(CLOCK_REALTIME, &now);
    double age_s = difftime(now.tv_sec, changed.tv_sec) + (double)(now.tv_nsec - changed.tv_nsec) / 1e9;
    if (age_s > (double)tick.tv_sec + (double)tick.tv_nsec / 1e9) return;
    while (nanosleep(&tick, &tick) != 0 && errno == EINTR) continue;
}

/* Linux cuts a request to read ahead down to the disk's largest transfer, so it is made in pieces. */
void file_advise(const file *f, uint64_t offset, uint64_t length, file_advice advice) {
    bool reads = advice == FILE_NEEDED_SOON;
    for (uint64_t done = 0, piece = reads ? 1 << 20 : length; done < length; done += piece)
        (void)posix_fadvise(f->fd, (off_t)(offset + done), (off_t)MIN(piece, length - done),
                            reads ? POSIX_FADV_WILLNEED : POSIX_FADV_DONTNEED);
}

pl_status file_read_fd(int fd, const char *name, size_t limit, buf *out, pl_error *error) {
    char chunk[65536];
    for (size_t total = 0;;) {
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return cannot_read(name, error);
        total += (size_t)got;
        if (total > limit) return error_set(error, PL_ERR_INVALID, "%s is larger than %zu bytes", name, limit);
        buf_append(out, chunk, (size_t)got);
        if (out->failed) return error_no_memory(error);
        if (got == 0) return PL_OK;
    }
}

pl_status file_read_all(const char *path, size_t limit, buf *out, pl_error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return cannot_read(path, error);
    pl_status status = file_read_fd(fd, path, limit, out, error);
    close(fd);
    return status;
}

pl_status file_join(const char *folder, const char *name, char out[PATH_MAX], pl_error *error) {
    if (snprintf(out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX) return PL_OK;
    return error_set(error, PL_ERR_IO, "the path of %s is too long", name);
}

pl_status file_make_folders(const char *path, pl_error *error) {
    char part[PATH_MAX];
    for (size_t end = 1; end <= strlen(path) && end < sizeof part; end++) {
        if (path[end] && path[end] != '/') continue;
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        if (!file_is_folder(part) && mkdir(part, 0777) != 0 && errno != EEXIST)
            return error_set(error, PL_ERR_IO, "cannot make the folder %s: %s", part, strerror(errno));
    }
    return file_is_folder(path) ? PL_OK : error_set(error, PL_ERR_IO, "'%s' is not a folder", path);
}

bool file_is_at(const struct stat *info, const char *path) {
    struct stat there;
    return stat(path, &there) == 0 && there.st_dev == info->st_dev && there.st_ino == info->st_ino;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}
