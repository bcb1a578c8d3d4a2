#include "hub/hub.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "hub/download.h"
#include "hub/fetch.h"
#include "hub/select.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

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

/* The length of the owner, repository or quant at the start of `text`; 0 if there is none. */
static size_t name_part(const char *text) {
    return *text == '.' || *text == '-' ? 0 : strspn(text, NAME_CHARACTERS);
}

bool hub_name_parse(const char *text, hub_name *out) {
    static const char *const prefixes[] = {"https://", "huggingface.co/", "hf.co/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0) text += strlen(prefixes[i]);
    *out = (hub_name){0};
    size_t owner = name_part(text), repo = owner && text[owner] == '/' ? name_part(text + owner + 1) : 0;
    if (!repo || owner + 1 + repo >= sizeof out->repo) return false;
    memcpy(out->repo, text, owner + 1 + repo);
    const char *rest = text + owner + 1 + repo;
    size_t quant = *rest == ':' ? name_part(rest + 1) : 0;
    if (*rest && (!quant || rest[1 + quant] || quant >= sizeof out->quant)) return false;
    if (quant && strcmp(rest, ":latest") != 0) memcpy(out->quant, rest + 1, quant);
    return !strstr(out->repo, "--") && !strstr(out->repo, "..");
}

/* ---- From the cache ---- */

typedef enum { CACHED_NOT, CACHED_LOADABLE, CACHED_WHOLE } cached_state;

typedef struct {
    revision revision;
    const char *lacks; /* a file that the model loads without */
} cache_check;

static pl_status need_cached(void *user, const char *name, bool essential, pl_error *error) {
    (void)error;
    cache_check *check = user;
    if (file_exists(cache_snapshot_file(&check->revision, name).text)) return PL_OK;
    if (essential) return PL_ERR_IO;
    check->lacks = name;
    return PL_OK;
}

/* With CACHED_LOADABLE, `lacks` names a file that another program left out. */
static cached_state find_cached(hub *h, const hub_name *name, cache_path *path, const char **lacks) {
    cache_check check = {.revision = {.hub = h, .repo = name->repo}};
    if (!cache_read_ref(&check.revision)) return CACHED_NOT;
    json_t *files = listing_read_cached(&check.revision);
    pl_status status = select_model_files(&check.revision, files, name, need_cached, &check, path, NULL);
    json_decref(files);
    *lacks = check.lacks;
    return status != PL_OK ? CACHED_NOT : check.lacks ? CACHED_LOADABLE : CACHED_WHOLE;
}

/* ---- From the hub ---- */

typedef struct {
    revision revision;
    json_t *files;
    bool verify;
} pull_job;

static pl_status need_downloaded(void *user, const char *name, bool essential, pl_error *error) {
    (void)essential;
    const pull_job *job = user;
    return download_file(&job->revision, name, json_object_get(job->files, name), job->verify, error);
}

/* The ref moves last, so that an interrupted update leaves the old revision in use. */
static pl_status pull(hub *h, const hub_name *name, bool verify, cache_path *path, pl_error *error) {
    if (h->offline) return error_set(error, PL_ERR_IO, "downloads are off (HF_HUB_OFFLINE or --offline)");
    if (h->unreachable) return error_set(error, PL_ERR_IO, "cannot reach %s", h->endpoint);
    pull_job job = {.revision = {.hub = h, .repo = name->repo}, .verify = verify};
    const revision *r = &job.revision;
    revision old = *r;
    pl_status status = listing_fetch(&job.revision, &job.files, error);
    if (status == PL_OK) status = select_model_files(r, job.files, name, need_downloaded, &job, path, error);
    if (status == PL_OK) status = listing_keep(r, job.files, error);
    if (status == PL_OK && !(cache_read_ref(&old) && strcmp(old.commit, r->commit) == 0))
        status = cache_write_file(cache_locate(r, "refs/main").text, r->commit, error);
    json_decref(job.files);
    return status;
}

pl_status hub_get(hub *h, const hub_name *name, bool refresh, char **path, pl_error *error) {
    cache_path found;
    const char *lacks;
    refresh = refresh && !h->offline;
    cached_state cached = refresh ? CACHED_NOT : find_cached(h, name, &found, &lacks);
    pl_status status = cached == CACHED_WHOLE ? PL_OK : pull(h, name, refresh, &found, error);
    if (status != PL_OK && cached == CACHED_LOADABLE) {
        notice_send(&h->options.notices, "the cached %s lacks %s, which cannot be downloaded now", name->repo, lacks);
    } else if (status != PL_OK) {
        error_prefix(error, refresh ? "cannot pull %s" : "%s is not a local path or a cached model", name->repo);
        return status;
    }
    *path = mem_strdup(found.text);
    return *path ? PL_OK : error_no_memory(error);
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
        cache_path path;
        const char *lacks;
        struct stat mark;
        if (!hub_name_parse(repos[i], &name) || find_cached(h, &name, &path, &lacks) == CACHED_NOT) continue;
        first_cached = MIN(first_cached, i);
        if (stat(choice_mark(h, repos[i]).text, &mark) == 0 && time(NULL) - mark.st_mtime < CHOICE_LIFETIME_SECONDS)
            return first_cached;
    }
    return 0;
}

pl_status hub_get_first(hub *h, const char *const *repos, size_t count, bool refresh, size_t *chosen, char **path,
                        pl_error *error) {
    size_t start = refresh ? 0 : remembered_start(h, repos, count);
    pl_error cause = {0};
    for (*chosen = start; *chosen < count; ++*chosen) {
        hub_name name;
        if (!hub_name_parse(repos[*chosen], &name)) continue;
        bool could_ask = !h->offline && !h->unreachable;
        pl_error refusal;
        if (hub_get(h, &name, refresh, path, &refusal) == PL_OK) {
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
