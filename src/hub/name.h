/* Parses the name of a model on the hub, as people type it or paste its address. */
#pragma once

#include <stdbool.h>

enum { MAX_FILE_NAME = 1024 };

typedef struct {
    char repo[200];                 /* owner/name */
    char revision[200];             /* a branch, a tag or a commit */
    char quant[48];                 /* empty unless one was asked for */
    char file[MAX_FILE_NAME + 1];   /* a GGUF's path in the repository, or empty */
    char folder[MAX_FILE_NAME + 1]; /* where in the repository to look: empty, or ending in a slash */
    bool takes_any_cached;          /* any quant that is cached will do */
} hub_name;

/* Takes owner/repo[@REVISION][:QUANT], which may follow the hub's host, and the address of a repository's page or of a
 * folder or file in it. The host may also be that of HF_ENDPOINT. A GGUF's path may follow owner/repo after / or :. */
bool hub_name_parse(const char *text, hub_name *out);

/* Whether `text` starts with the hub's host, whatever follows. */
bool hub_name_has_host(const char *text);

/* Whether a file's name ends in .gguf. */
bool hub_name_is_gguf(const char *file);

/* Whether a file's name, as a user or the server gives it, can be joined to a folder without leading out of it. */
bool hub_name_is_safe_path(const char *name);
