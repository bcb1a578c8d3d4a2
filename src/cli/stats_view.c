/* Draws a request's statistics as lines of text with bars. */
#include "cli/stats_view.h"

#include <stdlib.h>
#include <string.h>

#include "api/stats_json.h"
#include "base/mem.h"

enum { BAR_CELLS = 32, MAX_OPS = 64 };

static void write_share(buf *out, double share) {
    buf_printf(out, " %5.1f%%  ", share * 100);
    for (int cell = 0; cell < BAR_CELLS; cell++) buf_putc(out, cell + 0.5 < share * BAR_CELLS ? '#' : '.');
    buf_putc(out, '\n');
}

static void write_bars(buf *out, const pl_op_time *parts, size_t count, double whole_ms) {
    for (size_t i = 0; i < count; i++) {
        double share = whole_ms > 0 ? MIN(parts[i].ms / whole_ms, 1) : 0;
        buf_printf(out, "  %-14s %10.2f ms", parts[i].name, parts[i].ms);
        write_share(out, share);
    }
}

static int slowest_first(const void *a, const void *b) {
    double first = ((const pl_op_time *)a)->ms, second = ((const pl_op_time *)b)->ms;
    return (first < second) - (first > second);
}

static void write_ops(buf *out, const pl_stats *stats) {
    pl_op_time ops[MAX_OPS];
    size_t count = 0;
    for (size_t i = 0; i < MIN(stats->op_count, MAX_OPS); i++)
        if (strncmp(stats->ops[i].name, "gpu_", 4) != 0) ops[count++] = stats->ops[i];
    qsort(ops, count, sizeof *ops, slowest_first);
    double total = 0;
    for (size_t i = 0; i < count; i++) total += ops[i].ms;
    buf_printf(out, "%-16s %10.2f ms\n", "prefill by op", total);
    write_bars(out, ops, count, total);
}

/* The last operations, if there are any, are the totals gpu_busy and gpu_idle. */
static void write_gpu_span(buf *out, const pl_stats *stats) {
    buf_printf(out, "%-16s %10.2f ms\n", "prefill on GPU", stats->prefill_gpu_span_ms);
    if (stats->op_count >= 2) write_bars(out, stats->ops + stats->op_count - 2, 2, stats->prefill_gpu_span_ms);
}

static void write_spec(buf *out, const pl_spec_stats *spec) {
    buf_printf(out, "drafts   %u of %u accepted in %u rounds, %.2f tokens a pass\n", spec->accepted, spec->drafted,
               spec->rounds, spec->tokens_per_forward);
    for (const pl_drafter_stats *d = spec->by_drafter; d < spec->by_drafter + spec->drafter_count; d++) {
        if (!d->drafted) continue;
        buf_printf(out, "  %-14s %5u of %4u", d->name, d->accepted, d->drafted);
        write_share(out, (double)d->accepted / d->drafted);
    }
    for (uint32_t p = 0; p < spec->position_count; p++) {
        buf_printf(out, "  position %-5u %5u of %4u", p + 1, spec->accepted_by_pos[p], spec->drafted_by_pos[p]);
        write_share(out, (double)spec->accepted_by_pos[p] / spec->drafted_by_pos[p]);
    }
    if (!spec->phase_count) return;
    double total = 0;
    for (size_t i = 0; i < spec->phase_count; i++) total += spec->phases[i].ms;
    buf_printf(out, "%-16s %10.2f ms\n", "rounds by phase", total);
    write_bars(out, spec->phases, spec->phase_count, total);
}

static void write_fill(buf *out, const pl_fill_stats *fill) {
    buf_printf(out, "fill     %u forced, %u of %u predicted, in %u spans; %u sampled\n", fill->strict, fill->echo,
               fill->echo + fill->verify_rejected, fill->events, fill->decode_steps);
}

static void write_experts(buf *out, const pl_expert_stats *e) {
    double mib = (double)e->bytes_read / (1 << 20);
    buf_printf(out, "experts  %.1f%% in memory; read %.0f MiB at %.0f MiB/s, waited %.1f ms\n",
               100.0 * (double)e->hits / (double)(e->hits + e->misses), mib,
               e->read_ms > 0 ? mib * 1000 / e->read_ms : 0, e->wait_ms);
}

void stats_view_write(buf *out, const pl_stats *stats, const pl_engine_info *engine) {
    buf_printf(out, "\nmodel    %s, %s weights, %s KV, %s, %u thread%s\n", engine->architecture, engine->weight_type,
               engine->kv_type, engine->device_model ? engine->device_model : engine->cpu_isa, engine->threads,
               engine->threads == 1 ? "" : "s");
    buf_printf(out, "prompt   %u tokens (%u cached) in %.1f ms, %.1f tokens/s\n", stats->prompt_tokens,
               stats->cached_tokens, stats->prefill_ms, stats_prompt_rate(stats));
    buf_printf(out, "reply    %u tokens in %.1f ms, %.1f tokens/s, ended by %s\n", stats->generated_tokens,
               stats->decode_ms, stats_decode_rate(stats), stats_finish_name(stats->finish));
    const pl_op_time phases[] = {
        {"tokenize", stats->tokenize_ms}, {"queue", stats->queue_ms},          {"kv reset", stats->kv_reset_ms},
        {"embed", stats->embed_ms},       {"prefill", stats->prefill_wall_ms}, {"sample", stats->sample_ms},
    };
    buf_printf(out, "%-16s %10.2f ms\n", stats->first_token ? "first token" : "no first token", stats->ttft_ms);
    write_bars(out, phases, COUNT_OF(phases), stats->ttft_ms);
    if (stats->load_ms > 0)
        buf_printf(out, "loading  %.1f ms of that went on weights not yet loaded\n", stats->load_ms);
    if (stats->prefill_gpu_span_ms >= 0) write_gpu_span(out, stats);
    if (stats->op_count) write_ops(out, stats);
    if (stats->spec) write_spec(out, stats->spec);
    if (stats->fill) write_fill(out, stats->fill);
    if (stats->experts.hits || stats->experts.misses) write_experts(out, &stats->experts);
}
