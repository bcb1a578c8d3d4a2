/* The HTTP server, which answers the routes that docs/http.md describes.
 *
 * One thread runs the event loop: it reads and writes sockets, and turns the engine's events into replies. Worker
 * threads load the model, and parse, render and tokenize requests.
 *
 *   http/       moves bytes, and knows no API
 *   routes.c    checks who is asking, and finds the route
 *   call.c      takes a POST from its body to its last byte
 *   common/     reads requests and collects the engine's events, for every API
 *   openai/, anthropic/, llama/ and page/ are the dialects, each with its own routes, framing and errors
 */
#pragma once

#include "options/option.h"
#include "server/common/service.h"

enum {
#define OPTION(name, ...) SERVER_OPTION_##name,
#include "options/server.def"
    SERVER_OPTION_COUNT
};

/* The ranges, defaults and flags of server_config's fields. */
extern const option_spec server_option_table[SERVER_OPTION_COUNT];

server_config server_config_defaults(void);

/* Runs on a worker while the server already listens. `keep_going` fits pl_engine_options.on_progress. */
typedef pl_status (*server_loader)(void *user, bool (*keep_going)(void *server, double share), void *server,
                                   pl_engine **engine, pl_error *error);

/* Serves until SIGTERM or SIGINT, drains, and destroys the engine. Fails if it cannot listen or load. */
pl_status server_run(const server_config *config, server_loader load, void *user, pl_error *error);
