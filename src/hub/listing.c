#include "hub/listing.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "hub/fetch.h"

enum { TREE_FORMAT_VERSION = 1, MAX_PAGES = 200 };

static pl_status fetch_api(const revision *r, const char *route, const char *at, const char *query, json_t **out,
                           buf *next_page, pl_error *error) {
    buf path = {0};
    buf_printf(&path, "/api/models/%s/%s/", r->repo, route);
    fetch_escape(&path, at, "");
    buf_puts(&path, query);
    if (next_page) buf_truncate(next_page, 0);
    pl_status status = path.failed ? error_no_memory(error) : fetch_json(r->hub, path.data, out, next_page, error);
    buf_free(&path);
    return status;
}

pl_status listing_fetch_commit(revision *r, const char *ref, pl_error *error) {
    if (cache_is_hash(ref, COMMIT_DIGITS)) {
        memcpy(r->commit, ref, sizeof r->commit);
        return PL_OK;
    }
    json_t *model;
    TRY(fetch_api(r, "revision", ref, "", &model, NULL, error));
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
static pl_status fetch_page(const revision *r, const char *at, buf *query, json_t *files, pl_error *error) {
    json_t *page;
    TRY(fetch_api(r, "tree", at, buf_text(query), &page, query, error));
    pl_status status = query->failed ? error_no_memory(error) : add_page(files, page, error);
    json_decref(page);
    return status;
}

pl_status listing_fetch(const revision *r, const char *at, json_t **files, pl_error *error) {
    *files = json_object();
    buf query = {0};
    buf_puts(&query, "?recursive=true&expand=false");
    pl_status status = *files && !query.failed ? PL_OK : error_no_memory(error);
    for (unsigned page = 0; status == PL_OK && query.length; page++)
        status = page < MAX_PAGES ? fetch_page(r, at, &query, *files, error)
                                  : error_set(error, PL_ERR_FORMAT, "the hub's list of files does not end");
    buf_free(&query);
    if (status == PL_OK) return PL_OK;
    json_decref(*files);
    *files = NULL;
    return status;
}

json_t *listing_of_snapshot(const revision *r) {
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
    if (json_read_file(cache_locate(r, "trees/%s.json", r->commit).text, &tree, NULL) != PL_OK)
        return listing_of_snapshot(r);
    json_t *files = json_object_get(tree, "files");
    bool known = json_integer_value(json_object_get(tree, "format_version")) == TREE_FORMAT_VERSION;
    files = known && json_is_object(files) ? json_incref(files) : listing_of_snapshot(r);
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
