/* Makes GET requests to the hub. A retry continues from where the last attempt stopped. */
#pragma once

#include "base/json.h"
#include "hub/settings.h"

/* What the hub says of a file in its headers. Text that it leaves out is empty, and a size is -1. */
typedef struct {
    char commit[72], hash[72];
    int64_t size;
} file_headers;

typedef struct {
    uint64_t held;     /* bytes that the receiver already has; kept up to date, and reset if the server starts over */
    uint64_t end;      /* where the range that is asked for ends; 0 is the file's end */
    bool stops_at_end; /* even if the server ignores the range */
    /* Takes the bytes at `offset`, which is `held`. Offset 0 replaces whatever came before. NULL asks for the
     * headers alone. */
    pl_status (*take)(void *user, uint64_t offset, const char *bytes, size_t length, pl_error *error);
    void *user;
    char next_page[1024]; /* out: the query of the Link header's next page, or empty */
    file_headers headers; /* out */
} fetch_receiver;

/* `path` starts with a slash and is already escaped. */
pl_status fetch_bytes(hub *h, const char *path, fetch_receiver *receiver, pl_error *error);

/* The caller json_decref's `out`. `next_page` may be NULL. */
pl_status fetch_json(hub *h, const char *path, json_t **out, buf *next_page, pl_error *error);

/* Appends text as a URL spells it. The characters in `kept` are not escaped. */
void fetch_escape(buf *url, const char *text, const char *kept);

void fetch_close(hub *h);
