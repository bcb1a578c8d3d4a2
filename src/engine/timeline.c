/* Fills in a request's pl_stats. docs/statistics.md defines the fields. */
#include "engine/timeline.h"

#include "base/mem.h"

static double ms_between(int64_t from_us, int64_t until_us) {
    return (double)(until_us - from_us) / 1000;
}

void timeline_init(timeline *t, int64_t t_entry_us, uint32_t prompt_tokens) {
    *t = (timeline){.mark_us = t_entry_us};
    t->stats = (pl_stats){
        .size = sizeof(pl_stats), .prompt_tokens = prompt_tokens, .t_entry_us = t_entry_us, .prefill_gpu_span_ms = -1};
}

void timeline_end_phase(timeline *t, phase ended, int64_t now_us) {
    pl_stats *s = &t->stats;
    if (s->first_token || now_us <= t->mark_us) return;
    double *totals[] = {&s->tokenize_ms, &s->queue_ms,        &s->kv_reset_ms,
                        &s->embed_ms,    &s->prefill_wall_ms, &s->sample_ms};
    *totals[ended] += ms_between(t->mark_us, now_us);
    t->mark_us = now_us;
}

void timeline_note_loading(timeline *t, int64_t engine_total_us) {
    if (!t->stats.first_token) t->stats.load_ms = ms_between(t->loading_mark_us, engine_total_us);
}

void timeline_note_restoring(timeline *t, uint32_t usable_in_ram, uint32_t matched_on_disk, int64_t from_us) {
    if (t->admitted_us) return;
    timeline_end_phase(t, PHASE_QUEUE, from_us);
    t->admitted_us = from_us;
    t->is_restoring = true;
    t->usable_in_ram = usable_in_ram;
    t->matched_on_disk = matched_on_disk;
}

void timeline_note_start(timeline *t, const kv_hit *hit, uint32_t reused, int64_t from_us, int64_t until_us) {
    bool is_from_disk = t->is_restoring && reused > t->usable_in_ram;
    if (!t->is_restoring) timeline_end_phase(t, PHASE_QUEUE, from_us);
    timeline_end_phase(t, PHASE_KV_RESET, until_us);
    t->is_restoring = false;
    if (t->has_started) return; /* resuming finds the request's own work in the cache, which is no hit */
    t->has_started = true;
    if (!t->admitted_us) t->admitted_us = from_us;
    uint32_t matched_on_disk = is_from_disk ? t->matched_on_disk : 0;
    t->stats.cached_tokens = reused;
    t->stats.prefix_tier = is_from_disk ? PL_TIER_DISK : reused ? PL_TIER_RAM : PL_TIER_NONE;
    t->stats.prefix_reusable_tokens = MIN(MAX(hit->matched, matched_on_disk), t->stats.prompt_tokens - 1);
    t->stats.prefix_prev_cached_tokens = MAX(hit->best_length, matched_on_disk);
}

void timeline_note_pass(timeline *t, uint32_t rows, int64_t step_began_us, int64_t pass_began_us,
                        const batch_result *result) {
    if (t->stats.first_token) return;
    timeline_end_phase(t, PHASE_QUEUE, step_began_us);
    timeline_end_phase(t, PHASE_PREFILL, pass_began_us);
    timeline_end_phase(t, PHASE_EMBED, result->embedded_at_us);
    t->stats.batch_prefill |= rows > 1;
    if (result->span_ms > 0) t->stats.prefill_gpu_span_ms = MAX(t->stats.prefill_gpu_span_ms, 0) + result->span_ms;
    for (uint32_t i = 0; i < result->op_count; i++)
        t->ops[i] = (pl_op_time){result->ops[i].name, t->ops[i].ms + result->ops[i].ms};
    t->stats.op_count = result->op_count;
    t->stats.ops = result->op_count ? t->ops : NULL;
}

void timeline_add_expert_reads(pl_expert_stats *sum, const expert_reads *pass) {
    sum->hits += pass->hits;
    sum->misses += pass->misses;
    sum->bytes_read += pass->bytes;
    sum->read_ms += (double)pass->read_ns / 1e6;
    sum->wait_ms += (double)pass->wait_ns / 1e6;
}

static void end_time_to_first_token(timeline *t, phase last, int64_t now_us) {
    timeline_end_phase(t, last, now_us);
    t->stats.t_first_token_us = now_us;
    t->stats.ttft_ms = ms_between(t->stats.t_entry_us, now_us);
    t->stats.prefill_ms = t->admitted_us ? ms_between(t->admitted_us, now_us) : 0;
}

void timeline_note_token(timeline *t, int64_t now_us) {
    if (!t->stats.first_token) end_time_to_first_token(t, PHASE_SAMPLE, now_us);
    t->stats.first_token = true;
    t->stats.generated_tokens++;
}

void timeline_finish(timeline *t, pl_finish finish, int64_t now_us) {
    if (!t->stats.first_token) end_time_to_first_token(t, PHASE_QUEUE, now_us);
    t->stats.finish = finish;
    t->stats.decode_ms = ms_between(t->stats.t_first_token_us, now_us);
}
