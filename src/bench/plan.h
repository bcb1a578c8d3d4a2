/* What a benchmark will run. Start from {0}, fill in the settings, add configurations and then workloads.
 * The plan owns its arrays; the settings' strings are borrowed. */
#pragma once

#include "base/json.h"
#include "bench/words.h"

enum { BENCH_NAME_SIZE = 48, BENCH_MAX_STREAMS = 256, BENCH_MAX_TOKENS = 1 << 20, SHORT_PROMPT_TOKENS = 16 };

typedef struct {
    char name[BENCH_NAME_SIZE];
    bool is_peer;
    words args;    /* as given: flags for the server, or a peer's whole command */
    words command; /* all but --host and --port */
} bench_config;

typedef enum {
    WORK_TEXT,      /* prompt speed on a text */
    WORK_CHAT,      /* decode speed on conversations, taken together */
    WORK_SYNTHETIC, /* exact token counts: ppN, tgN, tgN@D */
    WORK_STREAMS,   /* tgNxS, hotNxS */
    WORK_TURNS,     /* a growing conversation with the cache on */
} workload_kind;

typedef struct {
    workload_kind kind;
    char name[BENCH_NAME_SIZE];
    char prompt_row[BENCH_NAME_SIZE]; /* where its prompt speed goes, if anywhere: ppN can ride on tgM@N */
    json_t *conversations;            /* chat and turns: an array of arrays of messages */
    const char *schema, *prediction;  /* chat: sent with each request, if set */
    uint32_t prompt_tokens, decode_tokens, streams, reps;
    bool hot; /* hotN, hotNxS: as tg, but jumbled prompts, sampled at temperature 1 */
} workload;

typedef struct {
    const char *model, *model_name;  /* what the servers get, and what a reader is shown */
    const char *log_dir, *lock_path; /* lock_path may be NULL */
    const char *text;                /* for prompt speed, and the source of synthetic prompts */
    uint32_t rounds, prompt_reps, decode_reps, decode_tokens, timeout_s;
    double temperature; /* of the chat workloads */
    bool warm, with_ceilings;

    bench_config *configs; /* in running order; the first is never a peer */
    size_t config_count, config_capacity, baseline;
    workload *workloads;
    size_t workload_count, workload_capacity;
} bench_plan;

/* `spec` is NAME=ARGS for the `serve` command, or NAME=COMMAND for a peer when `serve` is NULL. */
pl_status plan_add_config(bench_plan *plan, const char *spec, const words *serve, pl_error *error);
pl_status plan_set_baseline(bench_plan *plan, const char *name, pl_error *error);

/* `list` names workloads, separated by commas; NULL means the usual ones, and "none" none. */
pl_status plan_add_workloads(bench_plan *plan, const char *list, pl_error *error);

/* `list` holds numbers of simultaneous streams, separated by commas. */
pl_status plan_add_concurrency(bench_plan *plan, const char *list, pl_error *error);

/* Adds the prompts of a JSON Lines text. Those with one name become one workload. */
pl_status plan_add_prompts(bench_plan *plan, const char *text, size_t length, pl_error *error);

/* For the functions above. Takes over the workload's conversations, also on failure. */
pl_status plan_add(bench_plan *plan, workload work, pl_error *error);
workload *plan_find(const bench_plan *plan, const char *name);

void plan_free(bench_plan *plan);
