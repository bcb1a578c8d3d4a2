/* The HTTP server. docs/http.md describes what it answers.
 *
 * One thread runs the event loop: it reads and writes sockets, and turns the engine's events into replies. Workers
 * load the model, and parse, render and tokenize requests. */
#pragma once

#include "base/json.h"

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

server_config server_config_defaults(void);

/* Runs on a worker while the server already listens. `keep_going` fits pl_engine_options.on_progress. */
typedef pl_status (*server_loader)(void *user, bool (*keep_going)(void *server, double share), void *server,
                                   pl_engine **engine, pl_error *error);

/* Serves until SIGTERM or SIGINT, drains, and destroys the engine. Fails if it cannot listen or load. */
pl_status server_run(const server_config *config, server_loader load, void *user, pl_error *error);
