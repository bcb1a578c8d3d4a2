#include "server/call.h"

#include <netinet/in.h>
#include <stdio.h>

#include "api/stats_json.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/os.h"
#include "server/common/body.h"
#include "server/http/server.h"

enum {
    CLIENT_LEFT = 499,
    MAX_BACKLOG = 256 << 10, /* past this, a stream's events wait in the engine, where they are small */
    LARGE_REPLY = 4 << 20,   /* past this, a worker puts a whole reply together */
};

struct call {
    call_set *set;
    LIST_ENTRY(call) link;
    const dialect *dialect;
    const route *route;
    char peer[INET6_ADDRSTRLEN];
    caller from;

    http_exchange *exchange; /* NULL once the reply has ended or the client has left */
    refusal outcome;         /* why it ended early */
    bool streaming;
    bool paused;       /* until the client has read its backlog */
    bool wrote_lately; /* since the keep-alive timer last fired */
    struct event *keep_alive;
    struct event *resume; /* goes on with the reply once the loop has served the others */

    /* While `working` is true, only the worker may touch the members after it. */
    bool working;
    worker_job job;
    struct evbuffer *body;
    refusal refused;
    reply *reply;
    buf out;
};

void calls_record(call_set *calls, const char *peer, const char *method, const char *path, const char *detail,
                  const refusal *why) {
    int status = why->status ? why->status : 200;
    calls->metrics->replies[status]++;
    buf line = {0};
    buf_printf(&line, "%s %s %s %d%s%s", peer, method, path, status, *detail ? " " : "", detail);
    if (why->status) {
        buf_puts(&line, *detail ? ": " : " ");
        refusal_write_for_log(why, &line);
    }
    notice_send(&calls->service->config->log, "%s", buf_text(&line));
    buf_free(&line);
}

static void describe_reply(const reply *r, buf *out) {
    token_totals totals = reply_totals(r);
    const pl_stats *first = r->choices[0].done->stats;
    buf_printf(out, "id=%s prompt=%lld cached=%lld generated=%lld", r->id, totals.prompt, totals.cached,
               totals.generated);
    if (r->choice_count > 1) buf_printf(out, " choices=%zu", r->choice_count);
    buf_printf(out, " finish=%s ttft_ms=%.1f queue_ms=%.1f tokens_per_s=%.1f", stats_finish_name(first->finish),
               first->ttft_ms, first->queue_ms, stats_decode_rate(first));
}

static void record(const call *c) {
    buf detail = {0};
    if (c->reply && !c->reply->running) describe_reply(c->reply, &detail);
    calls_record(c->set, c->peer, "POST", c->route->path, buf_text(&detail), &c->outcome);
    buf_free(&detail);
}

static void finish(call *c) {
    record(c);
    LIST_REMOVE(c, link);
    if (c->keep_alive) event_free(c->keep_alive);
    if (c->resume) event_free(c->resume);
    if (c->body) evbuffer_free(c->body);
    reply_destroy(c->reply);
    buf_free(&c->out);
    mem_free(c);
}

/* Ending a reply can close its connection there and then, so the call lets go of it first. */
static http_exchange *take_exchange(call *c) {
    http_exchange *exchange = c->exchange;
    c->exchange = NULL;
    return exchange;
}

static void end_stream(call *c, http_exchange *exchange) {
    http_hold(exchange, &c->reply->memory, http_stream_backlog(exchange));
    http_stream_end(exchange);
}

/* Tells the client, if it is still there, of the refusal in `outcome`, and stops the work. */
static void end_early(call *c) {
    http_exchange *exchange = take_exchange(c);
    if (exchange && c->streaming) {
        buf event = {0};
        reply_write_failure(c->reply, &c->outcome, &event);
        if (event.length && !event.failed) http_stream_write(exchange, event.data, event.length);
        buf_free(&event);
        end_stream(c, exchange);
    } else if (exchange) {
        dialect_send_refusal(c->dialect, exchange, &c->outcome);
    }
    if (c->working && workers_withdraw(c->set->workers, &c->job)) c->working = false;
    if (c->working) return;
    if (c->reply) {
        /* The log line needs the engine's last events. For a paused stream they may have arrived already. */
        reply_cancel(c->reply);
        reply_advance(c->reply, c->set->metrics, NULL, 0, NULL);
    }
    if (!c->reply || !c->reply->running) finish(c);
}

static void send_whole(call *c) {
    budget_share own = {.of = c->set->service->memory}, *share = c->reply ? &c->reply->memory : &own;
    if (!refuse_unless_allocated(&c->outcome, !c->out.failed) || !budget_resize(share, c->out.length, &c->outcome)) {
        end_early(c);
        return;
    }
    http_hold(c->exchange, share, c->out.length);
    http_send_json(take_exchange(c), &c->out);
    finish(c);
}

static void start_job(call *c, void (*run)(void *user), void (*done)(void *user), bool large) {
    c->job = (worker_job){.run = run, .done = done, .user = c, .large = large};
    c->working = true;
    workers_submit(c->set->workers, &c->job);
}

static void write_whole(void *user) {
    call *c = user;
    reply_write_whole(c->reply, &c->out);
}

static void on_whole_written(void *user) {
    call *c = user;
    c->working = false;
    if (c->outcome.status)
        end_early(c);
    else
        send_whole(c);
}

static void flush_stream(call *c) {
    if (!c->out.length && !c->out.failed) return;
    refuse_unless_allocated(&c->outcome, !c->out.failed && http_stream_write(c->exchange, c->out.data, c->out.length));
    buf_truncate(&c->out, 0);
    c->wrote_lately = true;
}

