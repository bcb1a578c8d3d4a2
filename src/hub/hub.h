/* Models by their Hugging Face name, kept in the cache that huggingface_hub uses. Either program can use what the other
 * downloaded, and both can run at once. One thread at a time uses a hub. */
#pragma once

#include "base/error.h"
#include "hub/name.h"

typedef struct hub hub;

/* What a model is wanted for, which decides what is refused before any weights are downloaded. */
typedef enum {
    HUB_FOR_RUNNING,   /* it must be a model that Paceline can run */
    HUB_FOR_HEADERS,   /* the same, and no weights are downloaded at all */
    HUB_FOR_KEEPING,   /* such a model, or a draft head's GGUF file */
    HUB_FOR_HEAD,      /* a draft head, which has no tokenizer */
    HUB_FOR_TOKENIZER, /* any architecture will do */
} hub_purpose;

/* What is not given here comes from the environment: HF_HOME, HF_TOKEN and the rest (docs/commands.md). */
typedef struct {
    const char *token;
    bool offline;
    hub_purpose purpose;
    notice_sink notices;
    void (*on_progress)(void *user, const char *file, uint64_t done, uint64_t total); /* may be NULL */
    void *user;
} hub_options;

typedef struct {
    char *path;    /* a GGUF file or a folder */
    char *preview; /* NULL, or with HUB_FOR_HEADERS a temporary folder around `path`, where the weights are zeros */
} hub_model;

/* Removes the preview too. Also accepts a zeroed struct. */
void hub_model_free(hub_model *model);

pl_status hub_create(const hub_options *options, hub **out, pl_error *error);
void hub_destroy(hub *h);

/* Finds the owner of a cached repo[@REVISION][:QUANT], ignoring case. PL_ERR_IO if no such model is cached, and
 * PL_ERR_INVALID if several are. */
pl_status hub_complete_name(hub *h, const char *text, hub_name *out, pl_error *error);

/* A model that is wholly in the cache costs no request, unless `refresh` is set: that looks for a newer revision, and
 * checks the cached files against their checksums. */
pl_status hub_get(hub *h, const hub_name *name, bool refresh, hub_model *out, pl_error *error);

/* The same for the first of `repos` that can be had, whose index is put in `chosen`. When that is not the first, the
 * choice is remembered for a day, so that later starts do not ask again for those before it. */
pl_status hub_get_first(hub *h, const char *const *repos, size_t count, bool refresh, size_t *chosen, hub_model *out,
                        pl_error *error);
