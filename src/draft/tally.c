/* Builds a request's speculation statistics. */
#include "draft/tally.h"

#include "base/mem.h"

bool tally_init(spec_tally *t, const pl_drafter *drafters, uint32_t drafter_count, uint32_t max_tokens,
                bool phase_timing) {
    *t = (spec_tally){
        .acceptance_lengths = mem_alloc(max_tokens, sizeof *t->acceptance_lengths),
        .phases = {{"draft", 0}, {"verify", 0}, {"sample", 0}, {"commit", 0}},
    };
    for (uint32_t i = 0; i < drafter_count; i++) t->by_drafter[i].name = drafters[i].name;
    t->stats = (pl_spec_stats){
        .size = sizeof t->stats,
        .by_drafter = t->by_drafter,
        .drafter_count = drafter_count,
        .acceptance_lengths = t->acceptance_lengths,
        .drafted_by_pos = t->drafted_by_pos,
        .accepted_by_pos = t->accepted_by_pos,
        .phases = phase_timing ? t->phases : NULL,
        .phase_count = phase_timing ? ROUND_PHASES : 0,
    };
    return t->acceptance_lengths;
}

void tally_free(spec_tally *t) {
    mem_free(t->acceptance_lengths);
}

void tally_round(spec_tally *t, uint32_t drafter, uint32_t drafted, uint32_t accepted) {
    pl_spec_stats *s = &t->stats;
    t->acceptance_lengths[s->rounds++] = (uint8_t)accepted;
    s->drafted += drafted;
    s->accepted += accepted;
    s->position_count = MAX(s->position_count, drafted);
    if (!drafted) return;
    t->by_drafter[drafter].drafted += drafted;
    t->by_drafter[drafter].accepted += accepted;
    for (uint32_t i = 0; i < drafted; i++) t->drafted_by_pos[i]++;
    for (uint32_t i = 0; i < accepted; i++) t->accepted_by_pos[i]++;
}

void tally_finish(spec_tally *t, pl_stats *stats) {
    pl_spec_stats *s = &t->stats;
    s->rejected = s->drafted - s->accepted;
    s->target_calls = s->rounds + (stats->generated_tokens > 0);
    s->forwards_saved = stats->generated_tokens - s->target_calls;
    s->tokens_per_forward = s->rounds ? (double)(stats->generated_tokens - 1) / s->rounds : 1;
    stats->spec = s;
    stats->spec_drafted = s->drafted;
    stats->spec_accepted = s->accepted;
    stats->spec_passes = t->drafted_by_pos[0];
    stats->spec_draft_calls = t->draft_calls;
    stats->spec_draft_ms = t->draft_ms;
}
