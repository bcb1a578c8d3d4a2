#include "hub/listing.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "hub/fetch.h"

enum { TREE_FORMAT_VERSION = 1, MAX_PAGES = 200 };

static pl_status fetch_commit(revision *r, pl_error *error) {
    char path[300];
    snprintf(path, sizeof path, "/api/models/%s/revision/main", r->repo);
    json_t *model;
    TRY(fetch_json(r->hub, path, &model, NULL, error));
    const char *commit = json_string_value(json_object_get(model, "sha"));
    bool valid = cache_is_hash(commit, COMMIT_DIGITS);
    if (valid) memcpy(r->commit, commit, sizeof r->commit);
    json_decref(model);
    return valid ? PL_OK : error_set(error, PL_ERR_FORMAT, "the hub's reply names no valid commit");
}

static pl_status add_page(json_t *files, const json_t *page, pl_error *error) {
    if (!json_is_array(page)) return error_set(error, PL_ERR_FORMAT, "the hub's reply is not a list of files");
    for (size_t i = 0; i < json_array_size(page); i++) {
        const json_t *item = json_array_get(page, i), *lfs = json_object_get(item, "lfs");
        const char *type = json_string_value(json_object_get(item, "type"));
        const char *path = json_string_value(json_object_get(item, "path"));
        if (!type || !path || strcmp(type, "file") != 0) continue;
        json_t *entry = json_pack("{sO*sO*sO*sO*sO*}", "size", json_object_get(item, "size"), "blob_id",
                                  json_object_get(item, "oid"), "lfs_sha256", json_object_get(lfs, "oid"), "lfs_size",
                                  json_object_get(lfs, "size"), "xet_hash", json_read_member(item, "xetHash"));
        if (json_object_set_new(files, path, entry) != 0) return error_no_memory(error);
    }
    return PL_OK;
}

/* Replaces `query` with the next page's, which is empty after the last. */
static pl_status fetch_page(const revision *r, buf *query, json_t *files, pl_error *error) {
    char path[1400];
    snprintf(path, sizeof path, "/api/models/%s/tree/%s%s", r->repo, r->commit, buf_text(query));
    buf_truncate(query, 0);
    json_t *page;
    TRY(fetch_json(r->hub, path, &page, query, error));
    pl_status status = query->failed ? error_no_memory(error) : add_page(files, page, error);
    json_decref(page);
    return status;
}

pl_status listing_fetch(revision *r, json_t **files, pl_error *error) {
    *files = NULL;
    TRY(fetch_commit(r, error));
    *files = json_object();
    buf query = {0};
    buf_puts(&query, "?recursive=true&expand=false");
    pl_status status = *files && !query.failed ? PL_OK : error_no_memory(error);
    for (unsigned page = 0; status == PL_OK && query.length; page++)
        status = page < MAX_PAGES ? fetch_page(r, &query, *files, error)
                                  : error_set(error, PL_ERR_FORMAT, "the hub's list of files does not end");
    buf_free(&query);
    return status;
}

static json_t *list_snapshot(const revision *r) {
    cache_path folder = cache_snapshot_file(r, "");
    json_t *files = json_object();
    FTS *walk = fts_open((char *[]){folder.text, NULL}, FTS_LOGICAL, NULL);
    if (!walk) return files;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F && entry->fts_level > 0)
            json_object_set_new(files, entry->fts_path + strlen(folder.text) + 1, json_object());
    fts_close(walk);
    return files;
}

json_t *listing_read_cached(const revision *r) {
    json_t *tree;
    if (json_read_file(cache_locate(r, "trees/%s.json", r->commit).text, &tree, NULL) != PL_OK) return list_snapshot(r);
    json_t *files = json_object_get(tree, "files");
    bool known = json_integer_value(json_object_get(tree, "format_version")) == TREE_FORMAT_VERSION;
    files = known && json_is_object(files) ? json_incref(files) : list_snapshot(r);
    json_decref(tree);
    return files;
}

pl_status listing_keep(const revision *r, json_t *files, pl_error *error) {
    cache_path path = cache_locate(r, "trees/%s.json", r->commit);
    if (file_exists(path.text)) return PL_OK;
    json_t *tree = json_pack("{sisO}", "format_version", TREE_FORMAT_VERSION, "files", files);
    char *text = json_dumps(tree, JSON_INDENT(1));
    pl_status status = text ? cache_write_file(path.text, text, error) : error_no_memory(error);
    free(text);
    json_decref(tree);
    return status;
}
