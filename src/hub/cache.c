#include "hub/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "format/whole_file.h"

static cache_path repo_folder(const revision *r, const char *under) {
    cache_path path;
    int owner = (int)strcspn(r->repo, "/");
    snprintf(path.text, sizeof path.text, "%s/%smodels--%.*s--%.200s/", r->hub->cache, under, owner, r->repo,
             r->repo + owner + 1);
    return path;
}

cache_path cache_locate(const revision *r, const char *format, ...) {
    cache_path path = repo_folder(r, "");
    size_t length = strlen(path.text);
    va_list args;
    va_start(args, format);
    vsnprintf(path.text + length, sizeof path.text - length, format, args);
    va_end(args);
    return path;
}

cache_path cache_snapshot_file(const revision *r, const char *name) {
    int length = (int)strlen(name);
    if (length && name[length - 1] == '/') length--;
    return cache_locate(r, "snapshots/%s%s%.*s", r->commit, length ? "/" : "", length, name);
}

cache_path cache_lock_file(const revision *r, const char *hash) {
    cache_path path = repo_folder(r, ".locks/");
    size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof path.text - length, "%s.lock", hash);
    return path;
}

bool cache_is_hash(const char *text, size_t digits) {
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool cache_read_ref(revision *r, const char *ref) {
    if (cache_is_hash(ref, COMMIT_DIGITS)) {
        memcpy(r->commit, ref, sizeof r->commit);
        return file_is_folder(cache_snapshot_file(r, "").text);
    }
    buf text = {0};
    bool found = file_read_all(cache_locate(r, "refs/%s", ref).text, COMMIT_DIGITS + 2, &text, NULL) == PL_OK;
    snprintf(r->commit, sizeof r->commit, "%s", buf_text(&text));
    buf_free(&text);
    return found && cache_is_hash(r->commit, COMMIT_DIGITS);
}

pl_status cache_write_ref(const revision *r, const char *ref, pl_error *error) {
    revision old = *r;
    if (cache_read_ref(&old, ref) && strcmp(old.commit, r->commit) == 0) return PL_OK;
    return cache_write_file(cache_locate(r, "refs/%s", ref).text, r->commit, error);
}

pl_status cache_check_size_limit(const char *name, uint64_t size, pl_error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || size <= limit.rlim_cur) return PL_OK;
    return error_set(error, PL_ERR_IO,
                     "%s has %" PRIu64 " bytes, over the file-size limit of %" PRIu64
                     " (ulimit -f); raise the limit, and the same command carries on",
                     name, size, (uint64_t)limit.rlim_cur);
}

pl_status cache_write_at(int fd, const char *path, uint64_t offset, const char *bytes, size_t length, pl_error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t wrote = pwrite(fd, bytes + done, length - done, (off_t)(offset + done));
        if (wrote < 0) return cache_cannot_write(path, error);
        done += (size_t)wrote;
    }
    return PL_OK;
}

pl_status cache_cannot_write(const char *path, pl_error *error) {
    if (errno == EFBIG)
        return error_set(error, PL_ERR_IO, "the file-size limit (ulimit -f, or the file system's) is too low for %s",
                         path);
    return error_set(error, PL_ERR_IO, "%s (HF_HOME moves the cache): cannot write %s", strerror(errno), path);
}

static pl_status with_remedy(pl_status status, pl_error *error) {
    if (status == PL_ERR_IO) error_prefix(error, "HF_HOME moves the cache");
    return status;
}

pl_status cache_make_parents(const char *path, pl_error *error) {
    cache_path folder;
    snprintf(folder.text, sizeof folder.text, "%.*s", (int)(strrchr(path, '/') - path), path);
    return with_remedy(file_make_folders(folder.text, error), error);
}

pl_status cache_write_file(const char *path, const char *text, pl_error *error) {
    TRY(cache_make_parents(path, error));
    return with_remedy(whole_file_save(path, text, strlen(text), error), error);
}
