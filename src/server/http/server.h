/* Accepts HTTP connections and hands over their requests. It is libevent's evhttp with what a public server needs on
 * top: limits on connections and memory, a look at the headers before the body is read, refusals in JSON, and notice of
 * a client that leaves. Only the event loop's thread may call these functions.
 *
 * libmicrohttpd would not be shorter. It shows the headers first, which would save head.c and the tracking of
 * connections, about 200 lines. But a connection that waits for the engine has to be suspended there, and then it
 * neither notices a client that leaves nor times out. It also drops connections past its limit and answers bad HTTP in
 * HTML by itself. Watching those sockets, counting bodies, and driving it from our event loop would add as much again.
 */
#pragma once

#include <event2/event.h>

#include "server/http/exchange.h"

static inline struct timeval timeval_of(double seconds) {
    int64_t us = (int64_t)(seconds * 1e6);
    return (struct timeval){.tv_sec = us / 1000000, .tv_usec = us % 1000000};
}

typedef struct http_server http_server;

typedef struct {
    size_t max_body;
    unsigned max_connections, timeout_s;
    /* The headers have come, and a body is on its way. This may read them, add headers to the reply, and refuse. */
    void (*on_head)(void *user, http_exchange *exchange, refusal *why);
    /* A whole request has come. */
    void (*on_request)(void *user, http_exchange *exchange);
    /* A client is being refused before its whole request has come. This appends the body of the refusal. */
    void (*on_early_refusal)(void *user, const http_exchange *exchange, const refusal *why, buf *json);
    /* The last reply in progress has been written out or dropped. */
    void (*on_idle)(void *user);
    void *user;
} http_options;

/* Takes over the listening socket, also on failure. */
pl_status http_server_create(struct event_base *base, int socket, const http_options *options, http_server **out,
                             pl_error *error);
void http_server_destroy(http_server *server);

unsigned http_server_connections(const http_server *server);

/* Whether no reply is in progress. */
bool http_server_is_idle(const http_server *server);
