#include "bench/client.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "bench/interrupt.h"

enum { POLL_MS = 200, MAX_REPLY_BYTES = 256 << 20, DEATH_NOTICE_US = 100000, LEAST_HEALTH_PAUSE_US = 1000 };

typedef struct {
    http_call *call;
    CURL *easy;
    buf unread;
    bool streamed, out_of_memory;
    int64_t *heard_us;
} transfer;

typedef struct {
    CURLM *multi;
    struct curl_slist *headers;
    transfer *transfers;
    int64_t heard_us;
} exchange;

static void take_reply(http_call *call, const char *text, size_t length) {
    json_t *reply;
    if (json_read_text(text, length, JSON_DEFAULT_MAX_DEPTH, &reply, NULL) != PL_OK) return;
    json_decref(call->reply);
    call->reply = reply;
    json_t *content = json_object_get(reply, "content");
    if (json_is_string(content)) buf_append(&call->text, json_string_value(content), json_string_length(content));
}

static void take_event(transfer *t, const char *text, size_t length) {
    http_call *call = t->call;
    take_reply(call, text, length);
    if (!json_is_false(json_object_get(call->reply, "stop"))) return;
    if (!mem_reserve(&call->arrivals, &call->arrival_capacity, call->arrival_count + 1, sizeof *call->arrivals)) {
        t->out_of_memory = true;
        return;
    }
    size_t tokens = json_array_size(json_object_get(call->reply, "tokens"));
    call->arrivals[call->arrival_count++] = (token_arrival){*t->heard_us, (uint32_t)MAX(tokens, 1)};
}

static void take_whole_lines(transfer *t) {
    static const char prefix[] = "data:";
    const char *line = t->unread.data, *end = line + t->unread.length;
    for (const char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1)
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            take_event(t, line + strlen(prefix), (size_t)(stop - line) - strlen(prefix));
    buf_drop_front(&t->unread, (size_t)(line - t->unread.data));
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *user) {
    transfer *t = user;
    *t->heard_us = clock_now_us();
    buf_append(&t->unread, bytes, size * count);
    if (t->unread.failed || !t->unread.data || t->unread.length > MAX_REPLY_BYTES) return 0;
    curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &t->call->http_status);
    if (t->streamed && t->call->http_status == 200) take_whole_lines(t);
    return size * count;
}

static bool add_transfer(exchange *x, transfer *t, uint16_t port) {
    t->heard_us = &x->heard_us;
    t->streamed = json_is_true(json_object_get(t->call->request, "stream"));
    t->easy = curl_easy_init();
    if (!t->easy) return false;
    char url[128];
    snprintf(url, sizeof url, "http://127.0.0.1:%u%s", port, t->call->path);
    bool ok = curl_easy_setopt(t->easy, CURLOPT_URL, url) == CURLE_OK;
    ok &= curl_easy_setopt(t->easy, CURLOPT_PROXY, "") == CURLE_OK;
    curl_easy_setopt(t->easy, CURLOPT_HTTPHEADER, x->headers);
    curl_easy_setopt(t->easy, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(t->easy, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(t->easy, CURLOPT_PRIVATE, t);
    if (t->call->request) {
        char *body = json_dumps(t->call->request, JSON_COMPACT);
        ok &= body && curl_easy_setopt(t->easy, CURLOPT_COPYPOSTFIELDS, body) == CURLE_OK;
        free(body);
    }
    return ok && curl_multi_add_handle(x->multi, t->easy) == CURLM_OK;
}

static pl_status finish_transfer(const CURLMsg *message, pl_error *error) {
    transfer *t;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &t);
    http_call *call = t->call;
    call->done_us = clock_now_us();
    curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &call->http_status);
    if (t->unread.length) take_reply(call, t->unread.data, t->unread.length);
    if (t->out_of_memory || t->unread.failed || call->text.failed) return error_no_memory(error);
    if (message->data.result == CURLE_OK) return PL_OK;
    return error_set(error, PL_ERR_IO, "%s failed: %s", call->path, curl_easy_strerror(message->data.result));
}

