#include "bench/results.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"

bench_cell *results_cell(bench_results *results, const char *row, bench_unit unit, size_t config) {
    for (size_t i = 0; i < results->row_count; i++)
        if (results->rows[i].unit == unit && strcmp(results->rows[i].name, row) == 0)
            return &results->rows[i].cells[config];
    bench_row added = {.unit = unit, .cells = mem_zalloc(results->plan->config_count, sizeof(bench_cell))};
    snprintf(added.name, sizeof added.name, "%s", row);
    if (!added.cells || !mem_reserve(&results->rows, &results->row_capacity, results->row_count + 1, sizeof added)) {
        mem_free(added.cells);
        results->failed = true;
        return NULL;
    }
    results->rows[results->row_count++] = added;
    return &added.cells[config];
}

void results_append(bench_results *results, series *samples, sample measured) {
    if (mem_reserve(&samples->items, &samples->capacity, samples->count + 1, sizeof measured))
        samples->items[samples->count++] = measured;
    else
        results->failed = true;
}

void results_add(bench_results *results, const char *row, bench_unit unit, size_t config, sample measured) {
    bench_cell *cell = results_cell(results, row, unit, config);
    if (cell) results_append(results, &cell->samples, measured);
}

void results_free(bench_results *results) {
    for (size_t i = 0; i < results->row_count; i++) {
        for (size_t c = 0; c < results->plan->config_count; c++) {
            mem_free(results->rows[i].cells[c].samples.items);
            mem_free(results->rows[i].cells[c].without_loops.items);
        }
        mem_free(results->rows[i].cells);
    }
    mem_free(results->rows);
    mem_free(results->ceilings);
    json_decref(results->runs);
    words_clear(&results->notes);
    *results = (bench_results){0};
}

static bool is_control(const bench_results *results, size_t config) {
    const bench_plan *plan = results->plan;
    return config != plan->baseline &&
           words_equal(&plan->configs[config].command, &plan->configs[plan->baseline].command);
}

static text_verdict compare_texts(const series *baseline, const series *candidate) {
    if (!baseline->count || !baseline->items[0].text_hash) return TEXT_NONE;
    for (size_t i = 0; i < candidate->count; i++)
        if (candidate->items[i].text_hash != baseline->items[0].text_hash)
            return candidate == baseline ? TEXT_VARIES : TEXT_DIFFERS;
    return candidate == baseline ? TEXT_NONE : TEXT_SAME;
}

static cell_summary summarize(const series *baseline, const series *candidate, bool higher_is_better, bool control) {
    if (!candidate->count) return (cell_summary){0};
    cell_summary s = {.measured = true,
                      .best = stats_best(candidate, higher_is_better),
                      .median = stats_median(candidate),
                      .text = compare_texts(baseline, candidate)};
    if (candidate == baseline || !baseline->count) return s;
    s.change = stats_compare(baseline, candidate);
    if (control)
        s.verdict = VERDICT_CONTROL;
    else if (stats_beyond_noise(&s.change))
        s.verdict = (s.change.low > 1) == higher_is_better ? VERDICT_BETTER : VERDICT_WORSE;
    else
        s.verdict = s.change.rounds < 2 ? VERDICT_UNKNOWN : VERDICT_NOISE;
    return s;
}

cell_summary results_summarize(const bench_results *results, const bench_row *row, size_t config) {
    return summarize(&row->cells[results->plan->baseline].samples, &row->cells[config].samples, row->unit == UNIT_RATE,
                     is_control(results, config));
}

static const series *samples_of(const bench_cell *cell, bool with_loops) {
    return with_loops || !cell->looped ? &cell->samples : &cell->without_loops;
}

cell_summary results_summarize_without_loops(const bench_results *results, const bench_row *row, size_t config) {
    cell_summary s = summarize(samples_of(&row->cells[results->plan->baseline], false),
                               samples_of(&row->cells[config], false), true, is_control(results, config));
    s.text = TEXT_NONE;
    return s;
}

/* False for a round that lacks one of the rates, as an interrupted one may. */
static bool mean_rates(const bench_results *results, const size_t sides[2], bool with_loops, uint32_t round,
                       double means[2]) {
    double logs[2] = {0}, count = 0;
    for (size_t i = 0; i < results->row_count; i++) {
        const bench_row *row = &results->rows[i];
        const series *rates[2] = {samples_of(&row->cells[sides[0]], with_loops),
                                  samples_of(&row->cells[sides[1]], with_loops)};
        if (row->unit != UNIT_RATE || !rates[0]->count || !rates[1]->count) continue;
        for (int side = 0; side < 2; side++) {
            double rate;
            if (!stats_round_median(rates[side], round, &rate)) return false;
            logs[side] += log(rate);
        }
        count++;
    }
    for (int side = 0; count > 0 && side < 2; side++) means[side] = exp(logs[side] / count);
    return count > 0;
}

static cell_summary overall(const bench_results *results, size_t config, bool with_loops) {
    const size_t sides[2] = {results->plan->baseline, config};
    sample samples[2][BENCH_MAX_ROUNDS];
    series means[2] = {{.items = samples[0]}, {.items = samples[1]}};
    for (uint32_t round = 0; config != sides[0] && round < results->plan->rounds; round++) {
        double mean[2] = {0};
        if (!mean_rates(results, sides, with_loops, round, mean)) continue;
        for (int side = 0; side < 2; side++)
            samples[side][means[side].count++] = (sample){.round = round, .value = mean[side]};
    }
    return summarize(&means[0], &means[1], true, is_control(results, config));
}

cell_summary results_overall(const bench_results *results, size_t config) {
    return overall(results, config, true);
}

cell_summary results_overall_without_loops(const bench_results *results, size_t config) {
    return overall(results, config, false);
}

text_verdict results_text(const bench_results *results, size_t config) {
    text_verdict all = TEXT_NONE;
    for (size_t i = 0; i < results->row_count; i++) {
        text_verdict one = results_summarize(results, &results->rows[i], config).text;
        all = MAX(all, one);
    }
    return all;
}

/* A token that was drafted and accepted had no pass of its own, so no ceiling applies. */
ceiling_shares results_shares(const bench_results *results, const bench_row *row, size_t config) {
    const bench_cell *cell = &row->cells[config];
    const ceilings *limits = results->ceilings ? &results->ceilings[config] : NULL;
    if (!limits || !limits->threads || !cell->samples.count || cell->accepted > 0) return (ceiling_shares){0};
    double rate = stats_median(&cell->samples), peak = limits->multiply_adds_per_second;
    return (ceiling_shares){rate * cell->per_token.bytes / limits->reading.bytes_per_second,
                            peak > 0 ? rate * cell->per_token.multiply_adds / peak : 0};
}

const char *unit_name(bench_unit unit) {
    return (const char *[]){"tok/s", "ms", "ms", "MiB"}[unit];
}

const char *verdict_name(bench_verdict verdict) {
    return (const char *[]){"", "needs 2 rounds", "within noise", "no different", "better", "worse"}[verdict];
}

const char *text_verdict_name(text_verdict verdict) {
    return (const char *[]){"", "same", "differs", "varies"}[verdict];
}
