/* Writes the results as Markdown, JSON or SVG. Each function appends to `out`, whose `failed` is set if memory runs
 * out. */
#pragma once

#include "bench/results.h"

enum { BENCH_JSON_VERSION = 1 };

void report_markdown(const bench_results *results, buf *out);
void report_json(const bench_results *results, buf *out);
void report_svg(const bench_results *results, buf *out);

/* Pieces that the forms share. */
void report_number(buf *out, double value);
void report_change(buf *out, double ratio);
void report_interval(buf *out, const comparison *change);

/* One line: the model, the processor, the rounds, the date and the version. */
void report_setting(const bench_results *results, buf *out);
