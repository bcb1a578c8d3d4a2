/* A request's statistics as JSON, the same for the commands and the server. docs/statistics.md defines the fields. */
#pragma once

#include "base/buf.h"

/* Appends the `stats` object, from brace to brace. */
void stats_json_write(buf *out, const pl_stats *stats);

/* Appends llama-server's `timings` object, from brace to brace. */
void stats_json_write_timings(buf *out, const pl_stats *stats);

/* "stop", "length", "cancelled" or "error". */
const char *stats_finish_name(pl_finish finish);

/* The rates that `timings` reports, in tokens a second; 0 when there is nothing to measure. */
double stats_prompt_rate(const pl_stats *stats);
double stats_decode_rate(const pl_stats *stats);
