/* Settles which commit a download takes, and addresses its files. */
#include "hub/remote.h"

#include <stdio.h>
#include <string.h>

static pl_status fetch_file(const remote *r, const char *at, const char *name, fetch_receiver *receiver,
                            pl_error *error) {
    buf path = {0};
    buf_printf(&path, "/%s/resolve/", r->revision.repo);
    fetch_escape(&path, at, "");
    buf_putc(&path, '/');
    fetch_escape(&path, name, "/");
    pl_status status = path.failed ? error_no_memory(error) : fetch_bytes(r->revision.hub, path.data, receiver, error);
    buf_free(&path);
    return status;
}

static const char *address_of(const remote *r) {
    return r->served_by_ref ? r->ref : r->revision.commit;
}

pl_status remote_fetch(const remote *r, const char *name, fetch_receiver *receiver, pl_error *error) {
    return fetch_file(r, address_of(r), name, receiver, error);
}

static pl_status list_files(remote *r, pl_error *error) {
    json_t *files;
    pl_status status = listing_fetch(&r->revision, r->revision.commit, &files, error);
    r->names_only = status != PL_OK && r->revision.hub->last_code == 404;
    if (r->names_only && r->files) return PL_OK;
    if (r->names_only) status = listing_fetch(&r->revision, r->ref, &files, error);
    TRY(status);
    json_decref(r->files);
    r->files = files;
    return PL_OK;
}

pl_status remote_open(remote *r, pl_error *error) {
    TRY(listing_fetch_commit(&r->revision, r->ref, error));
    return list_files(r, error);
}

/* A mirror may keep one listing for every commit. */
static bool contradicts_listing(const remote *r, const char *name, const file_headers *said) {
    remote_file listed;
    return remote_describe(r, name, &listed, NULL) == PL_OK && cache_is_hash(said->hash, strlen(listed.hash)) &&
           strcmp(said->hash, listed.hash) != 0;
}

bool remote_follow(remote *r, const char *name) {
    fetch_receiver by_ref = {0}, by_commit = {0};
    if (cache_is_hash(r->ref, COMMIT_DIGITS) || fetch_file(r, r->ref, name, &by_ref, NULL) != PL_OK) return false;
    const char *commit = by_ref.headers.commit;
    if (!cache_is_hash(commit, COMMIT_DIGITS)) return false;
    r->served_by_ref = fetch_file(r, commit, name, &by_commit, NULL) != PL_OK;
    if (strcmp(commit, r->revision.commit) == 0) {
        r->names_only |= contradicts_listing(r, name, &by_ref.headers);
        return r->served_by_ref || r->names_only;
    }
    notice_send(&r->revision.hub->options.notices,
                "the hub lists commit %.7s of %s but serves the files of %.7s; taking those", r->revision.commit,
                r->revision.repo, commit);
    memcpy(r->revision.commit, commit, sizeof r->revision.commit);
    return list_files(r, NULL) == PL_OK;
}

bool remote_lacks(const remote *r, const char *name) {
    return r->names_only && remote_fetch(r, name, &(fetch_receiver){0}, NULL) != PL_OK &&
           r->revision.hub->last_code == 404;
}

static pl_status no_checksum(const char *name, pl_error *error) {
    return error_set(error, PL_ERR_FORMAT, "the hub gave no valid size and checksum for %s", name);
}

static pl_status describe_by_headers(const remote *r, remote_file *out, pl_error *error) {
    fetch_receiver head = {0};
    pl_status status = remote_fetch(r, out->name, &head, error);
    if (status != PL_OK) error_prefix(error, "%s", out->name);
    TRY(status);
    const file_headers *said = &head.headers;
    if (strcmp(said->commit, r->revision.commit) != 0)
        return error_set(error, PL_ERR_FORMAT, "the hub serves %s from another commit than the rest; try again later",
                         out->name);
    if (said->size < 0 || !(cache_is_hash(said->hash, SHA256_DIGITS) || cache_is_hash(said->hash, SHA1_DIGITS)))
        return no_checksum(out->name, error);
    memcpy(out->hash, said->hash, sizeof out->hash);
    out->size = (uint64_t)said->size;
    return PL_OK;
}

pl_status remote_describe(const remote *r, const char *name, remote_file *out, pl_error *error) {
    *out = (remote_file){.name = name};
    if (r->names_only) return describe_by_headers(r, out, error);
    const json_t *entry = json_object_get(r->files, name);
    const json_t *sha256 = json_object_get(entry, "lfs_sha256"), *size = json_object_get(entry, "size");
    const char *hash = json_string_value(sha256 ? sha256 : json_object_get(entry, "blob_id"));
    const hub *h = r->revision.hub;
    if (hash && hash[0] == '*' && h->token_rejected)
        return error_set(error, PL_ERR_IO, "%s is gated, and the hub rejected the token from %s", name,
                         h->token_source);
    if (hash && hash[0] == '*')
        return error_set(error, PL_ERR_IO, "%s is gated: accept its terms on the hub, and set HF_TOKEN", name);
    if (!hash || !cache_is_hash(hash, sha256 ? SHA256_DIGITS : SHA1_DIGITS) || !json_is_integer(size) ||
        json_integer_value(size) < 0)
        return no_checksum(name, error);
    snprintf(out->hash, sizeof out->hash, "%s", hash);
    out->size = (uint64_t)json_integer_value(size);
    return PL_OK;
}
