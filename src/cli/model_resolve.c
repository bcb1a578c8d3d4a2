#include "cli/model_flags.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "hub/hub.h"

static const char *const default_models[] = {
    "Qwen/Qwen3-0.6B",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
};

/* Where the file that is arriving stood when it was first seen. */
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

/* `name` is NULL for the default list. */
static pl_status resolve_on_hub(const model_flags *flags, const hub_name *name, local_model *out, pl_error *error) {
    download_meter meter = {0};
    const hub_options options = {.token = flags->hf_token,
                                 .offline = flags->offline,
                                 .notices = cli_notices,
                                 .on_progress = show_download,
                                 .user = &meter};
    hub *h;
    TRY(hub_create(&options, &h, error));
    size_t chosen = 0;
    pl_status status =
        name ? hub_get(h, name, flags->refresh, &out->path, error)
             : hub_get_first(h, default_models, COUNT_OF(default_models), flags->refresh, &chosen, &out->path, error);
    hub_destroy(h);
    cli_progress_end();
    TRY(status);
    if (!name) cli_notice("using %s (-m chooses another model)", default_models[chosen]);
    out->name = mem_strdup(name ? flags->name : default_models[chosen]);
    return PL_OK;
}

static char *last_part(const char *path) {
    size_t end = strlen(path), start;
    while (end > 1 && path[end - 1] == '/') end--;
    for (start = end; start && path[start - 1] != '/';) start--;
    return mem_strndup(path + start, end - start);
}

/* "models/x.gguf" has the form of a hub name, but is a mistyped path. */
static bool names_a_file(const char *text) {
    const char *extension = strrchr(text, '.');
    return extension && (strcmp(extension, ".gguf") == 0 || strcmp(extension, ".safetensors") == 0);
}

static pl_status resolve(const model_flags *flags, local_model *out, pl_error *error) {
    hub_name name;
    bool is_local = flags->name && file_exists(flags->name);
    int why_not = errno;
    if (flags->hf_file && (is_local || !flags->name))
        return error_set(error, PL_ERR_INVALID, "--hf-file needs a repository, named with -hf");
    if (!flags->name) return resolve_on_hub(flags, NULL, out, error);
    if (is_local) {
        *out = (local_model){.path = mem_strdup(flags->name), .name = last_part(flags->name)};
        return PL_OK;
    }
    if (names_a_file(flags->name) || !hub_name_parse(flags->name, &name))
        return error_set(error, PL_ERR_IO,
                         "cannot open %s: %s (a model is a GGUF file, a folder, or owner/repo on Hugging Face)",
                         flags->name, strerror(why_not));
    name.file = flags->hf_file;
    name.is_head = flags->is_head;
    return resolve_on_hub(flags, &name, out, error);
}

pl_status model_resolve(const model_flags *flags, local_model *out, pl_error *error) {
    *out = (local_model){0};
    TRY(resolve(flags, out, error));
    if (out->path && out->name) return PL_OK;
    local_model_free(out);
    return error_no_memory(error);
}

void local_model_free(local_model *model) {
    mem_free(model->path);
    mem_free(model->name);
    *model = (local_model){0};
}