/* Takes the engine's new events, sends what the client has room for, and ends the call once no choice runs. */
static void advance(call *c) {
    reply *r = c->reply;
    if (!c->exchange) {
        reply_advance(r, c->set->metrics, NULL, 0, NULL);
        if (!r->running) finish(c);
        return;
    }
    if (!c->paused) {
        size_t backlog = http_stream_backlog(c->exchange), room = MAX_BACKLOG - MIN(backlog, MAX_BACKLOG - 1);
        reply_advance(r, c->set->metrics, &c->out, room, &c->outcome);
        c->paused = c->out.length >= room;
        if (c->streaming) flush_stream(c);
    }
    if (r->running) reply_charge(r, c->out.capacity + http_stream_backlog(c->exchange), &c->outcome);

    if (c->outcome.status) {
        end_early(c);
    } else if (!r->running && c->streaming) {
        end_stream(c, take_exchange(c));
        finish(c);
    } else if (!r->running && r->memory.bytes > LARGE_REPLY) {
        start_job(c, write_whole, on_whole_written, false);
    } else if (!r->running) {
        write_whole(c);
        send_whole(c);
    } else if (r->has_more && !c->paused) {
        event_add(c->resume, &(struct timeval){0});
    }
}

static void on_resume(evutil_socket_t fd, short what, void *user) {
    (void)fd, (void)what;
    call *c = user;
    if (!c->working) advance(c);
}

static void on_drained(void *user) {
    call *c = user;
    if (!c->paused) return;
    c->paused = false;
    advance(c);
}

static void on_gone(void *user) {
    call *c = user;
    c->exchange = NULL;
    refuse(&c->outcome, CLIENT_LEFT, NULL, "the client left, or stopped reading");
    end_early(c);
}

/* Proxies and clients give up on a silent stream, and a queue or a long prompt can be silent for minutes. */
static void on_keep_alive(evutil_socket_t fd, short what, void *user) {
    (void)fd, (void)what;
    call *c = user;
    if (c->exchange && !c->wrote_lately && !http_stream_backlog(c->exchange)) {
        buf ping = {0};
        reply_write_keep_alive(c->reply, &ping);
        if (ping.length && !ping.failed) http_stream_write(c->exchange, ping.data, ping.length);
        buf_free(&ping);
    }
    c->wrote_lately = false;
}

static void start_stream(call *c) {
    c->keep_alive = event_new(c->set->base, -1, EV_PERSIST, on_keep_alive, c);
    if (!refuse_unless_allocated(&c->outcome, c->keep_alive)) return;
    struct timeval period = timeval_of(c->set->service->config->keep_alive_s);
    event_add(c->keep_alive, &period);
    http_stream_start(c->exchange, c->route->endpoint->stream_type);
    c->streaming = true;
    reply_write_start(c->reply, &c->out);
}

/* Runs on a worker. For a route that generates, this submits the request to the engine. */
static void parse_and_submit(void *user) {
    call *c = user;
    json_t *root = body_parse(c->body, c->set->service, c->route->endpoint != NULL, &c->refused);
    if (root && c->route->endpoint) {
        c->reply = reply_create(c->route->endpoint, root, &c->from, c->set->service, &c->refused);
    } else if (root) {
        json_t *answer = c->route->post(&(fields){.object = root, .refusal = &c->refused}, c->set->service);
        json_decref(root);
        node_write(&c->out, answer);
    }
    if (c->job.large) os_heap_trim(); /* or the allocator keeps what one huge body took */
}

static void on_submitted(void *user) {
    call *c = user;
    c->working = false;
    if (c->exchange) http_forget_body(c->exchange);
    if (!c->outcome.status) c->outcome = c->refused;
    if (!c->outcome.status && c->reply && c->reply->query.stream) start_stream(c);
    if (c->outcome.status)
        end_early(c);
    else if (c->reply)
        advance(c);
    else
        send_whole(c);
}

void call_start(call_set *calls, http_exchange *exchange, const dialect *d, const route *to, const key_digest *key) {
    call *c = mem_zalloc(1, sizeof *c);
    if (!c) {
        http_send(exchange, 503, NULL, &(buf){0});
        return;
    }
    *c = (call){.set = calls, .dialect = d, .route = to, .exchange = exchange, .from.t_entry_us = clock_now_us()};
    c->from.has_key = key != NULL;
    if (key) c->from.key = *key;
    snprintf(c->peer, sizeof c->peer, "%s", http_peer(exchange));
    LIST_INSERT_HEAD(&calls->list, c, link);
    c->body = http_take_body(exchange);
    c->resume = evtimer_new(calls->base, on_resume, c);
    if (!refuse_unless_allocated(&c->outcome, c->body && c->resume)) {
        end_early(c);
        return;
    }
    http_watch(exchange, (http_watcher){on_gone, on_drained, c});
    c->from.body_bytes = evbuffer_get_length(c->body);
    start_job(c, parse_and_submit, on_submitted, c->from.body_bytes > HTTP_LARGE_BODY);
}

void calls_advance(call_set *calls) {
    for (call *c = LIST_FIRST(&calls->list), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        if (!c->working) advance(c);
    }
}

void calls_abort(call_set *calls, const refusal *why) {
    for (call *c = LIST_FIRST(&calls->list), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        if (!c->exchange) continue;
        c->outcome = *why;
        end_early(c);
    }
}

void calls_free(call_set *calls) {
    for (call *c = LIST_FIRST(&calls->list), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        finish(c);
    }
}
