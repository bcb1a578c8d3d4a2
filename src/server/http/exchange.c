#include "server/http/exchange.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/mem.h"
#include "server/http/connection.h"

enum { MAX_DIRECT_WRITE = 4 << 10 };

const char *http_method(const http_exchange *x) {
    static const char *const methods[] = {"GET", "POST", "HEAD", "OPTIONS", "PUT", "DELETE", "PATCH"};
    for (size_t i = 0; x->head.method && i < COUNT_OF(methods); i++)
        if (strcmp(methods[i], x->head.method) == 0) return methods[i];
    return "-";
}

const char *http_path(const http_exchange *x) {
    const struct evhttp_uri *uri = x->request ? evhttp_request_get_evhttp_uri(x->request) : x->head.uri;
    const char *path = uri ? evhttp_uri_get_path(uri) : NULL;
    return path ? path : "";
}

const char *http_peer(const http_exchange *x) {
    char *address;
    ev_uint16_t port;
    evhttp_connection_get_peer(x->evcon, &address, &port);
    return address;
}

const char *http_header(const http_exchange *x, const char *name) {
    return evhttp_find_header(x->request ? evhttp_request_get_input_headers(x->request) : &x->head.headers, name);
}

bool http_has_body(const http_exchange *x) {
    return http_head_has_body(&x->head);
}

struct evbuffer *http_take_body(http_exchange *x) {
    struct evbuffer *body = evbuffer_new();
    if (body) evbuffer_add_buffer(body, evhttp_request_get_input_buffer(x->request));
    return body;
}

void http_forget_body(http_exchange *x) {
    *x->received_by_all -= x->received;
    x->received = 0;
}

void http_hold(http_exchange *x, budget_share *share, size_t bytes) {
    x->unsent = (budget_share){share->of, MIN(bytes, share->bytes)};
    share->bytes -= x->unsent.bytes;
}

void http_watch(http_exchange *x, http_watcher watcher) {
    x->on_gone = watcher.on_gone;
    x->on_drained = watcher.on_drained;
    x->watcher = watcher.user;
}

void http_add_header(http_exchange *x, const char *name, const char *value) {
    evhttp_add_header(x->request ? evhttp_request_get_output_headers(x->request) : &x->head.reply_headers, name, value);
}

static struct evhttp_request *take_request(http_exchange *x) {
    struct evhttp_request *request = x->request;
    x->request = NULL;
    return request;
}

void http_send(http_exchange *x, int status, const char *content_type, const buf *body) {
    if (content_type) http_add_header(x, "Content-Type", content_type);
    struct evhttp_request *request = take_request(x);
    bool has_body = body->length && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD;
    if (body->failed || (has_body && evbuffer_add(evhttp_request_get_output_buffer(request), body->data, body->length)))
        status = HTTP_SERVUNAVAIL;
    evhttp_send_reply(request, status, status == 429 ? "Too Many Requests" : NULL, NULL);
}

static void free_sent(const void *data, size_t length, void *text) {
    (void)data, (void)length;
    mem_free(text);
}

void http_send_json(http_exchange *x, buf *body) {
    struct evbuffer *output = evhttp_request_get_output_buffer(x->request);
    bool added = evbuffer_add_reference(output, body->data, body->length, free_sent, body->data) == 0;
    if (added) *body = (buf){0};
    http_send(x, 200, HTTP_JSON, &(buf){.failed = !added});
}

void http_add_refusal_headers(http_exchange *x, const refusal *why) {
    if (refusal_is_temporary(why)) http_add_header(x, "Retry-After", "1");
}

void http_send_refusal(http_exchange *x, const refusal *why, const buf *json) {
    http_add_refusal_headers(x, why);
    http_send(x, why->status, HTTP_JSON, json);
}

void http_stream_start(http_exchange *x, const char *content_type) {
    /* To an HTTP/1.0 client that asks for keep-alive, evhttp would promise a length of 0. */
    const char *wish = http_header(x, "Connection");
    if (wish && evutil_ascii_strcasecmp(wish, "close") != 0)
        evhttp_remove_header(evhttp_request_get_input_headers(x->request), "Connection");
    http_add_header(x, "Content-Type", content_type);
    http_add_header(x, "Cache-Control", "no-cache");
    http_add_header(x, "X-Accel-Buffering", "no");
    evhttp_send_reply_start(x->request, HTTP_OK, NULL);
    x->chunked = evhttp_find_header(evhttp_request_get_output_headers(x->request), "Transfer-Encoding") != NULL;
}

static void on_drained(struct evhttp_connection *evcon, void *user) {
    (void)evcon;
    connection *c = user;
    if (c->request && c->on_drained) c->on_drained(c->watcher);
}

/* Writes a small chunk, such as one token, straight to the socket. That takes one system call, where going through the
 * event loop takes four. What the socket does not take is queued, and evhttp handles any error when it writes that. */
static bool write_at_once(connection *c, const char *text, size_t length) {
    char chunk[MAX_DIRECT_WRITE + sizeof "ffffffff\r\n\r\n"];
    size_t total = (size_t)snprintf(chunk, sizeof chunk, "%zx\r\n%.*s\r\n", length, (int)length, text);
    ssize_t result = send(bufferevent_getfd(c->channel), chunk, total, MSG_NOSIGNAL);
    size_t sent = (size_t)MAX(result, 0);
    return sent == total || bufferevent_write(c->channel, chunk + sent, total - sent) == 0;
}

bool http_stream_write(http_exchange *x, const char *text, size_t length) {
    if (x->chunked && length <= MAX_DIRECT_WRITE && !http_stream_backlog(x)) return write_at_once(x, text, length);
    if (evbuffer_add(x->scratch, text, length)) return false;
    evhttp_send_reply_chunk_with_cb(x->request, x->scratch, on_drained, x);
    return true;
}

size_t http_stream_backlog(const http_exchange *x) {
    return evbuffer_get_length(bufferevent_get_output(x->channel));
}

void http_stream_end(http_exchange *x) {
    evhttp_send_reply_end(take_request(x));
}
