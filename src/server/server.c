#include "server/server.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/mem.h"
#include "base/os.h"
#include "server/http/listen.h"
#include "server/routes.h"

enum { JSON_VALUES_BESIDE_PROMPT = 250000 };

/* After the replies have been ended, how long their last bytes may take to reach slow readers. */
static const double FLUSH_S = 1;

typedef struct {
    const server_config *config;
    struct event_base *base;
    struct event *terminate, *interrupt, *deadline, *engine_events;
    service service;
    memory_budget memory;
    metrics metrics;
    router router;
    bool aborted;

    /* The worker that loads the model uses these until on_loaded is called. */
    worker_job load_job;
    server_loader load;
    void *load_user;
    pl_engine *engine;
    pl_status status;
    pl_error *error;
    atomic_bool stopping;
} server;

const option_spec server_option_table[SERVER_OPTION_COUNT] = {
#define OPTION(name, ...) {OPTION_FIELD(server_config, name), __VA_ARGS__},
#include "options/server.def"
};

server_config server_config_defaults(void) {
    server_config config = {
        .host = server_option_table[SERVER_OPTION_host].default_text,
        .sampling = PL_REQUEST_OPTIONS_INIT,
    };
    for (const option_spec *option = server_option_table; option < server_option_table + SERVER_OPTION_COUNT; option++)
        if (option_is_number(option)) option_set(option, &config, option->fallback);
    return config;
}

/* ---- Stopping ---- */

static void stop_if_drained(void *user) {
    server *s = user;
    if (s->router.phase == SERVER_DRAINING && http_server_is_idle(s->router.http)) event_base_loopbreak(s->base);
}

static void set_deadline(server *s, double seconds) {
    struct timeval wait = timeval_of(seconds);
    event_add(s->deadline, &wait);
}

static void on_deadline(evutil_socket_t fd, short what, void *user) {
    (void)fd, (void)what;
    server *s = user;
    if (s->aborted) {
        event_base_loopbreak(s->base);
        return;
    }
    s->aborted = true;
    refusal why = {0};
    refuse(&why, 503, "shutting_down", "the server shut down before the reply was complete (--drain-timeout)");
    calls_abort(&s->router.calls, &why);
    set_deadline(s, FLUSH_S);
}

static void on_signal(evutil_socket_t number, short what, void *user) {
    (void)number, (void)what;
    server *s = user;
    if (s->router.phase == SERVER_DRAINING) {
        set_deadline(s, 0);
        return;
    }
    s->router.phase = SERVER_DRAINING;
    s->stopping = true;
    if (!http_server_is_idle(s->router.http))
        notice_send(&s->config->log, "draining for up to %g s; signal again to stop now", s->config->drain_s);
    set_deadline(s, s->config->drain_s);
    stop_if_drained(s);
}

/* ---- The model ---- */

static bool keep_loading(void *user, double share) {
    (void)share;
    return !((server *)user)->stopping;
}

/* A fault in the server's own grammar would otherwise be blamed on every request. Submitting one compiles it. */
static pl_status check_default_grammar(const server *s) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.grammar = s->config->sampling.grammar;
    if (!options.grammar.length) return PL_OK;
    options.tokens = &(pl_token){0};
    options.token_count = 1;
    options.max_tokens = 0;
    options.cache_prompt = false;
    pl_request *request;
    TRY(pl_request_submit(s->engine, &options, &request, s->error));
    pl_request_release(request);
    return PL_OK;
}

static void load_model(void *user) {
    server *s = user;
    s->status = s->load(s->load_user, keep_loading, s, &s->engine, s->error);
    if (s->status == PL_OK) s->status = check_default_grammar(s);
}

static void on_engine_events(evutil_socket_t fd, short what, void *user) {
    (void)what;
    server *s = user;
    os_event_clear(fd);
    calls_advance(&s->router.calls);
}

static void become_ready(server *s) {
    const pl_engine_info *info = pl_engine_get_info(s->engine);
    size_t max_values = s->config->max_json_values;
    s->service.engine = s->engine;
    s->service.info = info;
    s->service.max_json_values = max_values ? max_values : (size_t)info->context_size + JSON_VALUES_BESIDE_PROMPT;
    s->router.phase = SERVER_READY;
    notice_send(
        &s->config->log, "ready: %s (%s, %s) on %s, %u threads of %s%s%s, context %u, pool of %u tokens, %u at once",
        s->config->model_name, info->architecture, info->weight_type,
        info->device_model ? info->device_model : "the CPU", info->threads, info->cpu_isa, info->placement ? ", " : "",
        info->placement ? info->placement : "", info->context_size, info->kv_tokens, info->max_running);
}

