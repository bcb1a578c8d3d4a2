/* The --json file. docs/benchmarking.md describes the format. */
#include <sys/utsname.h>
#include <time.h>

#include "base/json_node.h"
#include "base/os.h"
#include "bench/report.h"

static const char *or_null(const char *text) {
    return *text ? text : NULL;
}

static json_t *change_json(const cell_summary *s) {
    const comparison *c = &s->change;
    if (s->verdict == VERDICT_NONE) return json_object();
    json_t *interval = c->rounds < 2 ? json_null() : json_pack("[ff]", c->low - 1, c->high - 1);
    return json_pack("{sf so si ss}", "change", c->ratio - 1, "interval", interval, "rounds", (int)c->rounds, "verdict",
                     verdict_name(s->verdict));
}

static json_t *drafting_json(const bench_results *results, const bench_row *row, size_t config) {
    const bench_cell *cell = &row->cells[config];
    if (!cell->replies) return json_object();
    json_t *object = json_pack("{sI sI si si}", "drafted", (json_int_t)cell->drafted, "accepted",
                               (json_int_t)cell->accepted, "replies", (int)cell->replies, "looped", (int)cell->looped);
    cell_summary s = results_summarize_without_loops(results, row, config);
    if (!s.measured) return object;
    json_t *figures = node_merge(json_pack("{sf}", "median", s.median), change_json(&s));
    return node_merge(object, json_pack("{so}", "without_loops", figures));
}

static json_t *shares_json(const bench_results *results, const bench_row *row, size_t config) {
    ceiling_shares shares = results_shares(results, row, config);
    const work_done *work = &row->cells[config].per_token;
    if (shares.reading <= 0) return json_object();
    return json_pack("{s{sf sf sf sf}}", "ceilings", "bytes_per_token", work->bytes, "multiply_adds_per_token",
                     work->multiply_adds, "reading_share", shares.reading, "arithmetic_share", shares.arithmetic);
}

static json_t *ceilings_json(const bench_results *results, size_t config) {
    const ceilings *c = results->ceilings ? &results->ceilings[config] : NULL;
    if (!c || !c->threads) return json_object();
    return json_pack("{s{si ss sf si si sf}}", "ceilings", "threads", (int)c->threads, "isa", c->isa,
                     "bytes_per_second", c->reading.bytes_per_second, "streams", (int)c->reading.streams,
                     "prefetch_bytes", (int)c->reading.prefetch_bytes, "multiply_adds_per_second",
                     c->multiply_adds_per_second);
}

static json_t *cell_json(const bench_results *results, const bench_row *row, size_t config) {
    const bench_cell *cell = &row->cells[config];
    json_t *samples = json_array();
    for (size_t i = 0; i < cell->samples.count; i++) {
        const sample *s = &cell->samples.items[i];
        samples = node_append(samples, json_pack("{si sf}", "round", (int)s->round + 1, "value", s->value));
    }
    cell_summary s = results_summarize(results, row, config);
    json_t *object = json_pack("{so ss* ss*}", "samples", samples, "skipped", or_null(cell->skipped), "text",
                               or_null(text_verdict_name(s.text)));
    if (s.measured) object = node_merge(object, json_pack("{sf sf}", "best", s.best, "median", s.median));
    object = node_merge(object, drafting_json(results, row, config));
    object = node_merge(object, shares_json(results, row, config));
    return node_merge(object, change_json(&s));
}

static json_t *rows_json(const bench_results *results) {
    json_t *rows = json_array();
    for (size_t i = 0; i < results->row_count; i++) {
        const bench_row *row = &results->rows[i];
        json_t *cells = json_object();
        for (size_t c = 0; c < results->plan->config_count; c++)
            cells = node_merge(cells, json_pack("{so}", results->plan->configs[c].name, cell_json(results, row, c)));
        rows =
            node_append(rows, json_pack("{ss ss so}", "name", row->name, "unit", unit_name(row->unit), "cells", cells));
    }
    return rows;
}

static json_t *configs_json(const bench_results *results) {
    json_t *configs = json_array();
    for (size_t i = 0; i < results->plan->config_count; i++) {
        const bench_config *c = &results->plan->configs[i];
        cell_summary overall = results_overall(results, i);
        json_t *config = json_pack("{ss sb so so so ss*}", "name", c->name, "peer", c->is_peer, "args",
                                   words_json(&c->args), "command", words_json(&c->command), "overall",
                                   change_json(&overall), "text", or_null(text_verdict_name(results_text(results, i))));
        configs = node_append(configs, node_merge(config, ceilings_json(results, i)));
    }
    return configs;
}

static json_t *hardware_json(void) {
    char cpu[128];
    struct utsname system = {0};
    os_cpu_name(NULL, cpu, sizeof cpu);
    uname(&system);
    return json_pack("{so si si sI ss ss++}", "cpu", node_string(cpu), "logical_cpus", (int)os_logical_cpus(),
                     "usable_cores", (int)os_default_threads(NULL), "memory_bytes", (json_int_t)os_total_memory(),
                     "machine", system.machine, "system", system.sysname, " ", system.release);
}

static json_t *settings_json(const bench_plan *plan) {
    return json_pack("{si si si si sb sf}", "rounds", (int)plan->rounds, "prompt_reps", (int)plan->prompt_reps,
                     "decode_reps", (int)plan->decode_reps, "decode_tokens", (int)plan->decode_tokens, "warm",
                     plan->warm, "temperature", plan->temperature);
}

void report_json(const bench_results *results, buf *out) {
    const bench_plan *plan = results->plan;
    char started[32];
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&results->started, &(struct tm){0}));
    json_t *root = json_pack("{si ss s{ss ss} so so so sb ss*}", "version", BENCH_JSON_VERSION, "time", started,
                             "versions", "paceline", PACELINE_VERSION, "compiler", __VERSION__, "hardware",
                             hardware_json(), "model", node_string(plan->model), "settings", settings_json(plan),
                             "complete", results->outcome.status == PL_OK, "error", or_null(results->outcome.message));
    root = node_merge(root, json_pack("{ss so so so sO}", "baseline", plan->configs[plan->baseline].name, "configs",
                                      configs_json(results), "results", rows_json(results), "notes",
                                      words_json(&results->notes), "runs", results->runs));
    node_write_indented(out, root);
}
