/* GET from the hub, with retries that go on from where the last try stopped. */
#pragma once

#include "base/json.h"
#include "hub/settings.h"

typedef struct {
    uint64_t held; /* bytes that the receiver already has; kept up to date, and reset if the server starts over */
    /* Takes the bytes at `offset`, which is `held`. Offset 0 replaces whatever came before. */
    pl_status (*take)(void *user, uint64_t offset, const char *bytes, size_t length, pl_error *error);
    void *user;
    char next_page[1024]; /* out: the query of the Link header's next page, or empty */
} fetch_receiver;

/* `path` starts with a slash and is already escaped. */
pl_status fetch_bytes(hub *h, const char *path, fetch_receiver *receiver, pl_error *error);

/* The caller json_decref's `out`. `next_page` may be NULL. */
pl_status fetch_json(hub *h, const char *path, json_t **out, buf *next_page, pl_error *error);

/* Appends a file's path as a URL spells it. */
void fetch_escape(buf *url, const char *path);

void fetch_close(hub *h);
