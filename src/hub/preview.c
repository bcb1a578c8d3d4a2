/* Builds and checks a model's preview from the first bytes of its files. */
#include "hub/preview.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "hub/name.h"
#include "loader/preflight.h"
#include "loader/source.h"

enum { GGUF_FIRST_BYTES = 1024 };

/* Where the system has no folder for temporary files, the cache serves. */
static pl_status make_root(const remote *r, preview *p, pl_error *error) {
    const char *chosen = getenv("TMPDIR");
    const char *places[] = {chosen && *chosen ? chosen : "/tmp", r->revision.hub->cache};
    cache_path root;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        snprintf(root.text, sizeof root.text, "%.2048s/.paceline-XXXXXX", places[i]);
        if (i) TRY(cache_make_parents(root.text, error));
        if (!mkdtemp(root.text)) continue;
        p->root = root;
        return PL_OK;
    }
    return cache_cannot_write(root.text, error);
}

static cache_path place_of(const remote *r, const preview *p, const char *name) {
    cache_path path;
    snprintf(path.text, sizeof path.text, "%.2100s/%s/%.1100s", p->root.text, r->revision.repo, name);
    return path;
}

static pl_status link_small_file(const remote *r, const preview *p, const char *name, pl_error *error) {
    cache_path link = place_of(r, p, name), target;
    TRY(cache_make_parents(link.text, error));
    if (realpath(cache_snapshot_file(&r->revision, name).text, target.text) && symlink(target.text, link.text) == 0)
        return PL_OK;
    return cache_cannot_write(link.text, error);
}

/* ---- Stand-ins ---- */

typedef struct {
    const char *path;
    int fd;
} stand_in;

static pl_status take(void *user, uint64_t offset, const char *bytes, size_t length, pl_error *error) {
    const stand_in *s = user;
    return cache_write_at(s->fd, s->path, offset, bytes, length, error);
}

static pl_status fill(const remote *r, const char *name, const char *path, uint64_t from, uint64_t to,
                      pl_error *error) {
    stand_in s = {path, open(path, O_WRONLY | O_CLOEXEC)};
    if (s.fd < 0) return cache_cannot_write(path, error);
    fetch_receiver receiver = {.held = from, .end = to, .stops_at_end = true, .take = take, .user = &s};
    pl_status status = remote_fetch(r, name, &receiver, error);
    close(s.fd);
    if (status == PL_OK && receiver.held < to)
        status = error_set(error, PL_ERR_FORMAT, "the hub sent less than it listed");
    if (status != PL_OK) error_prefix(error, "%s", name);
    return status;
}

/* A file that the limit would stop is refused here, before any of it is downloaded. */
static pl_status make_empty(const char *path, const remote_file *f, pl_error *error) {
    TRY(cache_check_size_limit(f->name, f->size, error));
    TRY(cache_make_parents(path, error));
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    pl_status status = fd >= 0 && ftruncate(fd, (off_t)f->size) == 0 ? PL_OK : cache_cannot_write(path, error);
    if (fd >= 0) close(fd);
    return status;
}

static pl_status make_stand_in(const remote *r, const preview *p, const char *name, pl_error *error) {
    remote_file f;
    cache_path path = place_of(r, p, name);
    TRY(remote_describe(r, name, &f, error));
    TRY(make_empty(path.text, &f, error));
    bool is_gguf = hub_name_is_gguf(name);
    for (uint64_t held = 0, needed;;) {
        TRY(preflight_header_bytes(path.text, is_gguf, &needed, error));
        if (needed <= held) return PL_OK;
        /* GGUF does not state its header's length. Asking for a little more than is certain saves many requests. */
        if (is_gguf) needed = MIN(needed + needed / 8 + GGUF_FIRST_BYTES, f.size);
        TRY(fill(r, name, path.text, held, needed, error));
        held = needed;
    }
}

static pl_status finish_gguf(const remote *r, preview *p, pl_error *error) {
    gguf_preflight found;
    TRY(preflight_gguf(p->model.text, &found, error));
    for (const preflight_range *range = found.ranges; range < found.ranges + found.range_count; range++) {
        const char *name = range->path + strlen(place_of(r, p, "").text);
        TRY(fill(r, name, range->path, range->offset, range->offset + range->bytes, error));
    }
    return PL_OK;
}

/* The temporary folder means nothing to the user. Without it, a path reads owner/repo/FILE. */
static pl_status hide_root(const preview *p, pl_status status, pl_error *error) {
    size_t length = strlen(p->root.text);
    for (char *at; status != PL_OK && error && (at = strstr(error->message, p->root.text)) && at[length] == '/';)
        memmove(at, at + length + 1, strlen(at + length));
    return status;
}

pl_status preview_make(const remote *r, const json_t *small, const json_t *weights, const char *model, preview *out,
                       const char **failed, pl_error *error) {
    TRY(make_root(r, out, error));
    out->model = place_of(r, out, model);
    char *last = strchr(out->model.text, '\0') - 1;
    if (*last == '/') *last = '\0';
    for (size_t i = 0; i < json_array_size(small); i++)
        TRY(link_small_file(r, out, json_string_value(json_array_get(small, i)), error));
    for (size_t i = 0; i < json_array_size(weights); i++) {
        *failed = json_string_value(json_array_get(weights, i));
        TRY(make_stand_in(r, out, *failed, error));
    }
    *failed = NULL;
    return hub_name_is_gguf(model) ? hide_root(out, finish_gguf(r, out, error), error) : PL_OK;
}

pl_status preview_check(const preview *p, pl_error *error) {
    model_source *source;
    /* Any shape can be held as f32, so the verdict does not depend on --quant. */
    TRY(hide_root(p, source_open(p->model.text, &(source_options){.quant = "f32"}, &source, error), error));
    source_close(source);
    return PL_OK;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)info, (void)type, (void)place;
    return remove(path);
}

void preview_remove(const char *root) {
    if (*root) nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
