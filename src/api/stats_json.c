/* Writes a request's statistics as JSON. */
#include "api/stats_json.h"

#include <inttypes.h>
#include <string.h>

#include "base/json.h"

const char *stats_finish_name(pl_finish finish) {
    static const char *const names[] = {"stop", "length", "cancelled", "error"};
    return names[finish];
}

static double per_second(uint32_t tokens, double ms) {
    return ms > 0 ? tokens * 1000.0 / ms : 0;
}

double stats_prompt_rate(const pl_stats *stats) {
    return per_second(stats->prompt_tokens - stats->cached_tokens, stats->prefill_ms);
}

double stats_decode_rate(const pl_stats *stats) {
    return stats->generated_tokens ? per_second(stats->generated_tokens - 1, stats->decode_ms) : 0;
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

static void write_phases(buf *out, const pl_stats *s) {
    buf_printf(out, "\"t_entry_us\":%" PRId64 ",\"t_first_token_us\":%" PRId64 ",\"ttft_ms\":%.3f,", s->t_entry_us,
               s->t_first_token_us, s->ttft_ms);
    buf_printf(out, "\"first_token\":%s,\"num_prompt_tokens\":%u,\"batch_prefill\":%s,", truth(s->first_token),
               s->prompt_tokens, truth(s->batch_prefill));
    buf_printf(out, "\"tokenize_ms\":%.3f,\"queue_ms\":%.3f,\"kv_reset_ms\":%.3f,", s->tokenize_ms, s->queue_ms,
               s->kv_reset_ms);
    buf_printf(out, "\"embed_ms\":%.3f,\"prefill_wall_ms\":%.3f,\"sample_ms\":%.3f,\"prefill_gpu_span_ms\":%.3f,",
               s->embed_ms, s->prefill_wall_ms, s->sample_ms, s->prefill_gpu_span_ms);
}

static void write_prefix(buf *out, const pl_stats *s) {
    static const char *const tiers[] = {"none", "ram", "disk"};
    double hit_rate = s->prompt_tokens ? (double)s->prefix_reusable_tokens / s->prompt_tokens : 0;
    buf_printf(out, "\"prefix_prev_cached_tokens\":%u,\"prefix_reusable_tokens\":%u,\"prefix_hit_rate\":%.9f,",
               s->prefix_prev_cached_tokens, s->prefix_reusable_tokens, hit_rate);
    buf_printf(out, "\"prefix_reused_tokens\":%u,\"prefix_tier\":\"%s\",", s->cached_tokens, tiers[s->prefix_tier]);
}

static void write_speculation(buf *out, const pl_stats *s) {
    buf_printf(out, "\"spec_drafted\":%u,\"spec_accepted\":%u,\"spec_passes\":%u,", s->spec_drafted, s->spec_accepted,
               s->spec_passes);
    buf_printf(out, "\"spec_draft_calls\":%u,\"spec_draft_ms\":%.3f", s->spec_draft_calls, s->spec_draft_ms);
}

static void write_times(buf *out, const char *key, const pl_op_time *times, size_t count) {
    if (!count) return;
    buf_printf(out, ",\"%s\":{", key);
    for (size_t i = 0; i < count; i++) {
        if (i) buf_putc(out, ',');
        json_write_string(out, times[i].name, strlen(times[i].name));
        buf_printf(out, ":%.3f", times[i].ms);
    }
    buf_putc(out, '}');
}

static void write_counts(buf *out, const char *key, const uint32_t *counts, size_t length) {
    buf_printf(out, ",\"%s\":[", key);
    for (size_t i = 0; i < length; i++) buf_printf(out, i ? ",%u" : "%u", counts[i]);
    buf_putc(out, ']');
}

static void write_spec(buf *out, const pl_spec_stats *s) {
    buf_printf(out, ",\"spec\":{\"rounds\":%u,\"drafted\":%u,\"accepted\":%u,\"rejected\":%u,\"by_drafter\":{",
               s->rounds, s->drafted, s->accepted, s->rejected);
    for (const pl_drafter_stats *d = s->by_drafter; d < s->by_drafter + s->drafter_count; d++) {
        if (d != s->by_drafter) buf_putc(out, ',');
        json_write_string(out, d->name, strlen(d->name));
        buf_printf(out, ":{\"drafted\":%u,\"accepted\":%u}", d->drafted, d->accepted);
    }
    buf_puts(out, "},\"acceptance_lengths\":[");
    for (uint32_t i = 0; i < s->rounds; i++) buf_printf(out, i ? ",%u" : "%u", s->acceptance_lengths[i]);
    buf_putc(out, ']');
    write_counts(out, "drafted_by_pos", s->drafted_by_pos, s->position_count);
    write_counts(out, "accepted_by_pos", s->accepted_by_pos, s->position_count);
    buf_printf(out, ",\"target_calls\":%u,\"forwards_saved\":%u,\"tokens_per_forward\":%.9f", s->target_calls,
               s->forwards_saved, s->tokens_per_forward);
    write_times(out, "phase_ms", s->phases, s->phase_count);
    buf_putc(out, '}');
}

static void write_fill(buf *out, const pl_fill_stats *s) {
    buf_printf(out, ",\"fill\":{\"strict\":%u,\"echo\":%u,\"injected\":%u,\"events\":%u", s->strict, s->echo,
               s->injected, s->events);
    write_counts(out, "span_lens", s->span_lens, s->events);
    buf_printf(out, ",\"decode_steps\":%u,\"verify_events\":%u,\"verify_accepted\":%u,\"verify_rejected\":%u}",
               s->decode_steps, s->verify_events, s->verify_accepted, s->verify_rejected);
}

void stats_json_write(buf *out, const pl_stats *stats) {
    buf_printf(out, "{\"prompt_tokens\":%u,\"cached_tokens\":%u,\"generated_tokens\":%u,\"finish_reason\":\"%s\",",
               stats->prompt_tokens, stats->cached_tokens, stats->generated_tokens, stats_finish_name(stats->finish));
    buf_printf(out, "\"prefill_ms\":%.3f,\"decode_ms\":%.3f,\"ttft\":{", stats->prefill_ms, stats->decode_ms);
    write_phases(out, stats);
    write_prefix(out, stats);
    write_speculation(out, stats);
    write_times(out, "op_ms", stats->ops, stats->op_count);
    buf_putc(out, '}');
    if (stats->spec) write_spec(out, stats->spec);
    if (stats->fill) write_fill(out, stats->fill);
    buf_putc(out, '}');
}

void stats_json_write_timings(buf *out, const pl_stats *stats) {
    buf_printf(out, "{\"cache_n\":%u,\"prompt_n\":%u,\"prompt_ms\":%.3f,\"prompt_per_second\":%.6f,",
               stats->cached_tokens, stats->prompt_tokens - stats->cached_tokens, stats->prefill_ms,
               stats_prompt_rate(stats));
    buf_printf(out, "\"predicted_n\":%u,\"predicted_ms\":%.3f,\"predicted_per_second\":%.6f,", stats->generated_tokens,
               stats->decode_ms, stats_decode_rate(stats));
    buf_printf(out, "\"draft_n\":%u,\"draft_n_accepted\":%u}", stats->spec_drafted, stats->spec_accepted);
}
