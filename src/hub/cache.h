/* The layout of huggingface_hub's cache:
 *
 *     models--OWNER--NAME/refs/BRANCH               the commit
 *     models--OWNER--NAME/trees/COMMIT.json         its listing
 *     models--OWNER--NAME/snapshots/COMMIT/FILE     a link to ../../blobs/HASH
 *     models--OWNER--NAME/blobs/HASH[.incomplete]
 *     .locks/models--OWNER--NAME/HASH.lock          held with flock by whoever writes that blob
 */
#pragma once

#include <limits.h>

#include "hub/settings.h"

enum { COMMIT_DIGITS = 40, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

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
/* A slash that ends `name` is dropped. */
cache_path cache_snapshot_file(const revision *r, const char *name);
cache_path cache_lock_file(const revision *r, const char *hash);

/* A commit or a checksum that the server names must pass this test before it becomes part of a path. */
bool cache_is_hash(const char *text, size_t digits);

/* Sets r->commit from a branch or a tag that was kept, or from a commit's own name. */
bool cache_read_ref(revision *r, const char *ref);
pl_status cache_write_ref(const revision *r, const char *ref, pl_error *error);

pl_status cache_make_parents(const char *path, pl_error *error);

/* Replaces a small file in one step. */
pl_status cache_write_file(const char *path, const char *text, pl_error *error);

/* `path` is for messages. */
pl_status cache_write_at(int fd, const char *path, uint64_t offset, const char *bytes, size_t length, pl_error *error);

/* Refuses a file that is larger than this process may write. */
pl_status cache_check_size_limit(const char *name, uint64_t size, pl_error *error);

/* Reports errno. */
pl_status cache_cannot_write(const char *path, pl_error *error);
