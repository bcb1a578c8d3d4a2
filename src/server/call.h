/* Takes one POST, which is a `call`, from its body to its line in the log. A worker parses and submits the request,
 * and the event loop then sends the reply. Only the event loop's thread may use these functions. A call outlives its
 * client for as long as the engine or a worker is still busy with it. */
#pragma once

#include "server/common/dialect.h"
#include "server/workers.h"

typedef struct call call;

/* The calls in progress, and what they work with. Start with `list` zeroed. */
typedef struct {
    const service *service;
    struct event_base *base;
    workers *workers;
    metrics *metrics;
    LIST_HEAD(, call) list;
} call_set;

/* Starts to answer a POST to one of the dialect's routes. `key` is NULL on a server without keys. */
void call_start(call_set *calls, http_exchange *exchange, const dialect *d, const route *to, const key_digest *key);

/* Sends the engine's new events to the clients of all calls. */
void calls_advance(call_set *calls);

/* Ends every reply with this refusal. A stream that has begun gets it as its last event. */
void calls_abort(call_set *calls, const refusal *why);

/* Frees what is left, once no worker runs and no client is connected. */
void calls_free(call_set *calls);

/* Counts a reply and logs its one line. No argument but `why`, whose status is 0 for a success, may hold text that the
 * client sent. */
void calls_record(call_set *calls, const char *peer, const char *method, const char *path, const char *detail,
                  const refusal *why);
