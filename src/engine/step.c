/* Runs one step. Start reading at stepper_run, at the end. */
#include "engine/step.h"

#include <math.h>

#include "base/clock.h"
#include "base/mem.h"
#include "engine/disk_tier.h"

pl_status stepper_init(stepper *s, const engine_config *config, pl_error *error) {
    const runner *model = config->runner;
    *s = (stepper){.config = *config,
                   .loading = {config->runner, config->notices, config->on_loaded, .user = config->user}};
    background_load_start(&s->loading);
    uint32_t proposal_rows = speculator_rows(&config->speculation);
    sched_limits limits = {config->max_running, config->ubatch_size, model->max_logit_rows - proposal_rows,
                           .whole_chunks = config->streams_experts};
    TRY(kv_create(model->page_count, &s->cache, error));
    kv_set_page_bytes(s->cache, model->page_bytes);
    TRY(kv_add_groups(s->cache, model, error));
    s->kept_rows = mem_alloc(config->max_running, sizeof *s->kept_rows);
    if (!s->kept_rows) return error_no_memory(error);
    TRY(sched_create(s->cache, &limits, &s->scheduler, error));
    TRY(sampler_create(config->vocab, config->threads, model->vocab_size, &s->sampler, error));
    if (runner_picks(model)) {
        s->picks = mem_alloc(model->max_logit_rows, sizeof *s->picks);
        if (!s->picks) return error_no_memory(error);
    }
    speculator_parts parts = {config->runner, s->cache, s->scheduler, s->sampler, config->max_running};
    return speculator_create(&config->speculation, &parts, &s->speculator, error);
}

void stepper_free(stepper *s) {
    store_destroy(s->store);
    speculator_destroy(s->speculator);
    mem_free(s->picks);
    mem_free(s->kept_rows);
    sampler_destroy(s->sampler);
    sched_destroy(s->scheduler);
    kv_destroy(s->cache);
}

static bool is_recurrent(const stepper *s) {
    return kv_has_group(s->cache, GROUP_RECURRENT);
}

bool stepper_is_idle(const stepper *s) {
    return !sched_oldest(s->scheduler);
}

void stepper_add(stepper *s, engine_request *r) {
    r->timeline.loading_mark_us = s->loading.spent_us;
    sched_add(s->scheduler, &r->sequence);
}

static void finish(stepper *s, engine_request *r, pl_finish reason, int64_t now_us) {
    r->finished_us = now_us;
    timeline_note_loading(&r->timeline, s->loading.spent_us);
    timeline_finish(&r->timeline, reason, now_us);
    if (r->sequence.draft) speculator_finish(s->speculator, &r->draft);
    disk_tier_finish(s->store, r);
    sched_remove(s->scheduler, &r->sequence);
    r->next_finished = s->finished;
    s->finished = r;
    s->has_new_events = true;
}

void stepper_finish_cancelled(stepper *s) {
    for (sched_sequence *q = sched_oldest(s->scheduler), *next; q; q = next) {
        next = q->newer;
        if (atomic_load(&request_of(q)->cancelled)) finish(s, request_of(q), PL_FINISH_CANCELLED, clock_now_us());
    }
}

void stepper_plan(stepper *s) {
    s->began_us = clock_now_us();
    sched_set_others_waiting(s->scheduler, pool_lock_count_waiters(s->config.threads_lock) > 0);
    s->plan = sched_plan_step(s->scheduler);
    const sched_start *starts = s->plan->starts, *end = starts + s->plan->start_count;
    for (const sched_start *start = starts; start < end; start++) kv_copy_hit(s->config.runner, &start->hit);
    disk_tier_note_plan(s->store, s->scheduler, s->began_us);
    int64_t planned_us = clock_now_us();
    for (const sched_start *start = starts; start < end; start++)
        timeline_note_start(&request_of(start->sequence)->timeline, &start->hit, start->sequence->kv.length,
                            s->began_us, planned_us);
}

/* ---- Sampling, on the device or the host ---- */

static sample_history history_of(const engine_request *r) {
    return (sample_history){r->tokens, r->sequence.prompt_count, r->sequence.known};
}

/* Asks the device to choose at each row that may yield a token, as if the proposals before it were accepted. A row
 * left without `params` is chosen on the host, if it is needed. */
