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

/* Refuses, from its headers, a request whose body need not be read. */
void routes_check_head(router *r, http_exchange *exchange, refusal *why);

void routes_dispatch(router *r, http_exchange *exchange);

/* Counts and logs a reply that no call has made. */
void routes_record(router *r, const http_exchange *x, const refusal *why);
