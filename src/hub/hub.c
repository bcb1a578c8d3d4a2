/* Finds a model in the cache, and turns to the hub when it is not there. */
#include "hub/hub.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "hub/preview.h"
#include "hub/pull.h"
#include "hub/select.h"

enum { CHOICE_LIFETIME_SECONDS = 24 * 3600 };

pl_status hub_create(const hub_options *options, hub **out, pl_error *error) {
    hub *h = *out = mem_zalloc(1, sizeof *h);
    if (!h) return error_no_memory(error);
    h->options = *options;
    pl_status status = hub_read_settings(h, error);
    if (status == PL_OK) return PL_OK;
    hub_destroy(h);
    *out = NULL;
    return status;
}

void hub_destroy(hub *h) {
    if (h) fetch_close(h);
    mem_free(h);
}

/* ---- From the cache ---- */

typedef enum { CACHED_NOT, CACHED_LOADABLE, CACHED_WHOLE } cached_state;

typedef struct {
    revision revision;
    cache_path path;
    char lacks[MAX_FILE_NAME + 1]; /* with CACHED_LOADABLE, a file that another program left out */
} cached_model;

static pl_status need_cached(void *user, const char *name, file_role role, pl_error *error) {
    (void)error;
    cached_model *found = user;
    if (file_exists(cache_snapshot_file(&found->revision, name).text)) return PL_OK;
    if (role != FILE_OPTIONAL) return PL_ERR_IO;
    snprintf(found->lacks, sizeof found->lacks, "%s", name);
    return PL_OK;
}

/* Takes over `files`. */
static bool select_cached(json_t *files, const hub_name *name, cached_model *found) {
    const char *model;
    *found->lacks = '\0';
    bool whole = select_model_files(&found->revision, files, name, need_cached, found, &model, NULL) == PL_OK;
    if (whole) found->path = cache_snapshot_file(&found->revision, model);
    json_decref(files);
    return whole;
}

static cached_state find_cached(hub *h, const hub_name *name, cached_model *found) {
    revision *r = &found->revision;
    *r = (revision){.hub = h, .repo = name->repo};
    if (!cache_read_ref(r, name->revision)) return CACHED_NOT;
    if (!select_cached(listing_read_cached(r), name, found) &&
        !(name->takes_any_cached && select_cached(listing_of_snapshot(r), name, found)))
        return CACHED_NOT;
    return *found->lacks ? CACHED_LOADABLE : CACHED_WHOLE;
}

/* Whether the cache's folder models--OWNER--REPO holds the model that `text` names without its owner. */
static bool folder_holds(hub *h, const char *folder, const char *text, hub_name *out) {
    static const char start[] = "models--";
    const char *owner = strncmp(folder, start, strlen(start)) == 0 ? folder + strlen(start) : NULL;
    const char *dashes = owner ? strstr(owner, "--") : NULL;
    size_t length = strcspn(text, ":@");
    if (!dashes || strlen(dashes + 2) != length || strncasecmp(dashes + 2, text, length) != 0) return false;
    char full[1024];
    snprintf(full, sizeof full, "%.*s/%s%.500s", (int)(dashes - owner), owner, dashes + 2, text + length);
    if (!hub_name_parse(full, out)) return false;
    out->takes_any_cached = true;
    return cache_read_ref(&(revision){.hub = h, .repo = out->repo}, out->revision);
}

pl_status hub_complete_name(hub *h, const char *text, hub_name *out, pl_error *error) {
    size_t count = 0;
    hub_name other;
    DIR *cache = opendir(h->cache);
    for (const struct dirent *entry; cache && count < 2 && (entry = readdir(cache));)
        count += folder_holds(h, entry->d_name, text, count ? &other : out);
    if (cache) closedir(cache);
    if (count > 1)
        return error_set(error, PL_ERR_INVALID, "both %s and %s are cached; name the owner", out->repo, other.repo);
    return count ? PL_OK : error_set(error, PL_ERR_IO, "no model named %s is cached", text);
}

