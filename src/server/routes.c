#include "server/routes.h"

#include <string.h>

#include "base/mem.h"
#include "server/common/answers.h"
#include "server/common/dialects.h"
#include "server/http/access.h"
#include "server/page/page.h"

typedef struct {
    const char *path; /* a folder, ending in a slash, takes all that lies below */
    call_handler post;
    void (*get)(const service *s, buf *out);
    void (*probe)(router *r, http_exchange *x); /* answered in every phase, and not logged */
    bool needs_no_key;
} route;

static void refuse_unless_ready(const router *r, refusal *why) {
    if (r->phase == SERVER_LOADING) refuse(why, 503, "loading", "the model is loading");
    if (r->phase == SERVER_DRAINING) refuse(why, 503, "shutting_down", "the server is shutting down");
}

static void send_health(router *r, http_exchange *x) {
    refusal why = {0};
    refuse_unless_ready(r, &why);
    if (why.status) {
        http_send_refusal(x, &why);
        return;
    }
    char ok[] = "{\"status\":\"ok\"}";
    http_send(x, 200, HTTP_JSON, &(buf){.data = ok, .length = strlen(ok)});
}

static void send_metrics(router *r, http_exchange *x) {
    buf text = {0};
    metrics_write(r->calls.metrics, r->calls.service->engine, http_server_connections(r->http),
                  r->calls.service->memory->used, &text);
    http_send(x, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
    buf_free(&text);
}

static void send_page(router *r, http_exchange *x) {
    (void)r;
    page_send(x);
}

static const route routes[] = {
    {"/", .probe = send_page, .needs_no_key = true},
    {"/page/", .probe = send_page, .needs_no_key = true},
    {"/v1/chat/completions", .post.dialect = &dialect_chat},
    {"/chat/completions", .post.dialect = &dialect_chat},
    {"/v1/completions", .post.dialect = &dialect_completions},
    {"/v1/responses", .post.dialect = &dialect_responses},
    {"/responses", .post.dialect = &dialect_responses},
    {"/v1/messages", .post.dialect = &dialect_messages},
    {"/v1/messages/count_tokens", .post.answer = answer_count_tokens},
    {"/completion", .post.dialect = &dialect_llama},
    {"/completions", .post.dialect = &dialect_llama},
    {"/tokenize", .post.answer = answer_tokenize},
    {"/detokenize", .post.answer = answer_detokenize},
    {"/apply-template", .post.answer = answer_apply_template},
    {"/v1/models", .get = answer_models},
    {"/models", .get = answer_models},
    {"/v1/models/", .get = answer_model},
    {"/props", .get = answer_props},
    {"/health", .probe = send_health, .needs_no_key = true},
    {"/v1/health", .probe = send_health, .needs_no_key = true},
    {"/metrics", .probe = send_metrics},
};

static const route *find_route(const char *path) {
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        size_t length = strlen(routes[i].path);
        if (strncmp(path, routes[i].path, length) != 0) continue;
        if (!path[length] || (length > 1 && routes[i].path[length - 1] == '/')) return &routes[i];
    }
    return NULL;
}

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

/* No route takes a body from a caller without a key. */
static void check_key(const router *r, const route *found, http_exchange *x, key_digest *key, refusal *why) {
    const char *keys = r->calls.service->config->api_keys;
    bool is_open = is_method(x, "OPTIONS") || (found && found->needs_no_key);
    if (!keys || (is_open && !http_has_body(x))) return;
    if (access_find_key(keys, http_header(x, "Authorization"), http_header(x, "X-Api-Key"), key)) return;
    http_add_header(x, "WWW-Authenticate", "Bearer");
    refuse(why, 401, "invalid_api_key", "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'");
}

static void check_method(const route *found, http_exchange *x, refusal *why) {
    bool takes_get = found->get || found->probe;
    if (takes_get ? is_method(x, "GET") || is_method(x, "HEAD") : is_method(x, "POST")) return;
    http_add_header(x, "Allow", takes_get ? "GET, HEAD, OPTIONS" : "POST, OPTIONS");
    refuse(why, 405, NULL, "%s takes %s, not %s", found->path, takes_get ? "GET" : "POST", http_method(x));
}

/* Browsers send no key with it. */
static void send_preflight(http_exchange *x) {
    const char *headers = http_header(x, "Access-Control-Request-Headers");
    if (headers) http_add_header(x, "Access-Control-Allow-Headers", headers);
    http_add_header(x, "Access-Control-Allow-Methods", "GET, HEAD, POST, OPTIONS");
    http_add_header(x, "Access-Control-Max-Age", "600");
    http_send(x, 204, NULL, &(buf){0});
}

/* A path that is no route is the client's own text, and stays out of the log. */
void routes_record(router *r, const http_exchange *x, const refusal *why) {
    const route *found = find_route(http_path(x));
    calls_record(&r->calls, http_peer(x), http_method(x), found ? found->path : "-", "", why);
}

static void follow(router *r, const route *found, http_exchange *x, const key_digest *key) {
    if (found->probe) {
        found->probe(r, x);
    } else if (found->get) {
        buf body = {0};
        found->get(r->calls.service, &body);
        routes_record(r, x, &(refusal){0});
        http_send(x, 200, HTTP_JSON, &body);
        buf_free(&body);
    } else {
        call_start(&r->calls, x, found->path, found->post, r->calls.service->config->api_keys ? key : NULL);
    }
}

void routes_check_head(router *r, http_exchange *exchange, refusal *why) {
    check_caller(r, exchange, why);
    check_key(r, find_route(http_path(exchange)), exchange, &(key_digest){0}, why);
}

void routes_dispatch(router *r, http_exchange *exchange) {
    refusal why = {0};
    if (r->phase == SERVER_DRAINING) http_add_header(exchange, "Connection", "close");
    const route *found = find_route(http_path(exchange));
    key_digest key = {0};
    check_caller(r, exchange, &why);
    check_key(r, found, exchange, &key, &why);
    if (!why.status && is_method(exchange, "OPTIONS")) {
        send_preflight(exchange);
        return;
    }
    if (!found) refuse(&why, 404, NULL, "there is no route %.200s", http_path(exchange));
    if (found) check_method(found, exchange, &why);
    if (found && !found->probe) refuse_unless_ready(r, &why);
    if (found && !why.status) {
        follow(r, found, exchange, &key);
        return;
    }
    routes_record(r, exchange, &why);
    http_send_refusal(exchange, &why);
}
