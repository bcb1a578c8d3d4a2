/* The files of a revision: a JSON object from each path to {"size", "blob_id", "lfs_sha256"}, which is what
 * huggingface_hub keeps under trees/. The caller json_decref's a listing. */
#pragma once

#include "base/json.h"
#include "hub/cache.h"

/* Asks the hub where a branch or a tag is, and sets r->commit. */
pl_status listing_fetch_commit(revision *r, const char *ref, pl_error *error);

/* `at` is a commit, a branch or a tag. *files is NULL after a failure. */
pl_status listing_fetch(const revision *r, const char *at, json_t **files, pl_error *error);

/* The names that the snapshot holds. NULL if memory is short. */
json_t *listing_of_snapshot(const revision *r);

/* The listing that was kept, or else the snapshot's. */
json_t *listing_read_cached(const revision *r);

pl_status listing_keep(const revision *r, json_t *files, pl_error *error);
