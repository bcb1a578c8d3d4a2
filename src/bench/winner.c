#include "bench/winner.h"

#include <ctype.h>
#include <string.h>

#include "base/json_node.h"
#include "bench/report.h"

static bool is_flag(const char *word) {
    return word[0] == '-' && !isdigit((unsigned char)word[1]);
}

/* The words from `at` to the next flag, as a view into the list. */
static words setting_at(const words *args, size_t at) {
    words setting = {.items = args->items + at, .count = 1};
    while (at + setting.count < args->count && !is_flag(setting.items[setting.count])) setting.count++;
    return setting;
}

static bool same_flag(const words *a, const words *b) {
    size_t length = strcspn(a->items[0], "=");
    return strcspn(b->items[0], "=") == length && strncmp(a->items[0], b->items[0], length) == 0;
}

/* Adds the settings of `args` that are not alike to any of `other`. */
static void settings_missing(const words *args, const words *other, bool (*alike)(const words *, const words *),
                             words *out) {
    for (size_t at = 0; at < args->count; at += setting_at(args, at).count) {
        words setting = setting_at(args, at);
        bool found = false;
        for (size_t i = 0; i < other->count; i += setting_at(other, i).count) {
            words theirs = setting_at(other, i);
            found |= alike(&setting, &theirs);
        }
        if (!found) words_add_all(out, setting.items, setting.count);
    }
}

/* A recipe can add a flag, but cannot take one away or change the model. */
static bool only_adds_flags(const words *args, const words *baseline) {
    words added = {0}, dropped = {0};
    settings_missing(args, baseline, words_equal, &added);
    settings_missing(baseline, args, same_flag, &dropped);
    bool adds = added.count && !dropped.count && !dropped.failed;
    adds &= !words_contain(&added, "-m") && !words_contain(&added, "--model");
    words_clear(&added);
    words_clear(&dropped);
    return adds;
}

static size_t count_rates(const bench_results *results, size_t config, bench_verdict verdict) {
    size_t count = 0;
    for (size_t i = 0; i < results->row_count; i++) {
        const bench_row *row = &results->rows[i];
        count += row->unit == UNIT_RATE && results_summarize(results, row, config).verdict == verdict;
    }
    return count;
}

static bool skips_more(const bench_results *results, size_t config) {
    for (size_t i = 0; i < results->row_count; i++) {
        const bench_cell *cells = results->rows[i].cells;
        if (cells[results->plan->baseline].samples.count && !cells[config].samples.count) return true;
    }
    return false;
}

static const char *objection(const bench_results *results, size_t config) {
    const bench_plan *plan = results->plan;
    if (results_overall(results, config).verdict != VERDICT_BETTER || !count_rates(results, config, VERDICT_BETTER))
        return "it does not beat the baseline beyond noise";
    if (count_rates(results, config, VERDICT_WORSE)) return "one of its rates is worse beyond noise";
    if (skips_more(results, config)) return "it skipped a workload that the baseline ran";
    if (results_text(results, config) != TEXT_SAME) return "its text differs from the baseline's";
    if (!only_adds_flags(&plan->configs[config].args, &plan->configs[plan->baseline].args))
        return "it does not just add flags to the baseline's";
    return NULL;
}

bool winner_find(const bench_results *results, const notice_sink *notices, size_t *config) {
    double best = 0;
    for (size_t i = 0; i < results->plan->config_count; i++) {
        if (i == results->plan->baseline || results->plan->configs[i].is_peer) continue;
        const char *why_not = objection(results, i);
        double ratio = results_overall(results, i).change.ratio;
        if (why_not) {
            notice_send(notices, "no recipe for %s: %s", results->plan->configs[i].name, why_not);
        } else if (ratio > best) {
            best = ratio;
            *config = i;
        }
    }
    return best > 0;
}

static void describe_measurement(const bench_results *results, size_t config, buf *out) {
    const bench_plan *plan = results->plan;
    report_setting(results, out);
    buf_puts(out, "; baseline flags [");
    words_join(&plan->configs[plan->baseline].args, out);
    buf_putc(out, ']');
    for (size_t i = 0; i < results->row_count; i++) {
        const bench_row *row = &results->rows[i];
        cell_summary s = results_summarize(results, row, config);
        if (row->unit != UNIT_RATE || s.verdict == VERDICT_NONE) continue;
        buf_printf(out, "; %s ", row->name);
        report_number(out, s.median / s.change.ratio);
        buf_puts(out, " to ");
        report_number(out, s.median);
        buf_printf(out, " %s, ", unit_name(row->unit));
        report_change(out, s.change.ratio);
        buf_puts(out, " (");
        report_interval(out, &s.change);
        buf_putc(out, ')');
    }
}

/* A draft model suits one model alone, but on any processor and in any weight type, because depth control stops using
 * it where it does not pay. With other flags it is the other way round. */
static bool is_matched(recipe_fact fact, const words *added) {
    if (recipe_only_names_drafter(added)) return fact != FACT_WEIGHT_TYPE && fact != FACT_ISA;
    return fact != FACT_SHAPE || words_contain(added, "-md") || words_contain(added, "--model-draft");
}

json_t *winner_recipe(const bench_results *results, size_t config, const recipe_facts *facts) {
    const bench_plan *plan = results->plan;
    buf id = {0}, why = {0}, measured = {0};
    buf_puts(&id, plan->configs[config].name);
    words added = {0};
    settings_missing(&plan->configs[config].args, &plan->configs[plan->baseline].args, words_equal, &added);
    json_t *match = json_object();
    for (int fact = 0; fact < FACT_COUNT; fact++) {
        if (!*facts->values[fact] || !is_matched((recipe_fact)fact, &added)) continue;
        match = node_merge(match, json_pack("{s[s]}", recipe_fact_names[fact], facts->values[fact]));
        if (fact <= FACT_ISA || fact == FACT_SHAPE) buf_printf(&id, "-%s", facts->values[fact]);
    }
    report_change(&why, results_overall(results, config).change.ratio);
    buf_puts(&why, " over all measured rates, with none worse and the same text");
    describe_measurement(results, config, &measured);
    json_t *args = added.failed ? NULL : words_json(&added);
    words_clear(&added);
    return json_pack("{so so so so so}", "id", node_take_text(&id), "match", match, "args", args, "why",
                     node_take_text(&why), "measured", node_take_text(&measured));
}
