#include "server/routes.h"

#include <string.h>

#include "server/dialects.h"

static bool is_method(const http_exchange *x, const char *method) {
    return strcmp(http_method(x), method) == 0;
}

static void check_caller(const router *r, http_exchange *x, refusal *why) {
    const server_config *config = r->calls.service->config;
    const char *host = http_header(x, "Host"), *origin = http_header(x, "Origin");
    if (!access_allows_host(config->allowed_hosts, config->host, r->loopback, host))
        refuse(why, 403, "host_not_allowed", "the host '%.200s' is not allowed; list it in --allow-host", host);
    if (!access_allows_origin(config->allowed_origins, origin, host))
        refuse(why, 403, "origin_not_allowed", "the origin '%.200s' is not allowed; list it in --allow-origin", origin);
    if (!origin || why->status) return;
    http_add_header(x, "Access-Control-Allow-Origin", origin);
    http_add_header(x, "Access-Control-Expose-Headers", "Retry-After");
    http_add_header(x, "Vary", "Origin");
}

/* A route that needs no key is open only to requests without a body, so that a stranger can never make us read one. */
static void check_key(const router *r, route_match match, http_exchange *x, key_digest *key, refusal *why) {
    const char *keys = r->calls.service->config->api_keys;
    bool is_open = is_method(x, "OPTIONS") || (match.route && match.route->needs_no_key);
    if (!keys || (is_open && !http_has_body(x))) return;
    const key_header *usual = match.dialect->key_headers;
    for (const key_header *h = usual; h->name; h++)
        if (access_find_key(keys, http_header(x, h->name), h->scheme, key)) return;
    http_add_header(x, "WWW-Authenticate", usual->scheme);
    bool is_first_fault = !why->status;
    refuse(why, 401, "invalid_api_key", "the API key is missing or wrong; send it as '%s: %s KEY'", usual->name,
           usual->scheme);
    if (is_first_fault) why->loggable = SIZE_MAX; /* the message quotes nothing from the request */
}

static void check_method(const route *found, http_exchange *x, refusal *why) {
    bool takes_get = found->get || found->get_any_time;
    if (takes_get ? is_method(x, "GET") || is_method(x, "HEAD") : is_method(x, "POST")) return;
    http_add_header(x, "Allow", takes_get ? "GET, HEAD, OPTIONS" : "POST, OPTIONS");
    refuse(why, 405, NULL, "%s takes %s, not %s", found->path, takes_get ? "GET" : "POST", http_method(x));
}

/* Answers a browser's CORS preflight, which never carries a key. */
static void send_preflight(http_exchange *x) {
    const char *headers = http_header(x, "Access-Control-Request-Headers");
    if (headers) http_add_header(x, "Access-Control-Allow-Headers", headers);
    http_add_header(x, "Access-Control-Allow-Methods", "GET, HEAD, POST, OPTIONS");
    http_add_header(x, "Access-Control-Max-Age", "600");
    http_send(x, 204, NULL, &(buf){0});
}

/* Counts and logs a reply that no call has made. A path that is no route is the client's own text, so it is left out.
 */
static void record(router *r, const route *found, const http_exchange *x, const refusal *why) {
    calls_record(&r->calls, http_peer(x), http_method(x), found ? found->path : "-", "", why);
}

static void run_route(router *r, route_match match, http_exchange *x, const key_digest *key) {
    const service *s = r->calls.service;
    refusal why = {0};
    if (match.route->get_any_time) {
        const server_status status = {r->phase, s, r->calls.metrics, http_server_connections(r->http)};
        match.route->get_any_time(x, &status, &why);
        if (why.status) dialect_send_refusal(match.dialect, x, &why);
    } else if (match.route->get) {
        buf body = {0};
        node_write(&body, match.route->get(s));
        record(r, match.route, x, &why);
        http_send(x, 200, HTTP_JSON, &body);
        buf_free(&body);
    } else {
        call_start(&r->calls, x, match.dialect, match.route, s->config->api_keys ? key : NULL);
    }
}

void routes_check_head(router *r, http_exchange *exchange, refusal *why) {
    check_caller(r, exchange, why);
    check_key(r, dialects_find_route(http_path(exchange)), exchange, &(key_digest){0}, why);
}

void routes_refuse_early(router *r, const http_exchange *x, const refusal *why, buf *json) {
    route_match match = dialects_find_route(http_path(x));
    record(r, match.route, x, why);
    node_write(json, match.dialect->error_body(why));
}

void routes_dispatch(router *r, http_exchange *exchange) {
    refusal why = {0};
    if (r->phase == SERVER_DRAINING) http_add_header(exchange, "Connection", "close");
    route_match match = dialects_find_route(http_path(exchange));
    const route *found = match.route;
    key_digest key = {0};
    check_caller(r, exchange, &why);
    check_key(r, match, exchange, &key, &why);
    if (!why.status && is_method(exchange, "OPTIONS")) {
        send_preflight(exchange);
        return;
    }
    if (!found) refuse(&why, 404, NULL, "there is no route %.200s", http_path(exchange));
    if (found) check_method(found, exchange, &why);
    if (found && !found->get_any_time) refuse_unless_ready(r->phase, &why);
    if (found && !why.status) {
        run_route(r, match, exchange, &key);
        return;
    }
    record(r, found, exchange, &why);
    dialect_send_refusal(match.dialect, exchange, &why);
}
