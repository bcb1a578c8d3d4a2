/* A request's statistics as JSON, the same for the commands and the server. docs/statistics.md defines the fields. */
#pragma once

#include "base/json_node.h"

/* These return the `stats` object and llama-server's `timings` object, for node_write. NULL means out of memory. */
json_t *stats_json(const pl_stats *stats);
json_t *stats_json_timings(const pl_stats *stats);

/* "stop", "length", "cancelled" or "error". */
const char *stats_finish_name(pl_finish finish);

/* The rates that `timings` reports, in tokens a second; 0 when there is nothing to measure. */
double stats_prompt_rate(const pl_stats *stats);
double stats_decode_rate(const pl_stats *stats);