static pl_status drive(const http_client *client, exchange *x, pl_error *error) {
    for (;;) {
        int running, queued;
        if (curl_multi_perform(x->multi, &running) != CURLM_OK) return error_no_memory(error);
        for (CURLMsg *message; (message = curl_multi_info_read(x->multi, &queued));)
            TRY(finish_transfer(message, error));
        TRY(interrupt_check(error));
        if (!running) return PL_OK;
        TRY(process_check_running(client->server, error));
        if (clock_now_us() - x->heard_us > client->timeout_s * INT64_C(1000000))
            return error_set(error, PL_ERR_BUSY, "the server hung: no answer for %u s (--timeout)", client->timeout_s);
        curl_multi_poll(x->multi, NULL, 0, POLL_MS, NULL);
    }
}

static pl_status attempt(const http_client *client, http_call *calls, size_t count, pl_error *error) {
    exchange x = {.multi = curl_multi_init(), .transfers = mem_zalloc(count, sizeof(transfer))};
    x.headers = curl_slist_append(NULL, "Content-Type: application/json");
    bool ready = x.multi && x.transfers && x.headers && curl_slist_append(x.headers, "Expect:");
    for (size_t i = 0; ready && i < count; i++) {
        x.transfers[i].call = &calls[i];
        ready = add_transfer(&x, &x.transfers[i], client->server->port);
    }
    x.heard_us = clock_now_us();
    for (size_t i = 0; i < count; i++) calls[i].sent_us = x.heard_us;
    pl_status status = ready ? drive(client, &x, error) : error_no_memory(error);

    for (size_t i = 0; x.transfers && i < count; i++) {
        if (x.transfers[i].easy) curl_multi_remove_handle(x.multi, x.transfers[i].easy);
        curl_easy_cleanup(x.transfers[i].easy);
        buf_free(&x.transfers[i].unread);
    }
    curl_multi_cleanup(x.multi);
    curl_slist_free_all(x.headers);
    mem_free(x.transfers);
    return status;
}

pl_status client_exchange(const http_client *client, http_call *calls, size_t count, pl_error *error) {
    pl_status status = attempt(client, calls, count, error);
    if (status != PL_ERR_IO) return status;
    /* A dying server's sockets close a moment before its end can be seen, and its end is the better message. */
    interrupt_sleep_us(DEATH_NOTICE_US);
    TRY(process_check_running(client->server, error));
    return status;
}

pl_status http_call_check(const http_call *call, pl_error *error) {
    json_t *problem = json_read_member(call->reply, "error");
    if (call->http_status == 200 && json_is_object(call->reply) && !problem) return PL_OK;
    const char *message = json_string_value(json_is_object(problem) ? json_object_get(problem, "message") : problem);
    if (json_read_equals(json_object_get(problem, "code"), "context_length_exceeded") ||
        json_read_equals(json_object_get(problem, "type"), "exceed_context_size_error"))
        return error_set(error, PL_ERR_CONTEXT_LENGTH, "does not fit the context");
    return error_set(error, PL_ERR_INVALID, "%s answered %ld: %s", call->path, call->http_status,
                     message ? message : "not the JSON that llama-server gives");
}

void http_call_free(http_call *call) {
    json_decref(call->request);
    json_decref(call->reply);
    buf_free(&call->text);
    mem_free(call->arrivals);
    *call = (http_call){0};
}

pl_status client_post(const http_client *client, const char *path, json_t *request, json_t **reply, pl_error *error) {
    http_call call = {.path = path, .request = request};
    pl_status status = request ? client_exchange(client, &call, 1, error) : error_no_memory(error);
    if (status == PL_OK) status = http_call_check(&call, error);
    *reply = status == PL_OK ? json_incref(call.reply) : NULL;
    http_call_free(&call);
    return status;
}

pl_status client_await_health(const http_client *client, pl_error *error) {
    for (;;) {
        http_call call = {.path = "/health"};
        pl_status status = attempt(client, &call, 1, error);
        bool healthy = status == PL_OK && call.http_status == 200;
        http_call_free(&call);
        if (healthy) return PL_OK;
        if (status != PL_OK && status != PL_ERR_IO) return status;
        TRY(process_check_running(client->server, error));
        int64_t waited_us = clock_now_us() - client->server->started_us;
        if (waited_us > client->timeout_s * INT64_C(1000000))
            return error_set(error, PL_ERR_BUSY, "the server hung: not ready after %u s (--timeout)",
                             client->timeout_s);
        /* Often enough to time the start to 1%, and no more: asking takes the server's time. */
        interrupt_sleep_us(MIN(MAX(waited_us / 100, LEAST_HEALTH_PAUSE_US), POLL_MS * 1000));
    }
}
