#include "cli/default_drafter.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/os.h"
#include "loader/head.h"
#include "loader/source.h"
#include "options/engine.h"

/* The flags with which a recipe's drafter is looked up. */
static model_flags flags_for_drafter(const model_flags *flags) {
    model_flags own = *flags;
    own.name = flags->recipe_drafter;
    own.hf_file = NULL;
    own.purpose = HUB_FOR_DRAFTING;
    return own;
}

/* Those who keep their models in one folder have owner/NAME there as NAME or NAME.gguf. */
static bool find_beside(const char *path, const char *name, local_model *out) {
    static const char *const endings[] = {"", ".gguf"};
    const char *slash = strrchr(name, '/');
    size_t folder = strlen(path);
    while (folder && path[folder - 1] == '/') folder--;
    while (folder && path[folder - 1] != '/') folder--;
    for (size_t i = 0; slash && i < COUNT_OF(endings); i++) {
        char beside[PATH_MAX];
        int length = snprintf(beside, sizeof beside, "%.*s%s%s", (int)folder, path, slash + 1, endings[i]);
        if (length < PATH_MAX && file_exists(beside))
            return model_resolve(&(model_flags){.name = beside}, out, NULL) == PL_OK;
    }
    return false;
}

/* A head does not open as a model. It is held at about the size of its file. */
static uint64_t weight_bytes(const char *path, const char *quant) {
    model_source *source;
    struct stat status;
    if (source_open(path, &(source_options){.quant = quant, .only_tensors = true}, &source, NULL) != PL_OK)
        return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
    uint64_t bytes = source_info(source)->weight_bytes;
    source_close(source);
    return bytes;
}

/* A third of the free memory must be left for the cache, so that speed is not bought with a much shorter context. */
static bool memory_allows(const model_flags *flags, const char *path, const char *drafter) {
    uint64_t bytes = weight_bytes(path, flags->engine.quant) + weight_bytes(drafter, NULL);
    uint64_t limit = flags->engine.memory_mb ? (uint64_t)flags->engine.memory_mb << 20 : UINT64_MAX;
    return bytes <= MIN(limit, os_free_memory(NULL) / 3 * 2);
}

/* Most kinds of head have not run on a GPU, so none is taken there unless it is named. */
static bool find_published_head(const model_flags *own, const char *path, local_model *out) {
    if (!own->takes_published_head || strcmp(ENGINE_CHOICE(&own->engine, device), "cpu") != 0) return false;
    if (model_resolve_head(own, path, out, NULL) != PL_OK || !out->path) return false;
    head_kind kind;
    if (!own->engine.no_mtp || head_kind_at(out->path, &kind, NULL) != PL_OK || kind != HEAD_MTP) return true;
    local_model_free(out);
    return false;
}

static void find_at_hand(const model_flags *flags, const char *path, local_model *out) {
    model_flags own = flags_for_drafter(flags);
    own.offline = true;
    if (find_published_head(&own, path, out)) return;
    if (!own.name || model_resolve(&own, out, NULL) == PL_OK || find_beside(path, own.name, out)) return;
    cli_notice("this model is faster with the draft model %s, which 'paceline pull %s' fetches", own.name, own.name);
}

void default_drafter_find(const model_flags *flags, const char *path, local_model *out) {
    *out = (local_model){0};
    if (!model_flags_allow_drafter(flags) || model_flags_name_drafter(flags)) return;
    find_at_hand(flags, path, out);
    if (!out->path || memory_allows(flags, path, out->path)) return;
    cli_notice("memory is short, so %s does not draft; -md uses it all the same", out->name);
    local_model_free(out);
}

void default_drafter_pull(const model_flags *flags, const char *path) {
    model_flags own = flags_for_drafter(flags);
    local_model found = {0};
    pl_error error;
    pl_status status = flags->takes_published_head ? model_resolve_head(&own, path, &found, &error) : PL_OK;
    if (status != PL_OK) cli_notice("the head that is published with the model was left out: %s", error.message);
    if (!found.path && own.name && model_resolve(&own, &found, &error) != PL_OK)
        cli_notice("the draft model %s was left out: %s", own.name, error.message);
    if (found.path) cli_notice("also pulled %s, which drafts for this model (--no-recipes leaves it out)", found.name);
    local_model_free(&found);
}
