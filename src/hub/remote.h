/* One revision of a repository as the hub serves it: its commit, its files, and where to ask for them.
 *
 * The API and the files may disagree about the commit that a branch is at, as happens behind a mirror. The files then
 * have the last word, as they do in huggingface_hub: remote_follow moves to the commit that their headers name. */
#pragma once

#include "hub/fetch.h"
#include "hub/listing.h"

typedef struct {
    revision revision;
    const char *ref;    /* the branch, tag or commit that was asked for */
    json_t *files;      /* the listing */
    bool names_only;    /* the listing may be another commit's, so each file's headers give its size and checksum */
    bool served_by_ref; /* the hub does not serve files under the commit's own name */
} remote;

typedef struct {
    const char *name;
    char hash[SHA256_DIGITS + 1]; /* SHA-256 of a large file; git's SHA-1 of a small one */
    uint64_t size;
} remote_file;

/* The caller sets `ref`, and `revision` except for its commit. It must json_decref `files` afterwards, even on
 * failure. */
pl_status remote_open(remote *r, pl_error *error);

/* Call this for a listed file that could not be downloaded as listed. Returns true if the hub serves it from another
 * commit or at another address, and `r` then describes that. */
bool remote_follow(remote *r, const char *name);

/* Whether a file is only in the listing because that is another commit's. */
bool remote_lacks(const remote *r, const char *name);

/* `out` keeps `name`. */
pl_status remote_describe(const remote *r, const char *name, remote_file *out, pl_error *error);

pl_status remote_fetch(const remote *r, const char *name, fetch_receiver *receiver, pl_error *error);
