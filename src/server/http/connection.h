/* What the connections (http.c) share with the exchanges on them (http_exchange.c). */
#pragma once

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <sys/queue.h>

#include "server/http/head.h"
#include "server/http/http.h"

/* A connection carries one exchange at a time, so one struct is both. */
typedef struct http_exchange connection;

struct http_exchange {
    http_server *server;
    LIST_ENTRY(http_exchange) link;
    struct bufferevent *channel;
    struct evhttp_connection *evcon; /* NULL before it is adopted and while it lingers */
    struct event *attention;         /* does, from the loop, what cannot be done inside evhttp's own calls */
    size_t received;                 /* bytes of the current request */
    http_head head;
    bool head_checked;

    bool busy;                      /* from on_request until the reply has been written */
    struct evhttp_request *request; /* from on_request until the reply has been ended */
    http_watcher watcher;
    budget_share unsent;
    bool chunked; /* a stream is, unless the client speaks HTTP/1.0 */

    struct event *lingering;
    int64_t linger_until_us;
};

struct http_server {
    http_options options;
    struct event_base *base;
    struct evhttp *evhttp;
    struct evconnlistener *listener;
    struct evbuffer *scratch;
    LIST_HEAD(, http_exchange) connections;
    unsigned connection_count; /* those that linger or are not yet adopted included */
    unsigned adopted_count, busy_count;
    size_t received;
};

/* Appends the envelope that the request's route uses, and adds the headers that go with it. */
void http_write_refusal(http_exchange *x, const refusal *why, buf *body);
