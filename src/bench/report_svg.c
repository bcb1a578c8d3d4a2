/* The chart: for each row, a bar a configuration, each row on its own scale from zero. Percentiles are left out. */
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "bench/report.h"

enum {
    WIDTH = 860,
    MARGIN = 16,
    HEADER_HEIGHT = 64,
    TITLE_HEIGHT = 20,
    BAR_PITCH = 20,
    BAR_HEIGHT = 14,
    ROW_GAP = 10,
    LABEL_WIDTH = 250,
    CHARACTER_WIDTH = 8, /* generous for a 12-pixel font */
};

/* Okabe and Ito's colours, which the colour-blind can tell apart. The baseline is grey. */
static const char *const colours[] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"};

static void write_escaped(buf *out, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&", *text))
            buf_printf(out, "&#%d;", *text);
        else
            buf_putc(out, (unsigned char)*text < ' ' ? ' ' : *text);
    }
}

static void write_text(buf *out, double x, int y, const char *style, buf *text) {
    buf_printf(out, "<text x=\"%.1f\" y=\"%d\"%s>", x, y, style);
    write_escaped(out, buf_text(text));
    buf_puts(out, "</text>\n");
    out->failed |= text->failed;
    buf_free(text);
}

/* Returns where the drawing ends. */
static double write_bar(const series *samples, const char *colour, int left, int top, double scale, buf *out) {
    double least = left + stats_best(samples, false) * scale, most = left + stats_best(samples, true) * scale;
    buf_printf(out, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", left, top,
               stats_median(samples) * scale, BAR_HEIGHT, colour);
    buf_printf(out, "<path d=\"M%.1f %dv8m0 -4H%.1fm0 -4v8\" fill=\"none\" stroke=\"#222\"/>\n", least, top + 3, most);
    return most;
}

static void describe_cell(const bench_results *results, const bench_row *row, size_t config, buf *label) {
    cell_summary s = results_summarize(results, row, config);
    if (!s.measured) {
        buf_puts(label, *row->cells[config].skipped ? "skipped" : "not measured");
        return;
    }
    report_number(label, s.median);
    if (s.verdict == VERDICT_NONE) return;
    buf_puts(label, " (");
    report_change(label, s.change.ratio);
    buf_printf(label, ", %s)", verdict_name(s.verdict));
}

static void write_row(const bench_results *results, const bench_row *row, int left, int top, buf *out) {
    const bench_plan *plan = results->plan;
    buf text = {0};
    buf_printf(&text, "%s (%s, %s is better)", row->name, unit_name(row->unit),
               row->unit == UNIT_RATE ? "more" : "less");
    write_text(out, MARGIN, top + 13, " font-weight=\"bold\"", &text);
    double largest = 0;
    for (size_t c = 0; c < plan->config_count; c++)
        if (row->cells[c].samples.count) largest = fmax(largest, stats_best(&row->cells[c].samples, true));
    for (size_t c = 0; c < plan->config_count; c++) {
        int y = top + TITLE_HEIGHT + (int)c * BAR_PITCH;
        const char *colour = c == plan->baseline ? "#9a9a9a" : colours[(c - (c > plan->baseline)) % COUNT_OF(colours)];
        buf_puts(&text, plan->configs[c].name);
        write_text(out, left - 8, y + 11, " text-anchor=\"end\"", &text);
        double end = left - 6;
        if (row->cells[c].samples.count)
            end = write_bar(&row->cells[c].samples, colour, left, y, (WIDTH - LABEL_WIDTH - left) / largest, out);
        describe_cell(results, row, c, &text);
        write_text(out, end + 6, y + 11, "", &text);
    }
}

static bool is_drawn(const bench_row *row) {
    return row->unit != UNIT_PERCENTILE_MS;
}

void report_svg(const bench_results *results, buf *out) {
    const bench_plan *plan = results->plan;
    size_t longest_name = 0;
    for (size_t c = 0; c < plan->config_count; c++) longest_name = MAX(longest_name, strlen(plan->configs[c].name));
    int left = 2 * MARGIN + (int)longest_name * CHARACTER_WIDTH;
    int row_height = TITLE_HEIGHT + (int)plan->config_count * BAR_PITCH + ROW_GAP;
    int height = HEADER_HEIGHT, top = HEADER_HEIGHT - 6;
    for (size_t i = 0; i < results->row_count; i++) height += is_drawn(&results->rows[i]) ? row_height : 0;
    buf_printf(out,
               "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
               "font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n"
               "<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n",
               WIDTH, height, WIDTH, height, WIDTH, height);
    buf text = {0};
    report_setting(results, &text);
    write_text(out, MARGIN, 24, "", &text);
    buf_printf(&text, "%sBars are medians, whiskers span all samples, and changes are against %s.",
               results->outcome.status == PL_OK ? "" : "Incomplete run. ", plan->configs[plan->baseline].name);
    write_text(out, MARGIN, 42, " fill=\"#666\"", &text);
    for (size_t i = 0; i < results->row_count; i++) {
        if (!is_drawn(&results->rows[i])) continue;
        write_row(results, &results->rows[i], left, top, out);
        top += row_height;
    }
    buf_puts(out, "</svg>\n");
}
