/* The Markdown table, and the wording that the other forms share with it. */
#include "bench/report.h"

#include <string.h>
#include <time.h>

#include "base/mem.h"
#include "base/os.h"
#include "base/utf8.h"

#define WIDE_INTERVAL 1.2 /* its upper end over its lower */

enum { COLUMNS = 10, FIRST_OPTIONAL_COLUMN = 8 }; /* an optional column is shown only if it holds something */

static const struct {
    const char *title;
    bool numeric;
} columns[COLUMNS] = {{"Workload", false}, {"Configuration", false}, {"Best", true},     {"Median", true},
                      {"Change", true},    {"95% interval", true},   {"Verdict", false}, {"Text", false},
                      {"Accepted", true},  {"Of ceiling", true}};

void report_number(buf *out, double value) {
    buf_printf(out, "%.*f", value >= 1000 ? 0 : value >= 10 ? 1 : 2, value);
}

void report_change(buf *out, double ratio) {
    double percent = (ratio - 1) * 100;
    buf_printf(out, "%+.*f%%", percent >= 1000 ? 0 : 1, percent > -0.05 && percent < 0 ? 0 : percent);
}

void report_interval(buf *out, const comparison *change) {
    if (change->rounds < 2) return;
    report_change(out, change->low);
    buf_puts(out, " to ");
    if (change->high < 1000)
        report_change(out, change->high);
    else
        buf_puts(out, "any");
}

void report_setting(const bench_results *results, buf *out) {
    const char *model = results->plan->model_name;
    char cpu[128], date[16];
    os_cpu_name(NULL, cpu, sizeof cpu);
    strftime(date, sizeof date, "%Y-%m-%d", gmtime_r(&results->started, &(struct tm){0}));
    uint32_t rounds = results->plan->rounds, cores = os_default_threads(NULL);
    buf_append_utf8_lossy(out, model, strlen(model));
    buf_printf(out, " on %s (%u usable core%s), %u round%s%s, %s, Paceline " PACELINE_VERSION, cpu, cores,
               cores == 1 ? "" : "s", rounds, rounds == 1 ? "" : "s", results->plan->warm ? ", warm" : "", date);
    if (results->plan->temperature > 0) buf_printf(out, ", temperature %g", results->plan->temperature);
}

static void fill_line(const bench_results *results, const bench_row *row, size_t config, buf fields[COLUMNS]) {
    for (const char *c = row->name; config == 0 && *c; c++) buf_printf(&fields[0], "%s%c", *c == '|' ? "\\" : "", *c);
    if (config == 0) buf_printf(&fields[0], " (%s)", unit_name(row->unit));
    buf_puts(&fields[1], results->plan->configs[config].name);
    cell_summary s = results_summarize(results, row, config);
    if (!s.measured) {
        buf_puts(&fields[6], *row->cells[config].skipped ? "skipped" : "not measured");
        return;
    }
    report_number(&fields[2], s.best);
    report_number(&fields[3], s.median);
    if (s.verdict != VERDICT_NONE) report_change(&fields[4], s.change.ratio);
    report_interval(&fields[5], &s.change);
    buf_puts(&fields[6], config == results->plan->baseline ? "baseline" : verdict_name(s.verdict));
    buf_puts(&fields[7], text_verdict_name(s.text));
    const bench_cell *cell = &row->cells[config];
    if (cell->drafted > 0)
        buf_printf(&fields[8], "%.0f%% of %.0f", 100 * cell->accepted / cell->drafted, cell->drafted);
    ceiling_shares shares = results_shares(results, row, config);
    if (shares.reading > 0)
        buf_printf(&fields[9], "%.0f%% of %s", 100 * MAX(shares.reading, shares.arithmetic),
                   shares.reading > shares.arithmetic ? "reading" : "arithmetic");
}

static size_t width_of(const buf *field) {
    return utf8_count_characters(field->data, field->length);
}

static void write_rule(const size_t *widths, const bool *shown, buf *out) {
    for (size_t c = 0; c < COLUMNS; c++) {
        if (!shown[c]) continue;
        buf_puts(out, "| ");
        for (size_t i = 1; i <= widths[c]; i++) buf_putc(out, i == widths[c] && columns[c].numeric ? ':' : '-');
        buf_putc(out, ' ');
    }
    buf_puts(out, "|\n");
}

/* Padded, so that it reads in a terminal too. */
static void write_table(const bench_results *results, buf *out) {
    size_t configs = results->plan->config_count, count = (1 + results->row_count * configs) * COLUMNS;
    size_t widths[COLUMNS] = {0};
    buf *fields = mem_zalloc(count, sizeof *fields);
    out->failed |= !fields;
    if (!fields) return;
    for (size_t c = 0; c < COLUMNS; c++) buf_puts(&fields[c], columns[c].title);
    for (size_t line = 0; line < results->row_count * configs; line++)
        fill_line(results, &results->rows[line / configs], line % configs, &fields[(1 + line) * COLUMNS]);
    for (size_t i = 0; i < count; i++) widths[i % COLUMNS] = MAX(widths[i % COLUMNS], width_of(&fields[i]));
    bool shown[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++) shown[c] = c < FIRST_OPTIONAL_COLUMN;
    for (size_t i = COLUMNS; i < count; i++) shown[i % COLUMNS] |= fields[i].length > 0;
    for (size_t i = 0; i < count; i++) {
        size_t c = i % COLUMNS;
        int padding = (int)(widths[c] - width_of(&fields[i])), before = columns[c].numeric ? padding : 0;
        if (shown[c]) buf_printf(out, "| %*s%s%*s ", before, "", buf_text(&fields[i]), padding - before, "");
        if (c == COLUMNS - 1) buf_puts(out, "|\n");
        if (i == COLUMNS - 1) write_rule(widths, shown, out);
        out->failed |= fields[i].failed;
        buf_free(&fields[i]);
    }
    mem_free(fields);
}

