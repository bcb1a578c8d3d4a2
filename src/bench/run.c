#include "bench/run.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_node.h"
#include "base/mem.h"
#include "bench/interrupt.h"

static pl_status take_lock(const char *path, const notice_sink *notices, int *fd, pl_error *error) {
    *fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
    if (*fd < 0) return error_set(error, PL_ERR_IO, "cannot open the lock %s: %s", path, strerror(errno));
    for (int mode = LOCK_EX | LOCK_NB; flock(*fd, mode) != 0; mode = LOCK_EX) {
        if (errno == EWOULDBLOCK)
            notice_send(notices, "waiting for the lock %s, which another process holds", path);
        else if (errno != EINTR)
            return error_set(error, PL_ERR_IO, "cannot lock %s: %s", path, strerror(errno));
        TRY(interrupt_check(error));
    }
    return PL_OK;
}

static void read_through(const char *path) {
    static char chunk[1 << 16];
    file f;
    if (file_open(path, &f, NULL) != PL_OK) return;
    while (read(f.fd, chunk, sizeof chunk) > 0 && interrupt_check(NULL) == PL_OK) continue;
    file_close(&f);
}

/* Otherwise the first server alone would wait for the disk. The servers report whatever is wrong with the files. */
static void fill_page_cache(const char *model) {
    char pattern[PATH_MAX];
    const char *shard = strstr(model, "-of-");
    if (file_is_folder(model))
        snprintf(pattern, sizeof pattern, "%s/*.safetensors", model);
    else if (shard && shard - model > 5)
        snprintf(pattern, sizeof pattern, "%.*s?????%s", (int)(shard - model - 5), model, shard);
    else
        snprintf(pattern, sizeof pattern, "%s", model);
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) != 0) read_through(model);
    for (size_t i = 0; i < found.gl_pathc; i++) read_through(found.gl_pathv[i]);
    globfree(&found);
}

/* Reading does not depend on the instruction set, so configurations with as many threads share the best result. */
static pl_status measure_ceilings(const server_visit *visit, pl_error *error) {
    ceilings *all = visit->results->ceilings, *own = &all[visit->config];
    TRY(ceilings_measure(own, visit->threads, visit->isa, error));
    for (ceilings *other = all; other < all + visit->results->plan->config_count; other++) {
        if (other->threads != own->threads) continue;
        if (other->reading.bytes_per_second > own->reading.bytes_per_second) own->reading = other->reading;
        other->reading = own->reading;
    }
    return PL_OK;
}

static pl_status visit_server(server_visit visit, pl_error *error) {
    const bench_plan *plan = visit.results->plan;
    const bench_config *config = &plan->configs[visit.config];
    char log[PATH_MAX];
    snprintf(log, sizeof log, "%s/%s-round%u.log", plan->log_dir, config->name, visit.round + 1);
    server_process server;
    pl_status status = process_start(&config->command, log, &server, error);
    if (status == PL_OK) {
        visit.client = (http_client){&server, plan->timeout_s};
        visit.record = json_pack("{ss si si so}", "config", config->name, "round", (int)visit.round + 1, "pid",
                                 (int)server.pid, "log", node_string(log));
        bool kept = json_array_append_new(visit.results->runs, visit.record) == 0;
        status = kept ? measure_server(&visit, error) : error_no_memory(error);
    }
    process_stop(&server);
    if (visit.model.source) source_close(visit.model.source);
    if (status == PL_OK && visit.threads) status = measure_ceilings(&visit, error);
    TRY(interrupt_check(error));
    if (status != PL_OK)
        error_write(error, status, "%s, round %u: %.250s (log: %s)", config->name, visit.round + 1, error->message,
                    log);
    return status;
}

/* A peer is sent the first configuration's token ids, so that its template, its tokenizer and its idea of "thinking
 * off" cannot change the work. */
static pl_status run_rounds(bench_results *results, const bench_observer *observer, json_t *prompts, pl_error *error) {
    const bench_plan *plan = results->plan;
    if (plan->with_ceilings && !(results->ceilings = mem_zalloc(plan->config_count, sizeof *results->ceilings)))
        return error_no_memory(error);
    for (size_t i = 0; i < plan->config_count; i++)
        if (json_array_append_new(prompts, json_object())) return error_no_memory(error);
    for (uint32_t round = 0; round < plan->rounds; round++) {
        for (size_t i = 0; i < plan->config_count; i++) {
            TRY(interrupt_check(error));
            json_t *ids = json_array_get(prompts, plan->configs[i].is_peer ? 0 : i);
            TRY(visit_server((server_visit){results, observer, i, round, .prompts = ids}, error));
        }
    }
    return PL_OK;
}

pl_status bench_run(bench_results *results, const bench_observer *observer, pl_error *error) {
    const bench_plan *plan = results->plan;
    int lock = -1;
    results->runs = json_array();
    pl_status status = file_make_folders(plan->log_dir, &results->outcome);
    if (status == PL_OK && plan->lock_path)
        status = take_lock(plan->lock_path, &observer->notices, &lock, &results->outcome);
    results->started = time(NULL);
    if (status == PL_OK) {
        fill_page_cache(plan->model);
        json_t *prompts = json_array();
        status = run_rounds(results, observer, prompts, &results->outcome);
        json_decref(prompts);
    }
    if (lock >= 0) close(lock);
    if (status != PL_OK) return error_set(error, status, "%s", results->outcome.message);
    results->outcome = (pl_error){0};
    return PL_OK;
}
