/* The hub's state, which the files of this folder share. */
#pragma once

#include <curl/curl.h>

#include "hub/hub.h"

struct hub {
    hub_options options;
    char cache[2048]; /* short enough that any path under it fits PATH_MAX */
    char endpoint[512];
    char token[2048]; /* empty when there is none */
    const char *ca_file, *ca_folder;
    long stall_seconds;
    bool offline;

    CURL *curl;       /* made by the first request */
    bool unreachable; /* a request got no answer at all, so that others need not wait for the same */
};

pl_status hub_read_settings(hub *h, pl_error *error);
