/* What was measured: a table with a row for each figure and a cell for each configuration, beside the raw record.
 * Start from {.plan = plan}. After a failed allocation `failed` stays set, so check once. One thread. */
#pragma once

#include <time.h>

#include "bench/ceilings.h"
#include "bench/model_work.h"
#include "bench/plan.h"
#include "bench/stats.h"

typedef enum { UNIT_RATE, UNIT_MS, UNIT_PERCENTILE_MS, UNIT_MIB } bench_unit;

typedef struct {
    series samples;
    char skipped[128];   /* why there are none, if that is known */
    work_done per_token; /* of a rate, with --ceilings; 0 where that cannot be told */
    /* Of a decode rate. */
    double drafted, accepted; /* over all samples */
    uint32_t replies, looped; /* in the repetition where most looped */
    series without_loops;     /* the rate of the replies that did not loop, where it can be told */
} bench_cell;

typedef struct {
    char name[2 * BENCH_NAME_SIZE];
    bench_unit unit;
    bench_cell *cells;
} bench_row;

typedef struct {
    const bench_plan *plan;
    bench_row *rows;
    size_t row_count, row_capacity;
    ceilings *ceilings; /* for each configuration; NULL without --ceilings */
    json_t *runs;       /* an object for each server that was started */
    words notes;        /* what a reader of the table should know */
    time_t started;
    pl_error outcome; /* why the run ended early, if it did */
    bool failed;
} bench_results;

/* Makes the row if it is new. NULL when memory ran out. */
bench_cell *results_cell(bench_results *results, const char *row, bench_unit unit, size_t config);
void results_add(bench_results *results, const char *row, bench_unit unit, size_t config, sample measured);
void results_append(bench_results *results, series *samples, sample measured);
void results_free(bench_results *results);

typedef enum {
    VERDICT_NONE,    /* the baseline itself, or one of the two has no samples */
    VERDICT_UNKNOWN, /* one round gives no interval */
    VERDICT_NOISE,
    VERDICT_CONTROL, /* it runs exactly the baseline's command, so any change is noise */
    VERDICT_BETTER,
    VERDICT_WORSE,
} bench_verdict;

typedef enum { TEXT_NONE, TEXT_SAME, TEXT_DIFFERS, TEXT_VARIES } text_verdict;

typedef struct {
    bool measured; /* false leaves the rest zero */
    double best, median;
    comparison change; /* set unless the verdict is VERDICT_NONE */
    bench_verdict verdict;
    text_verdict text;
} cell_summary;

cell_summary results_summarize(const bench_results *results, const bench_row *row, size_t config);

/* The same, leaving out the replies that looped. Texts are not compared. */
cell_summary results_summarize_without_loops(const bench_results *results, const bench_row *row, size_t config);

/* Compares the geometric mean of the rates that both sides have, round by round: one test, however many rows. */
cell_summary results_overall(const bench_results *results, size_t config);
cell_summary results_overall_without_loops(const bench_results *results, size_t config);

/* TEXT_SAME when every text that can be compared is the baseline's. */
text_verdict results_text(const bench_results *results, size_t config);

/* The shares of the two ceilings that a cell's median rate takes. The larger is the share of the one that bounds it. */
typedef struct {
    double reading, arithmetic;
} ceiling_shares;

/* Both are 0 where they are not known. */
ceiling_shares results_shares(const bench_results *results, const bench_row *row, size_t config);

const char *unit_name(bench_unit unit);
const char *verdict_name(bench_verdict verdict);
const char *text_verdict_name(text_verdict verdict);
