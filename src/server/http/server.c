#include "server/http/server.h"

#include <errno.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "server/http/connection.h"

enum {
    MAX_HEADER_BYTES = 64 << 10,
    MAX_PIPELINED_BYTES = 64 << 10, /* read ahead while a reply is in progress */
    BODY_BUDGET = 4,                /* all bodies in memory together, in multiples of the largest allowed */
    SMALL_REQUEST = 128 << 10,      /* a request up to this size is accepted even beyond that budget */
    SPARE_CONNECTIONS = 64,         /* accepted past the limit, only so that they can be sent a 503 */
    LINGER_S = 30,                  /* for a refused client that reads only once it has sent all of its body */
    LINGER_IDLE_S = 5,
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

/* ---- Connections ---- */

static void update_accepting(http_server *server) {
    if (!server->listener) return;
    if (server->connection_count < server->options.max_connections + SPARE_CONNECTIONS)
        evconnlistener_enable(server->listener);
    else
        evconnlistener_disable(server->listener);
}

static void end_busy(connection *c) {
    http_server *server = c->server;
    if (!c->busy) return;
    c->busy = false;
    if (--server->busy_count == 0) server->options.on_idle(server->options.user);
}

static void connection_destroy(connection *c) {
    http_server *server = c->server;
    if (c->lingering) {
        int fd = event_get_fd(c->lingering);
        event_free(c->lingering);
        close(fd);
    }
    http_head_clear(&c->head);
    event_free(c->deferred_check);
    LIST_REMOVE(c, link);
    mem_free(c);
    server->connection_count--;
    update_accepting(server);
}

/* Closing a socket with unread input resets it, and the client would lose the refusal. So read on for a while. */
static void on_linger(evutil_socket_t fd, short what, void *user) {
    connection *c = user;
    char discarded[64 << 10];
    ssize_t got = what & EV_READ ? recv(fd, discarded, sizeof discarded, MSG_TRUNC) : 0;
    bool open = got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
    if (!open || clock_now_us() > c->linger_until_us) connection_destroy(c);
}

static void start_lingering(connection *c, int fd) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) return;
    c->lingering = event_new(c->server->base, copy, EV_READ | EV_PERSIST, on_linger, c);
    if (!c->lingering) {
        close(copy);
        return;
    }
    c->linger_until_us = clock_now_us() + (int64_t)LINGER_S * 1000000;
    event_add(c->lingering, &(struct timeval){.tv_sec = LINGER_IDLE_S});
}

/* evhttp has no request to answer yet, so this writes the reply itself and closes. */
static void refuse_early(connection *c, const refusal *why) {
    buf body = {0}, reply = {0};
    c->server->options.on_early_refusal(c->server->options.user, c, why, &body);
    http_add_refusal_headers(c, why);
    buf_printf(&reply, "HTTP/1.1 %d Refused\r\nContent-Type: " HTTP_JSON "\r\nContent-Length: %zu\r\n", why->status,
               body.length);
    for (const struct evkeyval *h = TAILQ_FIRST(&c->head.reply_headers); h; h = TAILQ_NEXT(h, next))
        buf_printf(&reply, "%s: %s\r\n", h->key, h->value);
    buf_printf(&reply, "Connection: close\r\n\r\n%s", buf_text(&body));

    int fd = bufferevent_getfd(c->channel);
    bufferevent_disable(c->channel, EV_READ | EV_WRITE); /* or epoll would go on watching it through the copy */
    if (!body.failed && !reply.failed && send(fd, reply.data, reply.length, MSG_NOSIGNAL) > 0) start_lingering(c, fd);
    buf_free(&body);
    buf_free(&reply);
    evhttp_connection_free(c->evcon);
}

static bool is_over_budget(const connection *c) {
    return c->received > SMALL_REQUEST &&
           !budget_is_fair(BODY_BUDGET * c->server->options.max_body, c->server->received, c->received);
}

static bool has_head_to_check(const connection *c) {
    return !c->head_checked && http_head_has_body(&c->head);
}

static void take_input(connection *c, size_t added) {
    c->received += added;
    c->server->received += added;
    if (c->busy) return;
    http_head_feed(&c->head, bufferevent_get_input(c->channel), added);
    if (has_head_to_check(c) || c->head.out_of_memory || is_over_budget(c)) event_active(c->deferred_check, 0, 0);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *user) {
    (void)input;
    take_input(user, change->n_added);
}

