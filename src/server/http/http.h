/* evhttp, with what a public server needs on top: limits on connections and memory, refusals in JSON, notice of a
 * client that leaves, and streams that feel back-pressure. Only the event loop's thread calls it. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "server/http/budget.h"

#define HTTP_JSON "application/json; charset=utf-8"

/* Bodies above this size take turns at being parsed. */
enum { HTTP_LARGE_BODY = 1 << 20 };

static inline struct timeval timeval_of(double seconds) {
    int64_t us = (int64_t)(seconds * 1e6);
    return (struct timeval){.tv_sec = us / 1000000, .tv_usec = us % 1000000};
}

typedef struct http_server http_server;

/* One request and its reply. Valid from on_request until the reply is ended or on_gone is called. */
typedef struct http_exchange http_exchange;

typedef struct {
    size_t max_body;
    unsigned max_connections, timeout_s;
    /* The headers have come, and a body is on its way. It may read them, add headers to the reply, and refuse. */
    void (*on_head)(void *user, http_exchange *exchange, refusal *why);
    void (*on_request)(void *user, http_exchange *exchange);
    /* A client was refused before a whole request had come. */
    void (*on_turned_away)(void *user, const http_exchange *exchange, const refusal *why);
    /* The last reply in progress has been written out or dropped. */
    void (*on_quiet)(void *user);
    void *user;
} http_options;

/* Takes over the listening socket, also on failure. */
pl_status http_server_create(struct event_base *base, int socket, const http_options *options, http_server **out,
                             pl_error *error);
void http_server_destroy(http_server *server);
unsigned http_server_connections(const http_server *server);
bool http_server_is_quiet(const http_server *server);

const char *http_method(const http_exchange *x); /* a literal; "-" when unknown */
const char *http_path(const http_exchange *x);
const char *http_peer(const http_exchange *x);
const char *http_header(const http_exchange *x, const char *name); /* NULL when absent */
bool http_has_body(const http_exchange *x);

/* Moves the body into a buffer that is the caller's, without copying. NULL when out of memory. */
struct evbuffer *http_take_body(http_exchange *x);

/* The body that was taken has been freed, and no longer counts against the limit on bodies in memory. */
void http_forget_body(http_exchange *x);

/* Takes over up to `bytes` of a share, and releases them once the reply has been written out or dropped. */
void http_hold(http_exchange *x, budget_share *share, size_t bytes);

/* For a reply that comes later. Neither is called once the reply has been ended. */
typedef struct {
    void (*on_gone)(void *user);    /* the client left, or read nothing for the timeout */
    void (*on_drained)(void *user); /* a backlog of more than a few kilobytes has been written */
    void *user;
} http_watcher;

void http_watch(http_exchange *x, http_watcher watcher);

void http_add_header(http_exchange *x, const char *name, const char *value);

/* Each ends the reply. A refusal under /v1/messages is in Anthropic's envelope. */
void http_send(http_exchange *x, int status, const char *content_type, const buf *body);
void http_send_json(http_exchange *x, buf *body); /* a 200 that takes the text over, with no copy */
void http_send_refusal(http_exchange *x, const refusal *why);

/* A reply of server-sent events. A write is not empty and holds no NUL; it returns false if memory ran out. */
void http_stream_start(http_exchange *x);
bool http_stream_write(http_exchange *x, const char *text, size_t length);
size_t http_stream_backlog(const http_exchange *x);
void http_stream_end(http_exchange *x);
