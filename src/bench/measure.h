/* Measures one server process: it runs every workload, and reads the time to start and the peak memory. */
#pragma once

#include "bench/client.h"
#include "bench/results.h"

typedef struct {
    void (*progress)(double share, const char *detail);
    notice_sink notices;
} bench_observer;

typedef struct {
    bench_results *results;
    const bench_observer *observer;
    size_t config;
    uint32_t round;
    http_client client;
    json_t *record;  /* this server's entry in results->runs; "server" and "requests" are added to it */
    json_t *prompts; /* ids by workload name; those missing are made by this server and added */

    size_t context_size; /* learned from the server; 0 when it does not say */
    bool has_template;
    size_t workloads_done;

    /* With --ceilings, and only if the server is Paceline's on the CPU. The caller closes the model's source. */
    model_work model;
    uint32_t threads;
    char isa[16];
} server_visit;

/* The process has just been started. What was measured before a failure stays in the results. */
pl_status measure_server(server_visit *visit, pl_error *error);
