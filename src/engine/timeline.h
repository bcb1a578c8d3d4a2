/* Collects a request's statistics. The time to its first token is divided into phases. At each boundary the caller
 * reads the clock and names the phase that has just ended, so the phases add up to that time exactly. */
#pragma once

#include "kv/cache.h"

typedef enum { PHASE_TOKENIZE, PHASE_QUEUE, PHASE_KV_RESET, PHASE_EMBED, PHASE_PREFILL, PHASE_SAMPLE } phase;

typedef struct {
    pl_stats stats;
    pl_op_time ops[RUNNER_MAX_OPS];
    int64_t mark_us;     /* the last boundary */
    int64_t admitted_us; /* 0 while it has never left the queue */
    bool has_started;
    int64_t loading_mark_us; /* the engine's time on loading weights when the request reached it */

    bool is_restoring;
    uint32_t usable_in_ram, matched_on_disk; /* before the restoring */
} timeline;

void timeline_init(timeline *t, int64_t t_entry_us, uint32_t prompt_tokens);

/* These five do nothing after the first token. */
void timeline_note_loading(timeline *t, int64_t engine_total_us);
void timeline_end_phase(timeline *t, phase ended, int64_t now_us);
void timeline_note_restoring(timeline *t, uint32_t usable_in_ram, uint32_t matched_on_disk, int64_t from_us);
void timeline_note_start(timeline *t, const kv_hit *hit, uint32_t reused, int64_t from_us, int64_t until_us);
void timeline_note_pass(timeline *t, uint32_t rows, int64_t step_began_us, int64_t pass_began_us,
                        const batch_result *result);

/* Adds a pass's reads to a request's statistics, or to the engine's. */
void timeline_add_expert_reads(pl_expert_stats *sum, const expert_reads *pass);

void timeline_note_token(timeline *t, int64_t now_us);

/* If there was no token, the time to the first token ends here, and its last stretch counts as time in the queue. */
void timeline_finish(timeline *t, pl_finish finish, int64_t now_us);
