#include "engine/step.h"

#include <math.h>

#include "base/clock.h"

pl_status stepper_init(stepper *s, const engine_config *config, pl_error *error) {
    const runner *model = config->runner;
    *s = (stepper){.config = *config};
    sched_limits limits = {config->max_running, config->ubatch_size, model->max_logit_rows};
    TRY(kv_create(model->page_count, &s->cache, error));
    TRY(sched_create(s->cache, &limits, &s->scheduler, error));
    return sampler_create(config->vocab, config->threads, model->vocab_size, &s->sampler, error);
}

void stepper_free(stepper *s) {
    sampler_destroy(s->sampler);
    sched_destroy(s->scheduler);
    kv_destroy(s->cache);
}

bool stepper_is_idle(const stepper *s) {
    return !sched_oldest(s->scheduler);
}

void stepper_add(stepper *s, engine_request *r) {
    sched_add(s->scheduler, &r->sequence);
}

static void finish(stepper *s, engine_request *r, pl_finish reason, int64_t now_us) {
    r->finished_us = now_us;
    timeline_finish(&r->timeline, reason, now_us);
    sched_remove(s->scheduler, &r->sequence);
    r->next_finished = s->finished;
    s->finished = r;
    s->has_news = true;
}

void stepper_finish_cancelled(stepper *s) {
    for (sched_sequence *q = sched_oldest(s->scheduler), *next; q; q = next) {
        next = q->newer;
        if (atomic_load(&request_of(q)->cancelled)) finish(s, request_of(q), PL_FINISH_CANCELLED, clock_now_us());
    }
}

void stepper_plan(stepper *s) {
    s->began_us = clock_now_us();
    s->plan = sched_plan_step(s->scheduler);
    const sched_start *starts = s->plan->starts, *end = starts + s->plan->start_count;
    for (const sched_start *start = starts; start < end; start++) {
        const kv_hit *hit = &start->hit;
        if (hit->copy_tokens)
            s->config.runner->copy_page(s->config.runner, hit->copy_from, hit->copy_to, hit->copy_tokens);
    }
    s->planned_us = clock_now_us();
    for (const sched_start *start = starts; start < end; start++)
        timeline_note_start(&request_of(start->sequence)->timeline, &start->hit, start->sequence->kv.length,
                            s->began_us, s->planned_us);
}

/* ---- After the pass ---- */

static bool is_end_token(const stepper *s, pl_token token) {
    for (uint32_t i = 0; i < s->config.end_token_count; i++)
        if (s->config.end_tokens[i] == token) return true;
    return false;
}

/* Takes the logits of prompt position `position`, which score the token after it. */
static pl_status score_prompt(stepper *s, engine_request *r, uint32_t position, const float *logits) {
    if (position == 0) TRY(request_emit_prompt_token(r, 0, NAN));
    if (position + 1 == r->sequence.prompt_count) return PL_OK;
    float logprob;
    TRY(sampler_score(s->sampler, logits, r->tokens[position + 1], &logprob, r->top, r->top_logprobs, &r->error));
    return request_emit_prompt_token(r, position + 1, logprob);
}

static pl_status generate(stepper *s, engine_request *r, float *logits, bool *stopped) {
    if (!r->timeline.stats.first_token) timeline_end_phase(&r->timeline, PHASE_PREFILL, clock_now_us());
    sample_history history = {r->tokens, r->sequence.prompt_count, r->sequence.known};
    pl_token token;
    float logprob = NAN;
    TRY(sampler_choose(s->sampler, logits, &r->sampling, &history, &token, &r->error));
    if (r->logprobs) TRY(sampler_score(s->sampler, logits, token, &logprob, r->top, r->top_logprobs, &r->error));
    bool is_end = is_end_token(s, token);
    TRY(request_emit_token(r, token, logprob, is_end));
    *stopped = is_end || r->stop_index >= 0;
    return PL_OK;
}

static pl_status use_logits(stepper *s, const sched_item *item, const batch_result *result, bool *stopped) {
    engine_request *r = request_of(item->sequence);
    for (uint32_t i = 0; i < item->logit_count; i++) {
        float *logits = result->logits + (item->first_logit + i) * result->logit_stride;
        uint32_t position = r->sequence.logits_from++;
        s->has_news = true;
        if (r->prompt_logprobs && position < r->sequence.prompt_count) TRY(score_prompt(s, r, position, logits));
        if (position + 1 == r->sequence.known && r->max_tokens) TRY(generate(s, r, logits, stopped));
    }
    return PL_OK;
}

/* The token that ends a request is never computed, so it is never cached. */
static void advance(stepper *s, const sched_item *item, uint32_t rows, const batch_result *result) {
    engine_request *r = request_of(item->sequence);
    const sched_sequence *q = item->sequence;
    bool stopped = false;
    pl_status status = use_logits(s, item, result, &stopped);
    sched_commit(s->scheduler, item->sequence, rows);
    bool at_limit = q->known - q->prompt_count == r->max_tokens && q->kv.length >= q->prompt_count;
    if (status == PL_OK && !stopped && !at_limit) return;

    int64_t now_us = clock_now_us();
    timeline_end_phase(&r->timeline, PHASE_PREFILL, now_us);
    finish(s, r, status != PL_OK ? PL_FINISH_ERROR : stopped ? PL_FINISH_STOP : PL_FINISH_LENGTH, now_us);
}

static void fail_batch(stepper *s, const pl_error *error) {
    for (uint32_t i = 0; i < s->plan->batch.span_count; i++) {
        engine_request *r = request_of(s->plan->items[i].sequence);
        r->error = *error;
        finish(s, r, PL_FINISH_ERROR, clock_now_us());
    }
}

void stepper_run(stepper *s) {
    batch rows = s->plan->batch;
    const sched_item *items = s->plan->items;
    rows.time_ops = s->config.op_timing && rows.row_count > s->plan->decode_rows;
    batch_result result = {0};
    pl_error error;
    s->steps++;
    if (s->config.runner->forward(s->config.runner, &rows, &result, &error) != PL_OK) {
        fail_batch(s, &error);
        return;
    }
    for (uint32_t i = 0; i < rows.span_count; i++) {
        timeline_note_pass(&request_of(items[i].sequence)->timeline, rows.spans[i].row_count, s->began_us,
                           s->planned_us, &result);
        advance(s, &items[i], rows.spans[i].row_count, &result);
    }
    int64_t ended_us = clock_now_us();
    for (uint32_t i = 0; i < rows.span_count; i++) {
        engine_request *r = request_of(items[i].sequence);
        if (!r->finished_us) timeline_end_phase(&r->timeline, PHASE_PREFILL, ended_us);
    }
    sched_observe(s->scheduler, ended_us - s->began_us);
}
