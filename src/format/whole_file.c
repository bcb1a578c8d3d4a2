#include "format/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/limit.h"
#include "base/mem.h"
#include "base/os.h"

static pl_status cannot_write(const whole_file *f, pl_error *error) {
    return error_set(error, PL_ERR_IO, "cannot write %s: %s", f->path, limit_strerror(errno).text);
}

static int open_nameless(const char *path) {
    char *copy = mem_strdup(path);
    int fd = copy ? os_file_open_unnamed(dirname(copy)) : -1;
    mem_free(copy);
    return fd;
}

pl_status whole_file_create(whole_file *f, const char *path, uint64_t size, pl_error *error) {
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return error_set(error, PL_ERR_IO, "cannot write %s: not a regular file", path);
    buf partial = {0};
    buf_printf(&partial, "%s.%ld.partial", path, (long)getpid());
    *f = (whole_file){.path = mem_strdup(path), .partial_path = buf_take(&partial)};
    if (!f->path || !f->partial_path) return error_no_memory(error);

    f->fd = open_nameless(path);
    if (f->fd < 0) {
        f->fd = open(f->partial_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (f->fd < 0) return cannot_write(f, error);
        f->named = true;
    }
    f->open = true;
    if (!os_file_reserve(f->fd, size) && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return cannot_write(f, error);
    return PL_OK;
}

pl_status whole_file_write(whole_file *f, const void *data, size_t length, pl_error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t written = write(f->fd, (const char *)data + done, length - done);
        if (written < 0 && errno != EINTR) return cannot_write(f, error);
        if (written > 0) done += (size_t)written;
    }
    return PL_OK;
}

pl_status whole_file_write_at(const whole_file *f, uint64_t offset, const void *data, size_t length, pl_error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t written = pwrite(f->fd, (const char *)data + done, length - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR) return cannot_write(f, error);
        if (written > 0) done += (size_t)written;
    }
    return PL_OK;
}

pl_status whole_file_commit(whole_file *f, pl_error *error) {
    if (!f->skips_sync && fsync(f->fd) != 0) return cannot_write(f, error);
    if (!f->named) { /* a link cannot replace a file, so go by way of the partial name */
        if (!os_file_link(f->fd, f->partial_path)) return cannot_write(f, error);
        f->named = true;
    }
    if (rename(f->partial_path, f->path) != 0) return cannot_write(f, error);
    f->named = false;
    return PL_OK;
}

void whole_file_close(whole_file *f) {
    if (f->open) close(f->fd);
    if (f->named) unlink(f->partial_path);
    mem_free(f->path);
    mem_free(f->partial_path);
    *f = (whole_file){0};
}

pl_status whole_file_save(const char *path, const void *data, size_t length, pl_error *error) {
    whole_file f = {0};
    pl_status status = whole_file_create(&f, path, length, error);
    if (status == PL_OK) status = whole_file_write(&f, data, length, error);
    if (status == PL_OK) status = whole_file_commit(&f, error);
    whole_file_close(&f);
    return status;
}