static void write_comparison(const cell_summary *s, buf *out) {
    report_change(out, s->change.ratio);
    if (s->change.rounds >= 2) {
        buf_puts(out, " (");
        report_interval(out, &s->change);
        buf_puts(out, ")");
    }
    buf_printf(out, ", %s.", verdict_name(s->verdict));
}

static bool any_looped(const bench_results *results, size_t config) {
    for (const bench_row *row = results->rows; row < results->rows + results->row_count; row++)
        if (row->cells[config].looped || row->cells[results->plan->baseline].looped) return true;
    return false;
}

static void write_loops(const bench_results *results, const bench_row *row, size_t config, buf *out) {
    const bench_cell *cell = &row->cells[config];
    if (!cell->looped) return;
    buf_printf(out, "- %s, %s: %u of %u replies looped.", results->plan->configs[config].name, row->name, cell->looped,
               cell->replies);
    cell_summary s = results_summarize_without_loops(results, row, config);
    if (s.measured) {
        buf_puts(out, " Without them: ");
        report_number(out, s.median);
        buf_printf(out, " %s%s", unit_name(row->unit), s.verdict == VERDICT_NONE ? "." : ", ");
        if (s.verdict != VERDICT_NONE) write_comparison(&s, out);
    }
    buf_putc(out, '\n');
}

static void write_overall(const bench_results *results, size_t config, buf *out) {
    const bench_plan *plan = results->plan;
    cell_summary s = results_overall(results, config);
    if (s.verdict == VERDICT_NONE) return;
    buf_printf(out, "- %s against %s, over all rates: ", plan->configs[config].name,
               plan->configs[plan->baseline].name);
    write_comparison(&s, out);
    cell_summary unlooped = results_overall_without_loops(results, config);
    if (unlooped.verdict != VERDICT_NONE && any_looped(results, config)) {
        buf_puts(out, " Without the replies that looped: ");
        write_comparison(&unlooped, out);
    }
    text_verdict text = results_text(results, config);
    if (text != TEXT_NONE)
        buf_printf(out, " Its text %s the baseline's.", text == TEXT_SAME ? "equals" : "differs from");
    if (s.verdict == VERDICT_CONTROL)
        buf_puts(out, " It runs the same command, so its changes show this machine's noise.");
    if (s.verdict == VERDICT_NOISE && s.change.high > WIDE_INTERVAL * s.change.low)
        buf_puts(out, " More --rounds would narrow the interval.");
    buf_putc(out, '\n');
}

static void write_ceilings(const char *name, const ceilings *c, buf *out) {
    if (!c->threads) return;
    buf_printf(out, "- %s, ceilings: %u thread%s can read %.1f GB/s", name, c->threads, c->threads == 1 ? "" : "s",
               c->reading.bytes_per_second / 1e9);
    if (c->multiply_adds_per_second > 0)
        buf_printf(out, ", and do %.0f billion 8-bit multiply-adds a second with %s", c->multiply_adds_per_second / 1e9,
                   c->isa);
    buf_puts(out, ".\n");
}

static void write_remarks(const bench_results *results, buf *out) {
    const bench_plan *plan = results->plan;
    for (size_t c = 0; c < plan->config_count; c++) write_overall(results, c, out);
    for (size_t c = 0; results->ceilings && c < plan->config_count; c++)
        write_ceilings(plan->configs[c].name, &results->ceilings[c], out);
    for (size_t i = 0; i < results->row_count; i++)
        for (size_t c = 0; c < plan->config_count; c++) write_loops(results, &results->rows[i], c, out);
    for (size_t i = 0; i < results->row_count; i++)
        for (size_t c = 0; c < plan->config_count; c++)
            if (*results->rows[i].cells[c].skipped)
                buf_printf(out, "- %s, %s: skipped: %s.\n", plan->configs[c].name, results->rows[i].name,
                           results->rows[i].cells[c].skipped);
    for (size_t i = 0; i < results->notes.count; i++) buf_printf(out, "- %s\n", results->notes.items[i]);
    if (results->outcome.status != PL_OK) buf_printf(out, "- Incomplete: %s\n", results->outcome.message);
}

void report_markdown(const bench_results *results, buf *out) {
    report_setting(results, out);
    buf_puts(out, "\n\n");
    write_table(results, out);
    buf_putc(out, '\n');
    write_remarks(results, out);
}
