/* The hub's state, which the files of this folder share. */
#pragma once

#include <curl/curl.h>

#include "hub/options.h"

struct hub {
    hub_options options;
    char cache[2048]; /* short enough that any path under it fits PATH_MAX */
    char endpoint[512];
    char token[2048];       /* empty when there is none */
    char token_source[256]; /* for messages: a flag, a variable or a file */
    const char *ca_file, *ca_folder;
    long stall_seconds;
    bool offline;

    CURL *curl;          /* made by the first request */
    long last_code;      /* the status of the last reply */
    bool token_rejected; /* requests now go without it */
    bool unreachable;    /* a request got no answer at all, so that others need not wait for the same */
};

pl_status hub_read_settings(hub *h, pl_error *error);
