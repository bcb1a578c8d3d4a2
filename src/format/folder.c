#include "format/folder.h"

#include <string.h>

#include "base/text_file.h"

enum { MAX_CHECKED_BYTES = 64 << 20 };

pl_status refuse_lfs_pointer(const file *f, pl_error *error) {
    static const char signature[] = "version https://git-lfs";
    char start[sizeof signature - 1];
    if (f->size < sizeof start || f->size > 1024) return PL_OK;
    TRY(file_read_at(f, 0, start, sizeof start, error));
    if (memcmp(start, signature, sizeof start) != 0) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "%s is a Git LFS pointer, not the file itself; run `git lfs pull` beside it",
                     f->path);
}

pl_status folder_find_file(const char *folder, const char *name, char path[PATH_MAX], bool *found, pl_error *error) {
    TRY(file_join(folder, name, path, error));
    *found = file_exists(path);
    if (!*found) return PL_OK;
    file f;
    TRY(file_open(path, &f, error));
    pl_status status = refuse_lfs_pointer(&f, error);
    file_close(&f);
    return status;
}

/* A file in another encoding would otherwise be blamed on its syntax. Replaces the error if that is the cause. */
static void blame_encoding(const char *path, pl_error *error) {
    buf text = {0};
    if (file_read_all(path, MAX_CHECKED_BYTES, &text, NULL) == PL_OK)
        (void)text_file_check(path, buf_string(&text), PL_ERR_FORMAT, error);
    buf_free(&text);
}

pl_status folder_read_json(const char *folder, const char *name, json_t **out, pl_error *error) {
    char path[PATH_MAX];
    bool found;
    *out = NULL;
    TRY(folder_find_file(folder, name, path, &found, error));
    if (!found) return PL_OK;
    pl_status status = json_read_file(path, out, error);
    if (status == PL_ERR_FORMAT) blame_encoding(path, error);
    TRY(status);
    if (json_is_object(*out)) return PL_OK;
    json_decref(*out);
    *out = NULL;
    return error_set(error, PL_ERR_FORMAT, "%s does not hold a JSON object", path);
}
