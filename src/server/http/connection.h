/* The state of one client's connection, which is private to this folder. server.c creates it and exchange.c uses it. */
#pragma once

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <sys/queue.h>

#include "server/http/budget.h"
#include "server/http/head.h"

/* A connection carries one exchange at a time, so one struct is both. */
typedef struct http_exchange connection;

struct http_exchange {
    struct http_server *server;
    size_t *received_by_all;  /* the sum of `received` over the server's connections */
    struct evbuffer *scratch; /* the server's; empty between calls */
    LIST_ENTRY(http_exchange) link;
    struct bufferevent *channel;
    struct evhttp_connection *evcon; /* NULL before it is adopted and while it lingers */
    struct event *deferred_check;    /* runs on_deferred_check in server.c */
    size_t received;                 /* bytes of the current request */
    http_head head;
    bool head_checked;

    bool busy;                      /* from on_request until the reply has been written */
    struct evhttp_request *request; /* from on_request until the reply has been ended */
    void (*on_gone)(void *user), (*on_drained)(void *user);
    void *watcher;       /* their argument */
    budget_share unsent; /* what the reply holds until it has been written out */
    bool chunked;        /* a stream is sent in chunks, unless the client speaks HTTP/1.0 */

    /* After an early refusal the connection lingers: it discards what the client still sends. */
    struct event *lingering;
    int64_t linger_until_us;
};