static void on_loaded(void *user) {
    server *s = user;
    if (s->stopping) {
        if (s->status == PL_ERR_CANCELLED) s->status = PL_OK;
        return;
    }
    if (s->status == PL_OK) {
        s->engine_events = event_new(s->base, pl_engine_event_fd(s->engine), EV_READ | EV_PERSIST, on_engine_events, s);
        if (!s->engine_events || event_add(s->engine_events, NULL) != 0) s->status = error_no_memory(s->error);
    }
    if (s->status == PL_OK)
        become_ready(s);
    else
        event_base_loopbreak(s->base);
}

/* ---- Starting ---- */

static void on_request(void *user, http_exchange *exchange) {
    routes_dispatch(&((server *)user)->router, exchange);
}

static void on_head(void *user, http_exchange *exchange, refusal *why) {
    routes_check_head(&((server *)user)->router, exchange, why);
}

static void on_early_refusal(void *user, const http_exchange *exchange, const refusal *why, buf *json) {
    routes_refuse_early(&((server *)user)->router, exchange, why, json);
}

static pl_status start_listening(server *s, pl_error *error) {
    const server_config *config = s->config;
    const http_options options = {
        .max_body = (size_t)config->max_body_mb << 20,
        .max_connections = listen_reserve_descriptors(config->max_connections),
        .timeout_s = config->timeout_s,
        .on_head = on_head,
        .on_request = on_request,
        .on_early_refusal = on_early_refusal,
        .on_idle = stop_if_drained,
        .user = s,
    };
    if (options.max_connections < config->max_connections)
        notice_send(&config->log, "the limit on open files leaves room for %u connections, not %u (see ulimit -n)",
                    options.max_connections, config->max_connections);
    listening_socket socket;
    TRY(listen_open(config->host, config->port, &socket, error));
    TRY(http_server_create(s->base, socket.fd, &options, &s->router.http, error));
    s->router.loopback = socket.loopback;
    bool v6 = strchr(config->host, ':');
    notice_send(&config->log, "listening on http://%s%s%s:%u", v6 ? "[" : "", config->host, v6 ? "]" : "", socket.port);
    if (!socket.loopback && !config->api_keys)
        notice_send(&config->log, "whoever can reach this port can use the model; --api-key restricts that");
    return PL_OK;
}

static pl_status start(server *s, pl_error *error) {
    s->base = event_base_new();
    if (!s->base) return error_no_memory(error);
    s->terminate = evsignal_new(s->base, SIGTERM, on_signal, s);
    s->interrupt = evsignal_new(s->base, SIGINT, on_signal, s);
    s->deadline = evtimer_new(s->base, on_deadline, s);
    if (!s->terminate || !s->interrupt || !s->deadline || event_add(s->terminate, NULL) != 0 ||
        event_add(s->interrupt, NULL) != 0)
        return error_no_memory(error);
    signal(SIGPIPE, SIG_IGN);
    os_heap_release_large_blocks(HTTP_LARGE_BODY);

    s->memory.size = (size_t)s->config->request_memory_mb << 20;
    s->service = (service){.config = s->config, .memory = &s->memory, .created = time(NULL)};
    s->router.calls = (call_set){.service = &s->service, .base = s->base, .metrics = &s->metrics};
    TRY(workers_create(s->base, s->config->workers, &s->router.calls.workers, error));
    return start_listening(s, error);
}

/* Freeing a signal's event restores its default action, by which a late second signal would kill the process. */
static void hold_stop_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

/* The order matters. Closing the connections withdraws their jobs. The jobs that had started may still submit requests
 * to the engine, so the calls are freed after the workers, and the engine last. */
static void shut_down(server *s) {
    s->stopping = true;
    http_server_destroy(s->router.http);
    workers_destroy(s->router.calls.workers);
    calls_free(&s->router.calls);
    if (s->engine_events) event_free(s->engine_events);
    pl_engine_destroy(s->engine);
    hold_stop_signals();
    struct event *events[] = {s->terminate, s->interrupt, s->deadline};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i]) event_free(events[i]);
    if (s->base) event_base_free(s->base);
}

pl_status server_run(const server_config *config, server_loader load, void *user, pl_error *error) {
    server s = {.config = config, .load = load, .load_user = user, .error = error};
    s.status = start(&s, error);
    if (s.status == PL_OK) {
        s.load_job = (worker_job){.run = load_model, .done = on_loaded, .user = &s};
        workers_submit(s.router.calls.workers, &s.load_job);
        event_base_dispatch(s.base);
    }
    shut_down(&s);
    return s.status;
}