static void plan_picks(stepper *s, const sched_item *item) {
    const engine_request *r = request_of(item->sequence);
    const sched_sequence *q = item->sequence;
    for (uint32_t i = 0; i < item->logit_count; i++) {
        pick *p = &s->picks[item->first_logit + i];
        uint32_t length = q->logits_from + i + 1;
        *p = (pick){.slot = PICK_NO_SLOT};
        if (length >= q->known && r->max_tokens)
            *p = (pick){&r->sampling, history_of(r), q->proposals, length - q->known, .slot = PICK_NO_SLOT};
    }
}

/* One row of a pass's logits. */
typedef struct {
    uint32_t index;
    float *logits;             /* NULL while they are only on the device */
    const pick_result *picked; /* NULL unless the device chose */
} logit_row;

static logit_row logit_row_at(const stepper *s, const batch_result *result, uint32_t index) {
    if (!s->picks) return (logit_row){index, .logits = result->logits + index * result->logit_stride};
    return (logit_row){index, .picked = s->picks[index].params ? &result->picks[index] : NULL};
}

static pl_status fetch_logits(stepper *s, engine_request *r, logit_row *row) {
    return row->logits ? PL_OK : s->config.runner->read_logits(s->config.runner, row->index, &row->logits, &r->error);
}

static pl_status choose_on_host(stepper *s, engine_request *r, logit_row *row, const uint32_t *mask,
                                const sample_params *params, pl_token *token) {
    TRY(fetch_logits(s, r, row));
    sample_history history = history_of(r);
    if (mask) return sampler_choose_among(s->sampler, row->logits, mask, params, &history, token, &r->error);
    return sampler_choose(s->sampler, row->logits, params, &history, token, &r->error);
}

static pl_status choose_token(stepper *s, engine_request *r, logit_row *row, pl_token *token) {
    const uint32_t *mask;
    TRY(guide_mask(&r->guide, &mask, &r->error));
    if (r->sequence.known - r->sequence.prompt_count < r->min_tokens) {
        sample_params without_endings = r->sampling;
        without_endings.bias_count = (size_t)(r->endings - r->bias) + r->ending_count;
        pl_status status = choose_on_host(s, r, row, mask, &without_endings, token);
        if (status != PL_ERR_INVALID) return status; /* otherwise nothing but an ending is allowed here */
    }
    if (row->picked && !mask && r->device_may_pick) return sampler_take_pick(row->picked, token, &r->error);
    return choose_on_host(s, r, row, mask, &r->sampling, token);
}

static pl_status score_token(stepper *s, engine_request *r, logit_row *row, pl_token token, float *logprob) {
    TRY(fetch_logits(s, r, row));
    return sampler_score(s->sampler, row->logits, token, logprob, r->top, r->top_logprobs, &r->error);
}

/* ---- After the pass ---- */

/* Takes the logits of prompt position `position`, which score the token after it. */
static pl_status score_prompt(stepper *s, engine_request *r, uint32_t position, logit_row *row) {
    if (position == 0 && !r->first_scored) TRY(request_emit_prompt_token(r, 0, NAN, NULL));
    if (position + 1 == r->sequence.prompt_count) return PL_OK;
    float logprob;
    TRY(score_token(s, r, row, r->tokens[position + 1], &logprob));
    return request_emit_prompt_token(r, position + 1, logprob, row->logits);
}

static bool reached_max_tokens(const engine_request *r) {
    return r->sequence.known - r->sequence.prompt_count == r->max_tokens;
}

static pl_status emit(engine_request *r, pl_token token, float logprob, pl_origin origin) {
    const sched_sequence *q = &r->sequence;
    bool is_end = request_ends_at(r, token);
    TRY(request_emit_token(r, token, logprob, origin, is_end));
    r->stopped = is_end || r->stop_index >= 0;
    return guide_take(&r->guide, r->tokens + q->prompt_count, q->known - q->prompt_count, origin, &r->error);
}

/* Emits the token that a row of logits yields, and then any that the grammar forces, which need no logits. `proposed`
 * is the drafted token at this position, or TOKEN_NONE. */
