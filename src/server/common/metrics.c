#include "server/common/metrics.h"

#include <inttypes.h>

#include "api/stats_json.h"
#include "base/mem.h"

/* One scale serves a fast model's step and a slow one's long prompt. */
static const double bounds_s[HISTOGRAM_BOUNDS] = {0.001, 0.0025, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1,
                                                  0.25,  0.5,    1,     2.5,  5,    10,    30,   60,    300};

void metrics_observe(histogram *h, double seconds) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > bounds_s[bucket]) bucket++;
    h->counts[bucket]++;
    h->sum_s += seconds;
}

void metrics_count_finish(metrics *m, const pl_stats *stats) {
    m->finishes[stats->finish]++;
    m->prompt_tokens += stats->prompt_tokens;
    m->cached_tokens += stats->cached_tokens;
    m->generated_tokens += stats->generated_tokens;
    m->cache_hits += stats->cached_tokens > 0;
    m->prefill_s += stats->prefill_ms / 1000;
    m->decode_s += stats->decode_ms / 1000;
    m->spec_rounds += stats->spec ? stats->spec->rounds : 0;
    m->spec_passes += stats->spec_passes;
    m->spec_drafted += stats->spec_drafted;
    m->spec_accepted += stats->spec_accepted;
    m->draft_s += stats->spec_draft_ms / 1000;
    m->fill_strict += stats->fill ? stats->fill->strict : 0;
    m->fill_echo += stats->fill ? stats->fill->echo : 0;
    if (!stats->first_token) return;
    metrics_observe(&m->first_token, stats->ttft_ms / 1000);
    metrics_observe(&m->queue, stats->queue_ms / 1000);
}

static void write_heading(buf *out, const char *type, const char *name, const char *help) {
    buf_printf(out, "# HELP paceline_%s %s\n# TYPE paceline_%s %s\n", name, help, name, type);
}

static void write_value(buf *out, const char *type, const char *name, double value, const char *help) {
    write_heading(out, type, name, help);
    buf_printf(out, "paceline_%s %.15g\n", name, value);
}

static void write_histogram(buf *out, const char *name, const histogram *h, const char *help) {
    write_heading(out, "histogram", name, help);
    uint64_t total = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        total += h->counts[i];
        buf_printf(out, "paceline_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, bounds_s[i], total);
    }
    total += h->counts[HISTOGRAM_BOUNDS];
    buf_printf(out, "paceline_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, total);
    buf_printf(out, "paceline_%s_sum %.15g\npaceline_%s_count %" PRIu64 "\n", name, h->sum_s, name, total);
}

static void write_load(buf *out, pl_engine *engine) {
    pl_engine_load load = PL_ENGINE_LOAD_INIT;
    pl_engine_get_load(engine, &load);
    write_value(out, "gauge", "requests_running", load.running, "Requests in the step loop.");
    write_value(out, "gauge", "requests_waiting", load.waiting, "Requests in the queue.");
    write_value(out, "gauge", "kv_tokens", pl_engine_get_info(engine)->kv_tokens, "Size of the pool.");
    write_value(out, "gauge", "kv_tokens_live", load.kv_tokens_live, "Pool held by running requests.");
    write_value(out, "gauge", "kv_tokens_cached", load.kv_tokens_cached, "Pool held by the prefix cache alone.");
    write_value(out, "gauge", "weight_bytes_left", load.weight_bytes_left, "Weights still to be loaded.");
    write_value(out, "counter", "steps_total", load.steps, "Forward passes.");
    write_value(out, "counter", "preemptions_total", load.preemptions, "Requests paused because the pool was short.");
    if (!pl_engine_get_info(engine)->streamed_bytes) return;
    const pl_expert_stats *experts = &load.experts;
    write_value(out, "counter", "expert_hits_total", experts->hits, "Experts that a pass found in memory.");
    write_value(out, "counter", "expert_misses_total", experts->misses, "Experts that a pass read from the file.");
    write_value(out, "counter", "expert_read_bytes_total", experts->bytes_read, "The size of those.");
    write_value(out, "counter", "expert_read_seconds_total", experts->read_ms / 1000, "Time with a read under way.");
    write_value(out, "counter", "expert_wait_seconds_total", experts->wait_ms / 1000,
                "The part with nothing to compute.");
}

void metrics_write(const metrics *m, pl_engine *engine, unsigned connections, size_t request_memory, buf *out) {
    if (engine) write_load(out, engine);
    write_value(out, "gauge", "http_connections", connections, "Open connections.");
    write_value(out, "gauge", "request_memory_bytes", (double)request_memory, "Held by requests and unsent replies.");

    write_heading(out, "counter", "http_replies_total", "Replies by status, probes aside; 499 is a client that left.");
    for (int status = 0; status < HTTP_STATUS_END; status++)
        if (m->replies[status] || status == 200)
            buf_printf(out, "paceline_http_replies_total{status=\"%d\"} %" PRIu64 "\n", status, m->replies[status]);
    write_heading(out, "counter", "requests_total", "Finished requests, one for each choice.");
    for (size_t finish = 0; finish < COUNT_OF(m->finishes); finish++)
        buf_printf(out, "paceline_requests_total{finish_reason=\"%s\"} %" PRIu64 "\n",
                   stats_finish_name((pl_finish)finish), m->finishes[finish]);

    write_value(out, "counter", "cache_hits_total", m->cache_hits, "Finished requests that reused a prefix.");
    write_value(out, "counter", "prompt_tokens_total", m->prompt_tokens, "Prompt tokens, cached ones included.");
    write_value(out, "counter", "cached_tokens_total", m->cached_tokens, "Prompt tokens that were not computed.");
    write_value(out, "counter", "generated_tokens_total", m->generated_tokens, "Generated tokens.");
    write_value(out, "counter", "prefill_seconds_total", m->prefill_s, "Sum of prefill_ms.");
    write_value(out, "counter", "decode_seconds_total", m->decode_s, "Sum of decode_ms.");
    write_value(out, "counter", "spec_rounds_total", m->spec_rounds, "Decode passes of requests with a drafter.");
    write_value(out, "counter", "spec_passes_total", m->spec_passes, "Those that verified a proposal.");
    write_value(out, "counter", "spec_drafted_total", m->spec_drafted, "Proposals verified.");
    write_value(out, "counter", "spec_accepted_total", m->spec_accepted, "Proposals accepted.");
    write_value(out, "counter", "spec_draft_seconds_total", m->draft_s, "Sum of spec_draft_ms.");
    write_value(out, "counter", "fill_strict_total", m->fill_strict, "Tokens forced by a schema or a call's form.");
    write_value(out, "counter", "fill_echo_total", m->fill_echo, "Tokens taken from a prediction.");
    write_histogram(out, "time_to_first_token_seconds", &m->first_token, "From the whole body to the first token.");
    write_histogram(out, "inter_token_seconds", &m->inter_token, "From one token of a request to its next.");
    write_histogram(out, "queue_seconds", &m->queue, "The part of the first-token time spent waiting.");
}
