/* An HTTP client for a server that the benchmark started on loopback. It uses one thread, and a new connection for
 * every call. */
#pragma once

#include "base/json.h"
#include "bench/process.h"

typedef struct {
    const server_process *server;
    uint32_t timeout_s; /* the longest that the server may stay silent */
} http_client;

/* One event of a stream that brought tokens. */
typedef struct {
    int64_t at_us;
    uint32_t tokens;
} token_arrival;

/* The caller sets the first two fields, zeroes the rest, and later calls http_call_free. */
typedef struct {
    const char *path;
    json_t *request; /* owned; NULL makes a GET. With "stream": true the reply is read as events */

    long http_status;
    json_t *reply; /* the body, or a stream's last event; NULL when it is not JSON */
    buf text;      /* the `content` of the body, or of all the events */
    int64_t sent_us, done_us;
    token_arrival *arrivals;
    size_t arrival_count, arrival_capacity;
} http_call;

/* Makes the calls at once and waits for all. A server that dies or stays silent is an error; an HTTP status is not. */
pl_status client_exchange(const http_client *client, http_call *calls, size_t count, pl_error *error);

/* An error in the server's own words unless the call was answered with 200 and a JSON object. A prompt that was refused
 * for its length gives PL_ERR_CONTEXT_LENGTH. */
pl_status http_call_check(const http_call *call, pl_error *error);
void http_call_free(http_call *call);

/* One checked call. Takes over `request`; the caller json_decref's the reply. */
pl_status client_post(const http_client *client, const char *path, json_t *request, json_t **reply, pl_error *error);

/* Waits until /health answers 200. */
pl_status client_await_health(const http_client *client, pl_error *error);
