#include "hub/cache.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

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
    return cache_locate(r, "snapshots/%s%s%s", r->commit, *name ? "/" : "", name);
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

bool cache_is_safe_name(const char *name) {
    if (!name || strlen(name) > MAX_FILE_NAME) return false;
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\\') return false;
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) return false;
        part += length;
        if (!*part) return true;
    }
}

bool cache_read_ref(revision *r) {
    buf text = {0};
    bool found = file_read_all(cache_locate(r, "refs/main").text, COMMIT_DIGITS + 2, &text, NULL) == PL_OK;
    snprintf(r->commit, sizeof r->commit, "%s", buf_text(&text));
    buf_free(&text);
    return found && cache_is_hash(r->commit, COMMIT_DIGITS);
}

pl_status cache_cannot_write(const char *path, pl_error *error) {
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
