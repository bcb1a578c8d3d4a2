/* One HTTP request and its reply: reading the request, and answering it whole or as a stream. Only the event loop's
 * thread may call these functions. */
#pragma once

#include <event2/buffer.h>

#include "server/http/budget.h"

#define HTTP_JSON "application/json; charset=utf-8"

/* Bodies above this size are parsed one at a time. */
enum { HTTP_LARGE_BODY = 1 << 20 };

/* It is valid from the call of on_request until the reply is ended or on_gone is called. */
typedef struct http_exchange http_exchange;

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

/* Each of these ends the reply. */
void http_send(http_exchange *x, int status, const char *content_type, const buf *body);
void http_send_json(http_exchange *x, buf *body); /* a 200 that takes the text over, with no copy */
void http_send_refusal(http_exchange *x, const refusal *why, const buf *json);

/* Adds the headers that go with a refusal. http_send_refusal does this itself. */
void http_add_refusal_headers(http_exchange *x, const refusal *why);

/* A reply that is sent piece by piece. A piece must not be empty or hold a NUL. Writing returns false if memory ran
 * out. The backlog is the number of bytes that the client has yet to take. */
void http_stream_start(http_exchange *x, const char *content_type);
bool http_stream_write(http_exchange *x, const char *text, size_t length);
size_t http_stream_backlog(const http_exchange *x);
void http_stream_end(http_exchange *x);