/* Output outside an exchange is evhttp's own: "100 Continue", or an error page in HTML. */
static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *user) {
    (void)output;
    connection *c = user;
    if (!c->busy && change->n_added) event_active(c->deferred_check, 0, 0);
}

static void on_close(struct evhttp_connection *evcon, void *user) {
    (void)evcon;
    connection *c = user;
    evbuffer_remove_cb(bufferevent_get_input(c->channel), on_input, c);
    evbuffer_remove_cb(bufferevent_get_output(c->channel), on_output, c);
    if (c->request) {
        if (c->on_gone) c->on_gone(c->watcher);
        /* evhttp detaches an unanswered request from a failed connection, and leaves it to us. */
        if (!evhttp_request_get_connection(c->request)) evhttp_request_free(c->request);
    }
    c->request = NULL;
    c->evcon = NULL;
    c->server->adopted_count--;
    http_forget_body(c);
    budget_release(&c->unsent);
    end_busy(c);
    event_del(c->deferred_check);
    if (!c->lingering) connection_destroy(c);
}

/* Links our connection with evhttp's. evhttp has no callback for a new connection, but by now it has made its own the
 * argument of the channel's callbacks, so it is taken from there. */
static void adopt(connection *c) {
    http_server *server = c->server;
    void *evcon = NULL;
    bufferevent_getcb(c->channel, NULL, NULL, NULL, &evcon);
    bufferevent_decref(c->channel);
    if (!evcon) {
        connection_destroy(c);
        return;
    }
    c->evcon = evcon;
    server->adopted_count++;
    evhttp_connection_set_closecb(c->evcon, on_close, c);

    refusal why = {0};
    refuse_unless_allocated(&why, evbuffer_add_cb(bufferevent_get_input(c->channel), on_input, c) &&
                                      evbuffer_add_cb(bufferevent_get_output(c->channel), on_output, c));
    if (server->adopted_count > server->options.max_connections)
        refuse(&why, 503, "too_many_connections", "the server is at its limit of %u connections (--max-connections)",
               server->options.max_connections);
    if (why.status) refuse_early(c, &why);
}

/* The status of the reply that evhttp has queued, or 0. */
static int queued_status(const connection *c) {
    char line[sizeof "HTTP/1.1 200"] = {0};
    const unsigned char *start = evbuffer_pullup(bufferevent_get_output(c->channel), sizeof line - 1);
    if (start) snprintf(line, sizeof line, "%.*s", (int)sizeof line - 1, (const char *)start);
    return (int)strtol(line + sizeof "HTTP/1.1", NULL, 10);
}

/* Adopts a new connection, or refuses a request that has not yet come whole. This runs as an event of its own, because
 * a connection cannot be closed from inside evhttp's callbacks. */
static void on_deferred_check(evutil_socket_t fd, short what, void *user) {
    (void)fd, (void)what;
    connection *c = user;
    if (!c->evcon) {
        adopt(c);
        return;
    }
    if (c->busy) return;
    size_t max_body = c->server->options.max_body;
    int status = queued_status(c);
    refusal why = {0};
    refuse_unless_allocated(&why, !c->head.out_of_memory);
    if (has_head_to_check(c)) {
        c->head_checked = true;
        c->server->options.on_head(c->server->options.user, c, &why);
    }
    if (status == 413)
        refuse(&why, 413, "request_too_large", "the request body is over the limit of %zu MiB (--max-body-mb)",
               max_body >> 20);
    if (status >= 400)
        refuse(&why, 400, NULL, "the request is not valid HTTP, or its headers are over the limit of %d KiB",
               MAX_HEADER_BYTES >> 10);
    if (is_over_budget(c))
        refuse(&why, 503, NULL, "request bodies in memory are over the limit of %zu MiB (%d times --max-body-mb)",
               BODY_BUDGET * max_body >> 20, BODY_BUDGET);
    if (why.status) refuse_early(c, &why);
}

static struct bufferevent *on_accept(struct event_base *base, void *user) {
    http_server *server = user;
    connection *c = mem_zalloc(1, sizeof *c);
    if (c) c->deferred_check = event_new(base, -1, 0, on_deferred_check, c);
    if (c && c->deferred_check) c->channel = bufferevent_socket_new(base, -1, 0);
    if (!c || !c->channel) {
        if (c && c->deferred_check) event_free(c->deferred_check);
        mem_free(c);
        return NULL; /* evhttp makes its own, and on_request will not know it */
    }
    c->server = server;
    c->received_by_all = &server->received;
    c->scratch = server->scratch;
    http_head_init(&c->head);
    bufferevent_incref(c->channel);
    LIST_INSERT_HEAD(&server->connections, c, link);
    server->connection_count++;
    update_accepting(server);
    event_active(c->deferred_check, 0, 0);
    return c->channel;
}

