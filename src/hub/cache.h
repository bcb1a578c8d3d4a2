/* The layout of huggingface_hub's cache:
 *
 *     models--OWNER--NAME/refs/main                 the commit
 *     models--OWNER--NAME/trees/COMMIT.json         its listing
 *     models--OWNER--NAME/snapshots/COMMIT/FILE     a link to ../../blobs/HASH
 *     models--OWNER--NAME/blobs/HASH[.incomplete]
 *     .locks/models--OWNER--NAME/HASH.lock          held with flock by whoever writes that blob
 */
#pragma once

#include <limits.h>

#include "hub/settings.h"

enum { COMMIT_DIGITS = 40, MAX_FILE_NAME = 1024 };

/* One revision of a repository. */
typedef struct {
    hub *hub;
    const char *repo;
    char commit[COMMIT_DIGITS + 1];
} revision;

typedef struct {
    char text[PATH_MAX];
} cache_path;

/* A path in the repository's folder. */
cache_path cache_locate(const revision *r, const char *format, ...) PRINTF_LIKE(2);
cache_path cache_snapshot_file(const revision *r, const char *name);
cache_path cache_lock_file(const revision *r, const char *hash);

/* What the server names must pass these before it becomes part of a path. */
bool cache_is_hash(const char *text, size_t digits);
bool cache_is_safe_name(const char *name);

/* Sets r->commit from refs/main. */
bool cache_read_ref(revision *r);

pl_status cache_make_parents(const char *path, pl_error *error);

/* Replaces a small file in one step. */
pl_status cache_write_file(const char *path, const char *text, pl_error *error);

/* Reports errno. */
pl_status cache_cannot_write(const char *path, pl_error *error);
