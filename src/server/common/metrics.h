/* Keeps the counters and histograms that /metrics reports. Start from {0}. Only the event loop's thread may use them.
 */
#pragma once

#include "base/buf.h"

enum { HISTOGRAM_BOUNDS = 18, HTTP_STATUS_END = 600 };

typedef struct {
    uint64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum_s;
} histogram;

typedef struct {
    uint64_t replies[HTTP_STATUS_END], finishes[PL_FINISH_ERROR + 1];
    uint64_t prompt_tokens, cached_tokens, generated_tokens, cache_hits;
    uint64_t spec_rounds, spec_passes, spec_drafted, spec_accepted;
    uint64_t fill_strict, fill_echo;
    double prefill_s, decode_s, draft_s;
    histogram first_token, inter_token, queue;
} metrics;

void metrics_observe(histogram *h, double seconds);

/* Counts a request that the engine has finished. */
void metrics_count_finish(metrics *m, const pl_stats *stats);

/* Appends Prometheus text. `engine` is NULL while the model loads. */
void metrics_write(const metrics *m, pl_engine *engine, unsigned connections, size_t request_memory, buf *out);
