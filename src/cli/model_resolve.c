/* Looks for a model on disk, in the Hugging Face cache and on the hub, and shows a download's progress. */
#include "cli/model_resolve.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "cli/model_word.h"

static const char *const default_models[] = {
    "Qwen/Qwen3-0.6B",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
};

/* How much of the current file had arrived when it was first reported, and when. The rate is measured from there. */
typedef struct {
    uint64_t total, first_done;
    int64_t first_us;
} download_meter;

static void show_download(void *user, const char *name, uint64_t done, uint64_t total) {
    download_meter *meter = user;
    int64_t now = clock_now_us();
    if (total != meter->total || done < meter->first_done) *meter = (download_meter){total, done, now};
    double rate = (double)(done - meter->first_done) / (double)MAX(now - meter->first_us, 1);
    char sizes[80];
    snprintf(sizes, sizeof sizes, "%.1f/%.1f MB  %.1f MB/s", (double)done / 1e6, (double)total / 1e6, rate);
    cli_progress(sizes, (double)done / (double)total, name);
}

/* "models/x.gguf" has the form of a hub name, but is a mistyped path. `why_not` is the errno from looking for it. */
static pl_status read_name(hub *h, const model_flags *flags, int why_not, hub_name *name, pl_error *error) {
    const char *text = flags->name;
    bool is_address = hub_name_has_host(text);
    pl_status status = PL_ERR_IO;
    if (is_address || !model_word_names_weights(text))
        status = hub_name_parse(text, name) ? PL_OK : hub_complete_name(h, text, name, error);
    else if (!model_word_starts_in_folder(text) && hub_name_parse(text, name) && *name->file)
        status = PL_OK;
    if (status == PL_ERR_IO && (is_address || strstr(text, "://")))
        return error_set(error, is_address ? PL_ERR_INVALID : PL_ERR_IO,
                         "%s is not the address of a model on Hugging Face", text);
    if (status == PL_ERR_IO)
        return error_set(error, PL_ERR_IO,
                         "cannot open %s: %s (a model is a GGUF file, a folder, owner/repo on Hugging Face, or the "
                         "name of a cached one)",
                         text, strerror(why_not));
    if (status != PL_OK || !flags->hf_file) return status;
    if (!*flags->hf_file || strlen(flags->hf_file) >= sizeof name->file)
        return error_set(error, PL_ERR_INVALID, "--hf-file is empty or too long");
    snprintf(name->file, sizeof name->file, "%s", flags->hf_file);
    return PL_OK;
}

static pl_status get_named(hub *h, const model_flags *flags, int why_not, hub_model *model, char **shown,
                           pl_error *error) {
    hub_name name;
    TRY(read_name(h, flags, why_not, &name, error));
    TRY(hub_get(h, &name, flags->refresh, model, error));
    *shown = mem_strdup(strstr(flags->name, "://") ? name.repo : flags->name);
    return PL_OK;
}

static pl_status get_default(hub *h, const model_flags *flags, hub_model *model, char **shown, pl_error *error) {
    size_t chosen = 0;
    TRY(hub_get_first(h, default_models, COUNT_OF(default_models), flags->refresh, &chosen, model, error));
    cli_notice("using %s (-m chooses another model)", default_models[chosen]);
    *shown = mem_strdup(default_models[chosen]);
    return PL_OK;
}

static pl_status open_hub(const model_flags *flags, hub_purpose purpose, download_meter *meter, hub **out,
                          pl_error *error) {
    const hub_options options = {.token = flags->hf_token,
                                 .offline = flags->offline,
                                 .purpose = purpose,
                                 .notices = cli_notices,
                                 .on_progress = show_download,
                                 .user = meter};
    return hub_create(&options, out, error);
}

static pl_status resolve_on_hub(const model_flags *flags, int why_not, local_model *out, pl_error *error) {
    download_meter meter = {0};
    hub *h;
    TRY(open_hub(flags, flags->purpose, &meter, &h, error));
    hub_model model = {0};
    pl_status status = flags->name ? get_named(h, flags, why_not, &model, &out->name, error)
                                   : get_default(h, flags, &model, &out->name, error);
    hub_destroy(h);
    cli_progress_end();
    out->path = model.path;
    out->preview = model.preview;
    return status;
}

static char *last_part(const char *path) {
    size_t end = strlen(path), start;
    while (end > 1 && path[end - 1] == '/') end--;
    for (start = end; start && path[start - 1] != '/';) start--;
    return mem_strndup(path + start, end - start);
}

static pl_status resolve(const model_flags *flags, local_model *out, pl_error *error) {
    bool is_local = flags->name && file_exists(flags->name);
    int why_not = errno;
    if (flags->hf_file && (is_local || !flags->name))
        return error_set(error, PL_ERR_INVALID, "--hf-file needs a repository, named with -hf");
    if (!is_local) return resolve_on_hub(flags, why_not, out, error);
    *out = (local_model){.path = mem_strdup(flags->name), .name = last_part(flags->name)};
    return PL_OK;
}

pl_status model_resolve(const model_flags *flags, local_model *out, pl_error *error) {
    *out = (local_model){0};
    TRY(resolve(flags, out, error));
    if (out->path && out->name) return PL_OK;
    local_model_free(out);
    return error_no_memory(error);
}

pl_status model_resolve_head(const model_flags *flags, const char *path, local_model *out, pl_error *error) {
    *out = (local_model){0};
    download_meter meter = {0};
    hub *h;
    TRY(open_hub(flags, HUB_FOR_HEAD, &meter, &h, error));
    hub_name name;
    hub_model head = {0};
    pl_status status = hub_name_head(h, path, &name) ? hub_get(h, &name, flags->refresh, &head, error) : PL_OK;
    hub_destroy(h);
    cli_progress_end();
    if (!head.path) return status;
    *out = (local_model){.path = head.path, .name = last_part(head.path)};
    if (out->name) return PL_OK;
    local_model_free(out);
    return error_no_memory(error);
}

void local_model_free(local_model *model) {
    hub_model_free(&(hub_model){model->path, model->preview});
    mem_free(model->name);
    *model = (local_model){0};
}