static pl_status generate(stepper *s, engine_request *r, logit_row *row, pl_token proposed) {
    if (!r->timeline.stats.first_token) timeline_end_phase(&r->timeline, PHASE_PREFILL, clock_now_us());
    const guide *g = &r->guide;
    sched_sequence *q = &r->sequence;
    pl_token token = guide_forced(g);
    bool is_forced = token != TOKEN_NONE;
    float logprob = NAN;
    if (!is_forced) TRY(choose_token(s, r, row, &token));
    if (r->logprobs) TRY(score_token(s, r, row, token, &logprob));
    pl_origin origin = is_forced ? PL_ORIGIN_FORCED : PL_ORIGIN_SAMPLED;
    if (!is_forced && token == proposed)
        origin = r->draft.chosen == CHOSE_FILL ? PL_ORIGIN_PREDICTED : PL_ORIGIN_DRAFTED;
    TRY(emit(r, token, logprob, origin));
    for (q->filled = 0; !r->stopped && !reached_max_tokens(r) && (token = guide_fill(g)) != TOKEN_NONE; q->filled++)
        TRY(emit(r, token, NAN, PL_ORIGIN_FORCED));
    q->logits_from = q->known - 1;
    return PL_OK;
}

/* Goes through a sequence's rows of logits. The row of a proposal is valid only if that proposal turned out to be the
 * sampled token, so the first wrong proposal ends the loop, as does the end of the reply. */
static pl_status use_logits(stepper *s, const sched_item *item, const batch_result *result, uint32_t *accepted) {
    engine_request *r = request_of(item->sequence);
    sched_sequence *q = item->sequence;
    for (uint32_t i = 0, position = q->logits_from; i < item->logit_count; i++, position++) {
        if (q->decoding && i) {
            if (r->stopped || reached_max_tokens(r) || q->proposals[i - 1] != r->tokens[position]) break;
            ++*accepted;
        }
        logit_row row = logit_row_at(s, result, item->first_logit + i);
        q->logits_from = MAX(q->logits_from, position + 1);
        s->has_new_events = true;
        if (r->first_scored < q->prompt_count && position < q->prompt_count) TRY(score_prompt(s, r, position, &row));
        pl_token proposed = i < q->proposal_count ? q->proposals[i] : TOKEN_NONE;
        if (position + 1 == q->known && r->max_tokens) TRY(generate(s, r, &row, proposed));
    }
    return PL_OK;
}

/* How many generated tokens were sampled or drafted, as opposed to filled in. */
static uint32_t unfilled_tokens(const engine_request *r) {
    return r->timeline.stats.generated_tokens - r->guide.stats.strict - r->guide.stats.echo;
}

static void record_round_stats(engine_request *r, uint32_t unfilled) {
    draft_request *d = &r->draft;
    uint32_t guesses = 0;
    for (uint32_t i = 0; i < r->sequence.proposal_count; i++) guesses += !(d->chain.forced >> i & 1);
    if (d->chosen == CHOSE_FILL) guide_note_check(&r->guide, guesses);
    if (tally_is_armed(&d->tally))
        tally_round(&d->tally, d->chosen, d->chosen == CHOSE_FILL ? 0 : guesses, unfilled - (unfilled > 0));
}

/* Returns how many proposals were accepted. */
static uint32_t sample(stepper *s, const sched_item *item, const batch_result *result) {
    engine_request *r = request_of(item->sequence);
    uint32_t before = r->timeline.stats.generated_tokens, unfilled_before = unfilled_tokens(r), accepted = 0;
    r->status = use_logits(s, item, result, &accepted);
    request_measure(r);
    if (before && r->timeline.stats.generated_tokens > before)
        record_round_stats(r, unfilled_tokens(r) - unfilled_before);
    return accepted;
}

static void finish_if_over(stepper *s, engine_request *r) {
    const sched_sequence *q = &r->sequence;
    bool at_limit = reached_max_tokens(r) && q->kv.length >= q->prompt_count;
    if (r->status == PL_OK && !r->stopped && !at_limit) return;
    int64_t now_us = clock_now_us();
    timeline_end_phase(&r->timeline, PHASE_PREFILL, now_us);
    finish(s, r, r->status != PL_OK ? PL_FINISH_ERROR : r->stopped ? PL_FINISH_STOP : PL_FINISH_LENGTH, now_us);
}

