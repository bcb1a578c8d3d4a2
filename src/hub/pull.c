/* The steps of a download. Each may refuse the model, and those that cost least come first. */
#include "hub/pull.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "hub/download.h"
#include "hub/preview.h"
#include "hub/select.h"
#include "loader/preflight.h"

typedef struct {
    remote remote;
    const hub_name *name;
    hub_purpose purpose;
    bool verify;
    json_t *small, *weights;        /* the names of the files that were selected */
    char failed[MAX_FILE_NAME + 1]; /* the file that could not be had */
} pull_job;

static pl_status download(pull_job *job, const char *name, pl_error *error) {
    pl_status status = download_file(&job->remote, name, job->verify, error);
    if (status != PL_OK) snprintf(job->failed, sizeof job->failed, "%s", name);
    return status;
}

/* Small files are downloaded at once; weights are only noted. */
static pl_status need_file(void *user, const char *name, file_role role, pl_error *error) {
    pull_job *job = user;
    if (role == FILE_OPTIONAL && remote_lacks(&job->remote, name)) return PL_OK;
    if (json_array_append_new(role == FILE_WEIGHTS ? job->weights : job->small, json_string(name)) != 0)
        return error_no_memory(error);
    if (role == FILE_WEIGHTS) return PL_OK;
    TRY(download(job, name, error));
    if (role != FILE_CONFIG || job->purpose == HUB_FOR_TOKENIZER) return PL_OK;
    cache_path folder = cache_snapshot_file(&job->remote.revision, job->name->folder);
    if (hub_takes_head(job->purpose) && preflight_is_head(folder.text)) return PL_OK;
    if (job->purpose != HUB_FOR_HEAD) return preflight_config(folder.text, error);
    return error_set(error, PL_ERR_UNSUPPORTED, "config.json describes no draft head");
}

static bool has_weights(const pull_job *job) {
    for (size_t i = 0; i < json_array_size(job->weights); i++)
        if (!download_is_cached(&job->remote, json_string_value(json_array_get(job->weights, i)))) return false;
    return true;
}

static pl_status keep_paths(const char *path, const char *preview_root, hub_model *out, pl_error *error) {
    *out = (hub_model){mem_strdup(path), preview_root ? mem_strdup(preview_root) : NULL};
    if (out->path && (out->preview || !preview_root)) return PL_OK;
    hub_model_free(out);
    return error_no_memory(error);
}

static pl_status judge(const pull_job *job, const preview *p, const char *model, pl_error *error) {
    if (hub_takes_head(job->purpose) && preflight_is_head(p->model.text)) return PL_OK;
    if (job->purpose != HUB_FOR_HEAD) return preview_check(p, error);
    return error_set(error, PL_ERR_UNSUPPORTED, "%s is no draft head", model);
}

/* Refuses the model by its headers. For a caller that wants no more than those, fills `out`. */
static pl_status check_headers(pull_job *job, const char *model, hub_model *out, pl_error *error) {
    preview p = {0};
    const char *failed = NULL;
    pl_status status = preview_make(&job->remote, job->small, job->weights, model, &p, &failed, error);
    if (failed) snprintf(job->failed, sizeof job->failed, "%s", failed);
    if (status == PL_OK) status = judge(job, &p, model, error);
    if (status == PL_OK && job->purpose == HUB_FOR_HEADERS) status = keep_paths(p.model.text, p.root.text, out, error);
    if (!out->preview) preview_remove(p.root.text);
    return status;
}

/* The ref moves last, so that an interrupted update leaves the old revision in use. */
static pl_status pull_revision(pull_job *job, hub_model *out, pl_error *error) {
    const remote *r = &job->remote;
    json_array_clear(job->small);
    json_array_clear(job->weights);
    const char *model;
    TRY(select_model_files(&r->revision, r->files, job->name, need_file, job, &model, error));
    if (job->purpose != HUB_FOR_TOKENIZER && !has_weights(job)) TRY(check_headers(job, model, out, error));
    if (out->preview) return PL_OK;
    for (size_t i = 0; i < json_array_size(job->weights); i++)
        TRY(download(job, json_string_value(json_array_get(job->weights, i)), error));
    if (!r->names_only) TRY(listing_keep(&r->revision, r->files, error));
    TRY(cache_write_ref(&r->revision, r->ref, error));
    return keep_paths(cache_snapshot_file(&r->revision, model).text, NULL, out, error);
}

pl_status pull_model(hub *h, const hub_name *name, bool verify, hub_model *out, pl_error *error) {
    if (h->offline) return error_set(error, PL_ERR_IO, "downloads are off (HF_HUB_OFFLINE or --offline)");
    if (h->unreachable) return error_set(error, PL_ERR_IO, "cannot reach %s", h->endpoint);
    pull_job job = {
        .remote = {.revision = {.hub = h, .repo = name->repo}, .ref = name->revision},
        .name = name,
        .purpose = h->options.purpose,
        .verify = verify,
        .small = json_array(),
        .weights = json_array(),
    };
    pl_status status = job.small && job.weights ? remote_open(&job.remote, error) : error_no_memory(error);
    if (status == PL_OK) status = pull_revision(&job, out, error);
    bool not_as_listed = *job.failed && (status == PL_ERR_FORMAT || h->last_code == 404);
    if (not_as_listed && remote_follow(&job.remote, job.failed)) status = pull_revision(&job, out, error);
    json_decref(job.remote.files);
    json_decref(job.small);
    json_decref(job.weights);
    return status;
}
