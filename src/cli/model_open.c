/* Fetches the drafters and reads the template file that the flags name, and then creates the engine. */
#include "cli/model_open.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "cli/default_drafter.h"
#include "cli/text_input.h"

static void on_notice(void *user, const char *message) {
    (void)user;
    cli_notice("%s", message);
}

static bool on_progress(void *user, double share) {
    const pl_engine_options *callers = user;
    cli_progress("loading the model", share, NULL);
    return !callers->on_progress || callers->on_progress(callers->user, share);
}

typedef struct {
    local_model model, dflash;
} local_drafters;

/* Replaces a name as typed, if there is one, with its path. */
static pl_status resolve_drafter(const model_flags *flags, bool is_head, const char **name, local_model *found,
                                 pl_error *error) {
    if (!*name) return PL_OK;
    model_flags own = *flags;
    own.name = *name;
    own.hf_file = NULL;
    own.purpose = is_head ? HUB_FOR_HEAD : HUB_FOR_DRAFTING;
    pl_status status = model_resolve(&own, found, error);
    if (status != PL_OK) error_prefix(error, is_head ? "the DFlash head" : "the draft model");
    *name = found->path;
    return status;
}

/* A drafter that will not be used is not fetched; the engine only says so. */
static pl_status set_drafting(const model_flags *flags, local_drafters *found, pl_engine_options *options,
                              pl_error *error) {
    options->draft_model = flags->draft_name;
    if (options->draft_depth == NO_DRAFTS) {
        options->draft = "off";
        options->draft_depth = 0;
    }
    if (!model_flags_use_draft_model(flags)) return PL_OK;
    TRY(resolve_drafter(flags, false, &options->draft_model, &found->model, error));
    return resolve_drafter(flags, true, &options->dflash, &found->dflash, error);
}

/* The user did not ask for a default drafter, so the model runs without one that the engine refuses. */
static pl_status create_engine(const model_flags *flags, pl_engine_options options, pl_engine **engine,
                               pl_error *error) {
    local_model drafter;
    default_drafter_find(flags, options.model, &drafter);
    if (!drafter.path) return pl_engine_create(&options, engine, error);
    pl_engine_options with_drafter = options;
    with_drafter.draft_model = drafter.path;
    pl_status status = pl_engine_create(&with_drafter, engine, error);
    if (status == PL_OK) cli_notice("drafting with %s (--no-recipes leaves it out)", drafter.name);
    if (status != PL_OK && status != PL_ERR_CANCELLED) {
        pl_error refusal = *error;
        status = pl_engine_create(&options, engine, error);
        if (status == PL_OK) cli_notice("%s does not draft: %s", drafter.name, refusal.message);
    }
    local_model_free(&drafter);
    return status;
}

/* Returns the folder, or NULL for none. A relative XDG_CACHE_HOME is invalid, by its specification. */
static const char *choose_weight_cache(const char *given, char usual[PATH_MAX]) {
    if (!given) given = getenv("PACELINE_WEIGHT_CACHE");
    if (given && *given) return strcmp(given, "off") == 0 ? NULL : given;
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_caches = caches && *caches == '/';
    if (!has_caches && !(home && *home)) return NULL;
    const char *below = has_caches ? "paceline/weights" : ".cache/paceline/weights";
    return file_join(has_caches ? caches : home, below, usual, NULL) == PL_OK ? usual : NULL;
}

pl_status model_open_engine(const model_flags *flags, const char *path, pl_engine **engine, pl_error *error) {
    pl_engine_options callers = flags->engine, options = flags->engine;
    options.size = sizeof options;
    options.model = path;
    if (!options.load) options.load = "background";
    char usual_cache[PATH_MAX];
    options.weight_cache = choose_weight_cache(options.weight_cache, usual_cache);
    options.on_notice = on_notice;
    options.on_progress = on_progress;
    options.user = &callers;

    *engine = NULL;
    buf template = {0};
    local_drafters draft = {0};
    pl_status status = set_drafting(flags, &draft, &options, error);
    if (status == PL_OK && flags->chat_template_file) {
        status = text_input_read(flags->chat_template_file, &template, error);
        options.chat_template = buf_text(&template);
    }
    if (status == PL_OK) status = create_engine(flags, options, engine, error);
    cli_progress_end();
    local_model_free(&draft.model);
    local_model_free(&draft.dflash);
    buf_free(&template);
    return status;
}
