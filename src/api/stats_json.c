/* Writes a request's statistics as JSON. */
#include "api/stats_json.h"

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

static json_t *milliseconds(double ms) {
    return node_fixed(ms, 3);
}

static json_t *counts_json(const uint32_t *counts, size_t length) {
    json_t *array = json_array();
    for (size_t i = 0; i < length; i++) array = node_append(array, json_integer(counts[i]));
    return array;
}

/* Adds an object of named times, unless there are none. */
static json_t *add_times(json_t *object, const char *key, const pl_op_time *times, size_t count) {
    if (!count) return object;
    json_t *by_name = json_object();
    for (size_t i = 0; i < count; i++) by_name = node_set(by_name, times[i].name, milliseconds(times[i].ms));
    return node_set(object, key, by_name);
}

/* One member a line is easier to compare with the docs. */
/* clang-format off */

static json_t *ttft_json(const pl_stats *s) {
    static const char *const tiers[] = {"none", "ram", "disk"};
    double hit_rate = s->prompt_tokens ? (double)s->prefix_reusable_tokens / s->prompt_tokens : 0;
    json_t *object = NODE_OBJECT(
        {"t_entry_us", json_integer(s->t_entry_us)},
        {"t_first_token_us", json_integer(s->t_first_token_us)},
        {"ttft_ms", milliseconds(s->ttft_ms)},
        {"first_token", json_boolean(s->first_token)},
        {"num_prompt_tokens", json_integer(s->prompt_tokens)},
        {"batch_prefill", json_boolean(s->batch_prefill)},
        {"tokenize_ms", milliseconds(s->tokenize_ms)},
        {"queue_ms", milliseconds(s->queue_ms)},
        {"kv_reset_ms", milliseconds(s->kv_reset_ms)},
        {"embed_ms", milliseconds(s->embed_ms)},
        {"prefill_wall_ms", milliseconds(s->prefill_wall_ms)},
        {"sample_ms", milliseconds(s->sample_ms)},
        {"load_ms", milliseconds(s->load_ms)},
        {"prefill_gpu_span_ms", milliseconds(s->prefill_gpu_span_ms)},
        {"prefix_prev_cached_tokens", json_integer(s->prefix_prev_cached_tokens)},
        {"prefix_reusable_tokens", json_integer(s->prefix_reusable_tokens)},
        {"prefix_hit_rate", node_fixed(hit_rate, 9)},
        {"prefix_reused_tokens", json_integer(s->cached_tokens)},
        {"prefix_tier", json_string(tiers[s->prefix_tier])},
        {"spec_drafted", json_integer(s->spec_drafted)},
        {"spec_accepted", json_integer(s->spec_accepted)},
        {"spec_passes", json_integer(s->spec_passes)},
        {"spec_draft_calls", json_integer(s->spec_draft_calls)},
        {"spec_draft_ms", milliseconds(s->spec_draft_ms)});
    return add_times(object, "op_ms", s->ops, s->op_count);
}

static json_t *spec_json(const pl_spec_stats *s) {
    json_t *by_drafter = json_object();
    for (const pl_drafter_stats *d = s->by_drafter; d < s->by_drafter + s->drafter_count; d++) {
        json_t *counts = NODE_OBJECT({"drafted", json_integer(d->drafted)}, {"accepted", json_integer(d->accepted)});
        by_drafter = node_set(by_drafter, d->name, counts);
    }
    json_t *lengths = json_array();
    for (uint32_t i = 0; i < s->rounds; i++) lengths = node_append(lengths, json_integer(s->acceptance_lengths[i]));
    json_t *object = NODE_OBJECT(
        {"rounds", json_integer(s->rounds)},
        {"drafted", json_integer(s->drafted)},
        {"accepted", json_integer(s->accepted)},
        {"rejected", json_integer(s->rejected)},
        {"by_drafter", by_drafter},
        {"acceptance_lengths", lengths},
        {"drafted_by_pos", counts_json(s->drafted_by_pos, s->position_count)},
        {"accepted_by_pos", counts_json(s->accepted_by_pos, s->position_count)},
        {"target_calls", json_integer(s->target_calls)},
        {"forwards_saved", json_integer(s->forwards_saved)},
        {"tokens_per_forward", node_fixed(s->tokens_per_forward, 9)});
    return add_times(object, "phase_ms", s->phases, s->phase_count);
}

static json_t *fill_json(const pl_fill_stats *s) {
    return NODE_OBJECT(
        {"strict", json_integer(s->strict)},
        {"echo", json_integer(s->echo)},
        {"injected", json_integer(s->injected)},
        {"events", json_integer(s->events)},
        {"span_lens", counts_json(s->span_lens, s->events)},
        {"decode_steps", json_integer(s->decode_steps)},
        {"verify_events", json_integer(s->verify_events)},
        {"verify_accepted", json_integer(s->verify_accepted)},
        {"verify_rejected", json_integer(s->verify_rejected)});
}

static json_t *experts_json(const pl_expert_stats *s) {
    return NODE_OBJECT(
        {"hits", json_integer((json_int_t)s->hits)},
        {"misses", json_integer((json_int_t)s->misses)},
        {"bytes_read", json_integer((json_int_t)s->bytes_read)},
        {"read_ms", milliseconds(s->read_ms)},
        {"wait_ms", milliseconds(s->wait_ms)});
}

json_t *stats_json(const pl_stats *stats) {
    json_t *object = NODE_OBJECT(
        {"prompt_tokens", json_integer(stats->prompt_tokens)},
        {"cached_tokens", json_integer(stats->cached_tokens)},
        {"generated_tokens", json_integer(stats->generated_tokens)},
        {"finish_reason", json_string(stats_finish_name(stats->finish))},
        {"prefill_ms", milliseconds(stats->prefill_ms)},
        {"decode_ms", milliseconds(stats->decode_ms)},
        {"ttft", ttft_json(stats)});
    if (stats->spec) object = node_set(object, "spec", spec_json(stats->spec));
    if (stats->fill) object = node_set(object, "fill", fill_json(stats->fill));
    if (stats->experts.hits || stats->experts.misses) object = node_set(object, "experts", experts_json(&stats->experts));
    return object;
}

json_t *stats_json_timings(const pl_stats *stats) {
    return NODE_OBJECT(
        {"cache_n", json_integer(stats->cached_tokens)},
        {"prompt_n", json_integer(stats->prompt_tokens - stats->cached_tokens)},
        {"prompt_ms", milliseconds(stats->prefill_ms)},
        {"prompt_per_second", node_fixed(stats_prompt_rate(stats), 6)},
        {"predicted_n", json_integer(stats->generated_tokens)},
        {"predicted_ms", milliseconds(stats->decode_ms)},
        {"predicted_per_second", node_fixed(stats_decode_rate(stats), 6)},
        {"draft_n", json_integer(stats->spec_drafted)},
        {"draft_n_accepted", json_integer(stats->spec_accepted)});
}

/* clang-format on */