/* With no descriptor to accept into, the listener stays readable and the loop would spin. A connection that closes
 * frees one, and resumes accepting. */
static void on_accept_error(struct evconnlistener *listener, void *user) {
    (void)user;
    if (errno == EMFILE) evconnlistener_disable(listener);
}

/* ---- While a reply is in progress ---- */

static void set_timeouts(connection *c) {
    struct timeval timeout = {.tv_sec = c->server->options.timeout_s};
    /* A client that waits for its reply sends nothing, and is not idle. */
    bufferevent_set_timeouts(c->channel, c->busy ? NULL : &timeout, &timeout);
    bufferevent_setwatermark(c->channel, EV_READ, 0, c->busy ? MAX_PIPELINED_BYTES : 0);
}

static void on_written(struct evhttp_request *request, void *user) {
    (void)request;
    connection *c = user;
    http_forget_body(c);
    budget_release(&c->unsent);
    end_busy(c);
    set_timeouts(c);
    http_head_clear(&c->head);
    c->head_checked = false;
    take_input(c, evbuffer_get_length(bufferevent_get_input(c->channel))); /* the start of a pipelined request */
}

/* evhttp stops reading until the reply starts, and so would miss the client leaving. Read on, without parsing. */
static void keep_reading(connection *c) {
    bufferevent_data_cb on_write;
    bufferevent_event_cb on_event;
    bufferevent_getcb(c->channel, NULL, &on_write, &on_event, NULL);
    bufferevent_setcb(c->channel, NULL, on_write, on_event, c->evcon);
    bufferevent_enable(c->channel, EV_READ);
}

static void on_request(struct evhttp_request *request, void *user) {
    http_server *server = user;
    struct evhttp_connection *evcon = evhttp_request_get_connection(request);
    connection *c = LIST_FIRST(&server->connections);
    while (c && c->evcon != evcon) c = LIST_NEXT(c, link);
    if (!c || !c->head.complete) { /* memory ran out */
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    c->request = request;
    http_watch(c, (http_watcher){0});
    c->busy = true;
    server->busy_count++;
    evhttp_request_set_on_complete_cb(request, on_written, c);
    set_timeouts(c);
    keep_reading(c);
    server->options.on_request(server->options.user, c);
}

/* ---- The server ---- */

pl_status http_server_create(struct event_base *base, int socket, const http_options *options, http_server **out,
                             pl_error *error) {
    struct evconnlistener *listener =
        evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, socket);
    http_server *server = listener ? mem_zalloc(1, sizeof *server) : NULL;
    if (server)
        *server =
            (http_server){.options = *options, .base = base, .evhttp = evhttp_new(base), .scratch = evbuffer_new()};
    if (!server || !server->evhttp || !server->scratch || !evhttp_bind_listener(server->evhttp, listener)) {
        if (listener)
            evconnlistener_free(listener);
        else
            close(socket);
        http_server_destroy(server);
        return error_no_memory(error);
    }
    server->listener = listener;
    evconnlistener_set_error_cb(listener, on_accept_error);
    evhttp_set_bevcb(server->evhttp, on_accept, server);
    evhttp_set_gencb(server->evhttp, on_request, server);
    evhttp_set_allowed_methods(server->evhttp, EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_HEAD | EVHTTP_REQ_OPTIONS |
                                                   EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_PATCH);
    evhttp_set_default_content_type(server->evhttp, NULL);
    evhttp_set_max_headers_size(server->evhttp, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->evhttp, (ev_ssize_t)options->max_body);
    evhttp_set_timeout(server->evhttp, (int)options->timeout_s);
    *out = server;
    return PL_OK;
}

void http_server_destroy(http_server *server) {
    if (!server) return;
    server->listener = NULL;
    if (server->evhttp) evhttp_free(server->evhttp);
    for (connection *c = LIST_FIRST(&server->connections), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        if (!c->lingering) bufferevent_decref(c->channel); /* it was never adopted */
        connection_destroy(c);
    }
    if (server->scratch) evbuffer_free(server->scratch);
    mem_free(server);
}

unsigned http_server_connections(const http_server *server) {
    return server->adopted_count;
}

bool http_server_is_idle(const http_server *server) {
    return server->busy_count == 0;
}
