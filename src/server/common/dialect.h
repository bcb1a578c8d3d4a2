/* A dialect is one API that the server speaks, such as OpenAI's. It owns everything that its clients can tell apart:
 * its routes, the framing of its streams, its error bodies and the headers that carry a key. Code outside a dialect's
 * folder knows it only through these structs.
 *
 * To add one, make a folder that defines a `dialect`, and add it to the list in server/dialects.c. The folder
 * anthropic/ is the shortest example. */
#pragma once

#include "server/common/reply.h"
#include "server/http/exchange.h"

typedef enum { SERVER_LOADING, SERVER_READY, SERVER_DRAINING } server_phase;

/* The server's state at this moment. */
typedef struct {
    server_phase phase;
    const service *service; /* its engine is NULL while the model loads */
    const metrics *metrics;
    unsigned connections;
} server_status;

/* A path, and exactly one of the four ways to answer it. */
typedef struct {
    const char *path; /* one that ends in a slash, other than "/", also takes every path below it */

    /* A POST that generates. */
    const endpoint *endpoint;
    /* Any other POST. It runs on a worker, and returns the reply or records a refusal in `f`. */
    json_t *(*post)(const fields *f, const service *s);
    /* A GET that needs the model. */
    json_t *(*get)(const service *s);
    /* A GET that is answered in every phase and is not logged. It sends its own reply, or records a refusal. */
    void (*get_any_time)(http_exchange *x, const server_status *status, refusal *why);

    bool needs_no_key;
} route;

/* A header that may carry the API key. `scheme` is a word that may come before the key, or NULL. */
typedef struct {
    const char *name, *scheme;
} key_header;

typedef struct {
    const route *routes; /* ends with a NULL path; the first that fits is taken */

    /* A path that starts with this and is no route gets its 404 from this dialect. May be NULL. */
    const char *path_prefix;

    /* Ends with a NULL name. The first has a scheme, and is the one that a 401 recommends. */
    const key_header *key_headers;

    /* The body of a refusal. NULL if memory ran out. */
    json_t *(*error_body)(const refusal *why);
} dialect;

/* "Authorization: Bearer KEY" or "X-Api-Key: KEY". Proxies and clients mix the two, so most dialects take both. */
extern const key_header bearer_or_x_api_key[];

/* Refuses with a 503 while the server loads or drains. */
void refuse_unless_ready(server_phase phase, refusal *why);

/* Ends the reply with a refusal in the dialect's words. */
void dialect_send_refusal(const dialect *d, http_exchange *x, const refusal *why);