/* A decoding sequence samples before it commits, because sampling decides how many of its proposals are kept. The
 * token that ends a request is therefore never cached.
 *
 * A prompt keeps all of its rows, so it commits first and samples once the drafters have seen those rows. On a device
 * it too samples first, because the logits can no longer be read once a drafter has queued work there. */
static void sample_and_commit(stepper *s, const batch_result *result) {
    const sched_item *items = s->plan->items, *end = items + s->plan->batch.span_count;
    bool keeps_proposals = false;
    for (const sched_item *item = items; item < end; item++) {
        sched_sequence *q = item->sequence;
        timeline_note_loading(&request_of(q)->timeline, s->loading.spent_us);
        timeline_note_pass(&request_of(q)->timeline, q->rows, s->began_us, s->drafted_us, result);
        uint32_t accepted = q->decoding || s->picks ? sample(s, item, result) : 0;
        sched_commit(s->scheduler, q, q->rows + accepted);
        s->kept_rows[item - items] = accepted;
        keeps_proposals |= accepted > 0;
    }
    if (keeps_proposals && is_recurrent(s))
        s->config.runner->keep_rows(s->config.runner, &s->plan->batch, s->kept_rows);
    speculator_commit(s->speculator, result);
    for (const sched_item *item = items; item < end; item++) {
        if (!item->sequence->decoding && !s->picks) sample(s, item, result);
        finish_if_over(s, request_of(item->sequence));
    }
}

static void fail_batch(stepper *s, const pl_error *error) {
    speculator_abandon(s->speculator);
    for (uint32_t i = 0; i < s->plan->batch.span_count; i++) {
        engine_request *r = request_of(s->plan->items[i].sequence);
        r->error = *error;
        finish(s, r, PL_FINISH_ERROR, clock_now_us());
    }
}

static void note_expert_reads(stepper *s, const batch_result *result, pl_status status, const pl_error *error) {
    timeline_add_expert_reads(&s->experts, &result->experts);
    for (uint32_t i = 0; i < s->plan->batch.span_count; i++)
        timeline_add_expert_reads(&request_of(s->plan->items[i].sequence)->timeline.stats.experts, &result->experts);
    bool failed = status != PL_OK && status != PL_ERR_MEMORY;
    if (failed && !s->experts_failed) notice_send(&s->config.notices, "requests are failing: %s", error->message);
    if (failed || result->experts.bytes) s->experts_failed = failed; /* a pass that read nothing shows nothing */
}

static pl_status run_pass(stepper *s, batch_result *result, pl_error *error) {
    batch rows = s->plan->batch;
    rows.time_span = sched_prompt_rows(s->plan) > 0;
    rows.time_ops = s->config.op_timing && rows.time_span;
    speculator_add_taps(s->speculator, &rows);
    if (s->picks && rows.logit_row_count) {
        for (uint32_t i = 0; i < rows.span_count; i++) plan_picks(s, &s->plan->items[i]);
        speculator_amend_picks(s->speculator, s->picks);
        rows.picks = s->picks;
    }
    s->steps++;
    pl_status status = s->config.runner->forward(s->config.runner, &rows, result, error);
    if (s->config.streams_experts) note_expert_reads(s, result, status, error);
    return status;
}

void stepper_run(stepper *s) {
    speculator_propose(s->speculator, s->plan);
    s->drafted_us = clock_now_us();
    batch_result result = {0};
    pl_error error;
    pl_status status = run_pass(s, &result, &error);
    /* A failed pass may have advanced recurrent state, so that one cannot be repeated. */
    if (status != PL_OK && !is_recurrent(s) && speculator_withdraw(s->speculator))
        status = run_pass(s, &result, &error);
    background_load_note_pass(&s->loading);
    if (status != PL_OK) {
        fail_batch(s, &error);
        return;
    }
    speculator_note_pass(s->speculator, &result);
    sample_and_commit(s, &result);
    int64_t ended_us = clock_now_us();
    for (uint32_t i = 0; i < s->plan->batch.span_count; i++) {
        engine_request *r = request_of(s->plan->items[i].sequence);
        if (!r->finished_us) timeline_end_phase(&r->timeline, PHASE_PREFILL, ended_us);
    }
    background_load_note_step(&s->loading, ended_us - s->began_us);
    sched_observe(s->scheduler, (int64_t)((double)(ended_us - s->began_us) * speculator_plain_share(s->speculator)));
}
