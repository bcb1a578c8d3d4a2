/* Decides who may ask for what, and sends each request to its route. Only the event loop's thread calls it. */
#pragma once

#include "server/call.h"

typedef enum { SERVER_LOADING, SERVER_READY, SERVER_DRAINING } server_phase;

typedef struct {
    server_phase phase;
    bool loopback; /* the server listens on this machine only */
    http_server *http;
    call_set calls;
} router;

void routes_dispatch(router *r, http_exchange *exchange);
