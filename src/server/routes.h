/* Decides who may ask for what, and sends each request to its route. Only the event loop's thread calls it. */
#pragma once

#include "server/call.h"
#include "server/http/server.h"

typedef struct {
    server_phase phase;
    bool loopback; /* the server listens on this machine only */
    http_server *http;
    call_set calls;
} router;

/* Refuses, from its headers, a request whose body need not be read. */
void routes_check_head(router *r, http_exchange *exchange, refusal *why);

/* Answers a whole request, at once or through a call. */
void routes_dispatch(router *r, http_exchange *exchange);

/* Logs the refusal of a request that has not come whole, and appends its body. */
void routes_refuse_early(router *r, const http_exchange *x, const refusal *why, buf *json);
