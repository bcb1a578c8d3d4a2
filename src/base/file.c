#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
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
    *out = (file){.fd = fd, .size = (uint64_t)info.st_size, .path = mem_strdup(path)};
    if (out->path) return PL_OK;
    close(fd);
    return error_no_memory(error);
}

void file_close(file *f) {
    if (f->path) close(f->fd);
    mem_free(f->path);
    *f = (file){0};
}

pl_status file_read_at(const file *f, uint64_t offset, void *out, size_t length, pl_error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(f->fd, (char *)out + done, length - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return cannot_read(f->path, error);
        if (got == 0) return error_set(error, PL_ERR_FORMAT, "%s is cut short; download or copy it again", f->path);
        done += (size_t)got;
    }
    return PL_OK;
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

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}
