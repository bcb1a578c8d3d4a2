/* Holds what every route needs to answer a request: the server's settings and the loaded model. */
#pragma once

#include "base/json.h"
#include "server/http/budget.h"

/* Text is borrowed for as long as the server runs. */
typedef struct {
    const char *host;
    uint32_t port;
    const char *model_name, *model_path;
    const char *api_keys, *allowed_origins, *allowed_hosts; /* comma-separated, or NULL */

    uint32_t max_body_mb, request_memory_mb, max_json_depth, max_connections, workers;
    uint32_t max_json_values; /* 0: enough for any prompt that fits the context */
    uint32_t timeout_s;
    double keep_alive_s, drain_s;

    /* For a request that does not say. */
    pl_request_options sampling;
    bool fixed_seed;               /* otherwise each gets a random one */
    const json_t *template_kwargs; /* an object, or NULL */

    notice_sink log; /* any thread may call it */
} server_config;

/* It does not change once the model is loaded, so any thread may read it. */
typedef struct {
    const server_config *config;
    pl_engine *engine;
    const pl_engine_info *info;
    memory_budget *memory; /* may be NULL */
    size_t max_json_values;
    int64_t created; /* Unix time */
} service;

/* A token's bytes. They are empty for an id that is out of range. */
static inline pl_string service_token_text(const service *s, pl_token token) {
    pl_string text = {0};
    text.data = pl_token_bytes(s->engine, token, &text.length);
    return text.data ? text : (pl_string){"", 0};
}
