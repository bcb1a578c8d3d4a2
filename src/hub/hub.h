/* Models by their Hugging Face name, kept in the cache that huggingface_hub uses. Either program can use what the other
 * downloaded, and both can run at once. One thread at a time uses a hub. */
#pragma once

#include "base/error.h"

typedef struct hub hub;

/* What is not given here comes from the environment: HF_HOME, HF_TOKEN and the rest (docs/commands.md). */
typedef struct {
    const char *token;
    bool offline;
    notice_sink notices;
    void (*on_progress)(void *user, const char *file, uint64_t done, uint64_t total); /* may be NULL */
    void *user;
} hub_options;

typedef struct {
    char repo[200];   /* owner/name */
    char quant[48];   /* empty unless one was asked for */
    const char *file; /* a GGUF's path in the repository, or NULL */
    bool is_head;     /* a draft head, whose folder has no tokenizer */
} hub_name;

pl_status hub_create(const hub_options *options, hub **out, pl_error *error);
void hub_destroy(hub *h);

/* False unless `text` is owner/repo[:QUANT], which may follow "https://huggingface.co/" or "hf.co/". */
bool hub_name_parse(const char *text, hub_name *out);

/* Gives the model's GGUF file or folder, for mem_free. A model that is wholly in the cache costs no request, unless
 * `refresh` is set: that looks for a newer revision, and checks the cached files against their checksums. */
pl_status hub_get(hub *h, const hub_name *name, bool refresh, char **path, pl_error *error);

/* The same for the first of `repos` that can be had, whose index is put in `chosen`. When that is not the first, the
 * choice is remembered for a day, so that later starts do not ask again for those before it. */
pl_status hub_get_first(hub *h, const char *const *repos, size_t count, bool refresh, size_t *chosen, char **path,
                        pl_error *error);