bool hub_name_head(hub *h, const char *path, hub_name *out) {
    size_t start = strlen(h->cache);
    char folder[sizeof out->repo];
    revision r = {.hub = h, .repo = out->repo};
    int end = 0;
    if (strncmp(path, h->cache, start) != 0 ||
        sscanf(path + start, "/models--%199[^/]/snapshots/%40[0-9a-f]%n", folder, r.commit, &end) != 2)
        return false;
    const char *dashes = strstr(folder, "--");
    if (!dashes) return false;
    *out = (hub_name){0};
    snprintf(out->repo, sizeof out->repo, "%.*s/%.100s", (int)MIN(dashes - folder, 98), folder, dashes + 2);
    snprintf(out->revision, sizeof out->revision, "%s", r.commit);
    json_t *files = h->offline ? listing_of_snapshot(&r) : listing_read_cached(&r);
    const char *head = select_head(files, path + start + end);
    bool found = head && snprintf(out->file, sizeof out->file, "%s", head) < (int)sizeof out->file;
    json_decref(files);
    return found;
}

/* ---- From the cache, or else the hub ---- */

pl_status hub_get(hub *h, const hub_name *name, bool refresh, hub_model *out, pl_error *error) {
    *out = (hub_model){0};
    cached_model found;
    refresh = refresh && !h->offline;
    cached_state cached = find_cached(h, name, &found);
    hub_name wanted = *name;
    /* A refresh by the bare name is of the quant that is cached, and not of the default one. */
    if (cached != CACHED_NOT && name->takes_any_cached && !*name->file && hub_name_is_gguf(found.path.text))
        snprintf(wanted.file, sizeof wanted.file, "%s",
                 found.path.text + strlen(cache_snapshot_file(&found.revision, "").text) + 1);
    if (refresh || cached != CACHED_WHOLE) {
        pl_status status = pull_model(h, &wanted, refresh, out, error);
        if (status == PL_OK) return PL_OK;
        if (refresh || cached == CACHED_NOT) {
            bool is_there = status == PL_ERR_UNSUPPORTED || status == PL_ERR_FORMAT;
            error_prefix(error,
                         refresh    ? "cannot pull %s"
                         : is_there ? "cannot use %s"
                                    : "%s is not a local path or a cached model",
                         name->repo);
            return status;
        }
        notice_send(&h->options.notices, "the cached %s lacks %s, which cannot be downloaded now", name->repo,
                    found.lacks);
    }
    out->path = mem_strdup(found.path.text);
    return out->path ? PL_OK : error_no_memory(error);
}

/* ---- A list of choices ---- */

static cache_path choice_mark(hub *h, const char *repo) {
    return cache_locate(&(revision){.hub = h, .repo = repo}, ".paceline-default");
}

/* Where to start in the list: at a cached model, if that or a later one was chosen lately. */
static size_t remembered_start(hub *h, const char *const *repos, size_t count) {
    size_t first_cached = count;
    for (size_t i = 0; i < count; i++) {
        hub_name name;
        cached_model found;
        struct stat mark;
        if (!hub_name_parse(repos[i], &name) || find_cached(h, &name, &found) == CACHED_NOT) continue;
        first_cached = MIN(first_cached, i);
        if (stat(choice_mark(h, repos[i]).text, &mark) == 0 && time(NULL) - mark.st_mtime < CHOICE_LIFETIME_SECONDS)
            return first_cached;
    }
    return 0;
}

pl_status hub_get_first(hub *h, const char *const *repos, size_t count, bool refresh, size_t *chosen, hub_model *out,
                        pl_error *error) {
    size_t start = refresh ? 0 : remembered_start(h, repos, count);
    pl_error cause = {0};
    for (*chosen = start; *chosen < count; ++*chosen) {
        hub_name name;
        if (!hub_name_parse(repos[*chosen], &name)) continue;
        bool could_ask = !h->offline && !h->unreachable;
        pl_error refusal;
        if (hub_get(h, &name, refresh, out, &refusal) == PL_OK) {
            if (*chosen == start || h->offline) return PL_OK;
            notice_send(&h->options.notices, "passed over %zu preferred model%s; %s", *chosen - start,
                        *chosen - start > 1 ? "s" : "", cause.message);
            cache_write_file(choice_mark(h, name.repo).text, "", NULL); /* a read-only cache only costs time */
            return PL_OK;
        }
        if (could_ask || *chosen == start) cause = refusal;
    }
    return error_set(error, PL_ERR_IO, "none of the default models can be had, so name one with -m; %s", cause.message);
}
